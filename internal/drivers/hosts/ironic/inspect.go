package ironic

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	stateInspectWait   = "inspect wait"
	stateInspectFailed = "inspect failed"
)

// inspectionMark has, as its Agent, when the inspection before it ended.
type inspectionMark struct {
	mark
	// Boot has the addresses of the ports that the node booted from until then.
	Boot []string `json:"boot,omitempty"`
}

// Inspect implements backend.Inspector.
func (d *Driver) Inspect(ctx context.Context, id string, owner api.Owner, attempt int64) (_ *backend.Inspected, err error) {
	defer backend.Measure(ctx, "inspect")(&err)
	// Steps follow one another, each on a fresh read, for as long as they take effect at once.
	for range 4 {
		n, s, err := d.readForAction(ctx, id, owner)
		if err != nil {
			return nil, unlessBusy(err)
		}
		m := s.Inspect
		marked := m != nil && m.Number == attempt
		switch {
		case marked && m.Failure != nil:
			return nil, m.Failure
		case marked && n.InspectedAt != m.Agent && n.InspectedAt != "" && !n.moving():
			return d.endInspection(ctx, n, m)
		case n.deployed() || s.Deploy != nil && s.Wipe == nil:
			return nil, fmt.Errorf("%w: it may hold a system", backend.ErrCannotInspect)
		case n.InspectInterface == "no-inspect":
			return nil, fmt.Errorf("%w: the node's inspect interface is no-inspect", backend.ErrCannotInspect)
		case n.Maintenance:
			return nil, n.maintenanceError()
		case marked && n.State == stateInspectFailed && n.left(&m.mark):
			return nil, d.giveUp(ctx, n, s, &m.mark, explainInspection(d.errorText(ctx, n)))
		case n.State == stateInspectWait && d.overdue(n):
			err = d.provision(ctx, id, versionAbortInspection, map[string]any{"target": wipeAbort})
		case n.moving():
			return nil, nil
		case n.State != stateManageable:
			err = d.move(ctx, id, string(wipeManage))
		case !marked:
			err = d.markInspection(ctx, n, s, attempt)
		default:
			if err = d.move(ctx, id, "inspect"); errors.Is(err, errHopeless) {
				return nil, d.giveUp(ctx, n, s, &m.mark, explainInspection(err.Error()))
			}
		}
		if err != nil {
			return nil, unlessBusy(err)
		}
	}
	return nil, nil
}

func (d *Driver) markInspection(ctx context.Context, n *node, s *stamp, attempt int64) error {
	ports, err := d.portsOf(ctx, n.UUID)
	if err != nil {
		return err
	}
	s.Inspect = &inspectionMark{mark: *n.mark(attempt)}
	s.Inspect.Agent = n.InspectedAt
	for _, p := range ports {
		if p.PXE {
			s.Inspect.Boot = append(s.Inspect.Boot, p.MAC)
		}
	}
	_, err = d.restamp(ctx, n, s)
	return err
}

// endInspection also mends what Ironic does to a node that booted from virtual media:
// it takes pxe_enabled off every port, which leaves none on the provisioning network.
func (d *Driver) endInspection(ctx context.Context, n *node, m *inspectionMark) (*backend.Inspected, error) {
	ports, err := d.portsOf(ctx, n.UUID)
	if err != nil {
		return nil, err
	}
	for _, p := range ports {
		if slices.Contains(m.Boot, p.MAC) && !slices.ContainsFunc(ports, func(p port) bool { return p.PXE }) {
			if err := d.patchPort(ctx, p, set("/pxe_enabled", true)); err != nil {
				return nil, unlessBusy(err)
			}
		}
	}
	disks, err := d.disks(ctx, n)
	if err != nil {
		return nil, err
	}
	found := &backend.Inspected{}
	for _, disk := range disks {
		found.Disks = append(found.Disks, disk.String())
	}
	return found, nil
}

func explainInspection(detail string) *backend.Failure {
	if detail == "Inspection was aborted by request." {
		detail = "its agent had not called back; check that the host can boot from the network, and that no other node has one of its MAC addresses (Ironic: " + detail + ")"
	}
	return &backend.Failure{Cause: "the host could not be inspected", Detail: shorten(detail), Stray: true}
}

// undoInspection takes a node that was inspected, and not wiped, back to available without cleaning.
func (d *Driver) undoInspection(ctx context.Context, n *node, s *stamp) (_ *node, err error) {
	if n.State == stateManageable && !n.Retired {
		if err := n.maintenanceError(); err != nil {
			return nil, err
		}
		if _, err := d.restamp(ctx, n, s, set(cleaningPath, false)); err != nil {
			return nil, err
		}
		if err := d.move(ctx, n.UUID, string(wipeProvide)); err != nil {
			return nil, err
		}
		if n, err = d.read(ctx, n.UUID); err != nil {
			return nil, err
		}
	}
	if n.moving() {
		return nil, fmt.Errorf("node %s is on its way back to available: %w", n.UUID, backend.ErrBusy)
	}
	return n, nil
}

package ironic

import (
	"context"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	versionAdopt     = "1.17"
	stateAdoptFailed = "adopt failed"
)

var _ backend.Adopter = (*Driver)(nil)

// Adopt implements backend.Adopter. A node that is deployed needs only the stamp.
// Any other is then made active by Ironic's own adoption.
func (d *Driver) Adopt(ctx context.Context, id string, owner api.Owner) (_ bool, err error) {
	defer backend.Measure(ctx, "adopt")(&err)
	n, err := d.read(ctx, id)
	if err != nil {
		return false, err
	}
	s, err := n.stampOf(owner)
	if err != nil {
		if n, s, err = d.stampAdopted(ctx, n, owner); err != nil {
			return false, unlessBusy(err)
		}
	}
	switch m := s.Deploy; {
	case !m.adopting():
		return true, nil
	case n.State == stateActive:
		m.Done = true
		_, err = d.restamp(ctx, n, s, set("/protected", true))
		return err == nil, unlessBusy(err)
	case n.State == stateAdoptFailed && n.left(m):
		return false, unlessBusy(d.undoAdoption(ctx, n, s))
	case n.moving():
		return false, nil
	case n.State == stateAvailable:
		return false, unlessBusy(d.move(ctx, id, string(wipeManage)))
	case n.State != stateManageable && n.State != stateAdoptFailed:
		return false, backend.Unadoptable("someone has put it in the state " + n.State + " meanwhile")
	}
	return false, unlessBusy(d.provision(ctx, id, versionAdopt, map[string]any{"target": "adopt"}))
}

// adopting is true until Ironic has adopted a node that was not deployed.
func (m *mark) adopting() bool { return m != nil && m.Adopted && !m.Done }

// stampAdopted is one patch, which Ironic refuses if the node has changed hands.
// The instance_uuid stays, since Ironic lets none go that belongs to an allocation.
func (d *Driver) stampAdopted(ctx context.Context, n *node, owner api.Owner) (*node, *stamp, error) {
	if err := n.maintenanceError(); err != nil {
		return nil, nil, err
	}
	s := n.stamp()
	if why := d.unadoptable(n, s, owner); why != "" {
		return nil, nil, backend.Unadoptable(why)
	}
	if s == nil || n.foreign() || s.Deploy.adopting() {
		m := n.mark(backend.AdoptedSerial)
		m.Adopted, m.Done, m.Agent = true, n.State == stateActive, n.Internal.Deployed
		if s == nil {
			s = &stamp{AutomatedClean: n.AutomatedClean}
		}
		s.Deploy, s.Wipe, s.Check, s.Pristine = m, nil, nil, false
	}
	// The new owner counts its deploys from the start.
	if s.Deploy != nil {
		s.Deploy.Number = backend.AdoptedSerial
	}
	if s.Check != nil {
		s.Check.Number = backend.AdoptedSerial
	}
	s.Owner, s.Inherited = owner, n.InstanceUUID
	edits := []edit{set(cleaningPath, true)}
	if n.State == stateActive {
		edits = append(edits, set("/protected", true))
	}
	n, err := d.occupy(ctx, n, s, edits...)
	return n, s, err
}

// unadoptable says why the node, with the stamp s if any, cannot become the owner's.
func (d *Driver) unadoptable(n *node, s *stamp, owner api.Owner) string {
	_, stamped := n.Extra[stampKey]
	switch unusable := d.unusable(n); {
	case stamped && s == nil:
		return "it carries a stamp that cannot be read"
	case !stamped && !d.filter.selects(n):
		return "backend.settings.nodes does not select it"
	case unusable != "":
		return "it is a host " + unusable
	case s != nil && !s.Deploy.adopting() && s.Tenant != owner.Tenant:
		return "its stamp says that it holds another tenant's system"
	case s != nil && !s.Deploy.adopting() && !n.foreign():
		return n.unfitOrphan(s)
	case n.State == stateActive:
		return ""
	case n.State != stateManageable && n.State != stateAvailable && n.State != stateAdoptFailed:
		return "its state in Ironic is " + n.State
	case filled(n.InstanceInfo["capabilities"]) || filled(n.InstanceInfo["secure_boot"]):
		return "its instance_info may ask for secure boot, for which Ironic would restart it"
	}
	return ""
}

// unfitOrphan is unadoptable for a node that an earlier owner has stamped.
func (n *node) unfitOrphan(s *stamp) string {
	m := s.Deploy
	switch {
	case s.Wipe != nil:
		return "its wipe had begun"
	case n.altered(s) != "":
		return n.altered(s)
	case m == nil && !s.Pristine && n.State == stateAvailable: // it was started without an image
		return ""
	case !s.installed() || !m.Done && (m.Failure == nil || !m.Failure.Untouched):
		return "no install was finished on it"
	}
	return ""
}

// undoAdoption leaves the node as it was. If that is cut short, Ironic is asked again.
func (d *Driver) undoAdoption(ctx context.Context, n *node, s *stamp) error {
	failure := backend.Unadoptable("Ironic failed to take it over")
	failure.Detail = d.errorText(ctx, n)
	if err := d.move(ctx, n.UUID, string(wipeManage)); err != nil {
		return err
	}
	if _, err := d.patch(ctx, n.UUID, n.unstamp(s.UID)); err != nil {
		return err
	}
	return failure
}

package metal3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

// healthValues has Ironic's word for each reason of the condition Healthy.
var healthValues = map[string]string{"Healthy": "OK", "Warning": "Warning", "CriticalError": "Critical"}

// List implements backend.Inventory.
func (d *Driver) List(ctx context.Context) (all []backend.Host, err error) {
	defer backend.Measure(ctx, "list")(&err)
	err = d.each(ctx, func(h *bareMetalHost, found *hardware) { all = append(all, d.describe(h, found)) })
	slices.SortFunc(all, func(a, b backend.Host) int { return cmp.Compare(a.ID, b.ID) })
	return all, err
}

// Interfaces implements backend.Inventory.
func (d *Driver) Interfaces(ctx context.Context) (_ map[string][]api.Interface, err error) {
	defer backend.Measure(ctx, "interfaces")(&err)
	all := map[string][]api.Interface{}
	err = d.each(ctx, func(h *bareMetalHost, found *hardware) { all[h.id()] = found.interfaces(h.Spec.BootMAC) })
	return all, err
}

// Get implements backend.Inventory.
func (d *Driver) Get(ctx context.Context, id string) (_ backend.Host, err error) {
	defer backend.Measure(ctx, "get")(&err)
	h, err := d.read(ctx, id)
	if err != nil {
		return backend.Host{}, err
	}
	if !d.sees(h) {
		return backend.Host{}, fmt.Errorf("host %s is outside the filter: %w", id, backend.ErrNotFound)
	}
	found, err := d.hardwareAfresh(ctx, h)
	if err != nil {
		return backend.Host{}, err
	}
	return d.describe(h, found), nil
}

// Busy implements backend.Inventory.
func (d *Driver) Busy(ctx context.Context, last map[string]string) (_ map[string]string, err error) {
	defer backend.Measure(ctx, "busy")(&err)
	hosts, err := d.seenHosts(ctx)
	busy := map[string]string{}
	for id := range last {
		h := hosts[id]
		// A host that may have failed needs a look, also if its state is the same again.
		if h == nil || h.Status.ErrorCount+h.Status.FailCount > 0 || h.maintenance() != nil {
			continue
		}
		if state := h.state(); state == stateProvisioning || state == stateDeprovisioning || state == stateInspecting {
			busy[id] = state
		}
	}
	return busy, err
}

// Health implements backend.HealthSource. Metal3 refreshes its condition once a
// minute and keeps it when Ironic does not answer, so Ironic's own word is better.
func (d *Driver) Health(ctx context.Context) (_ map[string]backend.Health, err error) {
	defer backend.Measure(ctx, "health")(&err)
	hosts, err := d.seenHosts(ctx)
	if err != nil {
		return nil, err
	}
	var byNode map[string]backend.Health
	if d.ironic != nil {
		if byNode, err = d.ironic.Health(ctx); err != nil && !errors.Is(err, backend.ErrNoHealth) {
			return nil, fmt.Errorf("ask Ironic for health: %w", err)
		}
	}
	all := make(map[string]backend.Health, len(hosts))
	for id, h := range hosts {
		health, known := byNode[h.Status.Provisioning.NodeID]
		if !known {
			health.BMCLost = h.bmcLost()
			if c := meta.FindStatusCondition(h.Status.Conditions, "Healthy"); c != nil {
				health.Value = healthValues[c.Reason]
			}
		}
		all[id] = health
	}
	return all, nil
}

// sees is also true for a stamped host that the filter no longer selects, so
// that it can still be wiped and released.
func (d *Driver) sees(h *bareMetalHost) bool {
	return d.filter.Matches(labels.Set(h.Labels)) || h.stamp() != nil
}

func (d *Driver) seenHosts(ctx context.Context) (map[string]*bareMetalHost, error) {
	hosts, err := d.hosts.all(ctx)
	maps.DeleteFunc(hosts, func(_ string, h *bareMetalHost) bool { return !d.sees(h) })
	return hosts, err
}

func (d *Driver) each(ctx context.Context, visit func(*bareMetalHost, *hardware)) error {
	data, err := d.hardware.all(ctx)
	if err != nil {
		return err
	}
	hosts, err := d.seenHosts(ctx)
	for id, h := range hosts {
		visit(h, hardwareOf(h, data[id]))
	}
	return err
}

func (d *Driver) hardwareAfresh(ctx context.Context, h *bareMetalHost) (*hardware, error) {
	data, err := d.hardware.fetch(ctx, h.Namespace, h.Name)
	if err != nil && !errors.Is(err, backend.ErrNotFound) {
		return nil, err
	}
	return hardwareOf(h, data), nil
}

func (d *Driver) describe(h *bareMetalHost, found *hardware) backend.Host {
	flaw, unusable := h.flaw(), h.unusable(found)
	host := backend.Host{
		ID: h.id(), Name: h.Name, Type: h.Labels[d.typeLabel], Facts: found.facts(h), InspectedAt: h.inspectedAt(found),
		Selected: d.filter.Matches(labels.Set(h.Labels)), Idle: h.available() && !h.inUse() && flaw+unusable == "", Unusable: unusable, State: cmp.Or(h.state(), "new"),
		Maintenance: h.maintenance() != nil, BMCLost: h.handsOff() == "" && h.bmcLost(), Stamp: h.stamp(), Foreign: h.othersMark() != "",
		Used: !h.provisioningBegan().IsZero(), Signature: h.Annotations[signatureKey], EnrolledFor: h.Annotations[enrolledKey],
	}
	if host.Stamp != nil {
		m := h.marks()
		host.Altered, host.Erased = h.altered(), m.Wipe.erasure()
		// A deletion stops our actions as maintenance does, but the system does not run on.
		host.Maintenance = host.Maintenance && host.Altered == ""
		if host.WipeBegun = m.Wipe != nil; m.Deploy != nil {
			host.Serial = m.Deploy.Number
		}
	}
	if flaw != "" {
		host.State += " (" + flaw + ")"
	}
	if h.confirmedOff() {
		host.Power = api.PowerOff
	} else if h.atRest() && h.Status.PoweredOn {
		host.Power = api.PowerOn
	}
	return host
}

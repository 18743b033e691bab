package provisioning

import (
	"slices"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

func ownerTenant(h *api.Host) []string {
	if h.Status.Owner == nil {
		return nil
	}
	return []string{h.Status.Owner.Tenant}
}

// networksOf reports whether one of the instance's networks isolates nothing, and whether all are known.
func (p *provisioner) networksOf(r *eventlog.Reader, i *api.Instance) (shared, known bool) {
	var classes []*api.NetworkClass
	for _, attachment := range i.Spec.NetworkAttachments {
		class, _ := p.classOf(r, i.Metadata.Tenant, attachment)
		classes = append(classes, class)
	}
	if len(classes) == 0 { // such a manager takes no host off its network
		classes = append(classes, resource.DefaultClass(p.classes.Follow(r, "")))
	}
	return slices.ContainsFunc(classes, func(c *api.NetworkClass) bool {
		return c != nil && c.Status.Condition(api.ConditionIsolated).Status == api.False
	}), !slices.Contains(classes, nil)
}

// joinsSharedNetwork is true for a new instance on a network that only one tenant may use at a time.
func (p *provisioner) joinsSharedNetwork(i *api.Instance) bool {
	if p.Config.API.UnisolatedTenants || hasHost(i) {
		return false
	}
	shared, _ := p.networksOf(p.instances.Reader(i), i)
	return shared
}

// sharedNetworkTaken reports whether another tenant has a host that may be on
// that network. A change of that host wakes the instance.
func (p *provisioner) sharedNetworkTaken(i *api.Instance) bool {
	r := p.instances.Reader(i)
	for _, tenant := range eventlog.List[*api.Tenant](p.Log) {
		if tenant.Metadata.Name == i.Metadata.Tenant {
			continue
		}
		for _, h := range p.ownedHosts.Get(tenant.Metadata.Name) {
			if other, ok := eventlog.Get[*api.Instance](p.Log, h.Status.Owner.Tenant, h.Status.Owner.Name); ok {
				if shared, known := p.networksOf(r, other); known && !shared {
					continue
				}
			}
			if now, ok := eventlog.Follow[*api.Host](r, api.Fleet, h.Metadata.Name); ok && now.Status.Owner != nil {
				return true
			}
		}
	}
	return false
}

// lockSharedNetwork keeps two tenants from claiming at once. Call unlock when the claim is saved.
func (p *provisioner) lockSharedNetwork(i *api.Instance) (taken bool, unlock func()) {
	if !p.joinsSharedNetwork(i) {
		return false, func() {}
	}
	p.joining.Lock()
	return p.sharedNetworkTaken(i), p.joining.Unlock
}

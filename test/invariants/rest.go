package invariants

import (
	"github.com/metalbus/metalbus/internal/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

func (h *history) gone(uid string) bool { return h.last[uid] != nil && resource.Deleted(h.last[uid]) }

// checkAtRest holds for any moment at which no deletion has just ended: the
// evidence is gathered with the log first.
func (h *history) checkAtRest(e Evidence, v *violations) {
	holders := map[string]resource.Key{}
	hold := func(o api.Object, thing string) {
		if other, taken := holders[thing]; taken {
			v.add(1, "%s and %s both have %s", other, resource.KeyOf(o), thing)
		}
		holders[thing] = resource.KeyOf(o)
	}
	quarantined := map[string]bool{}
	for _, o := range h.last {
		if resource.Deleted(o) {
			continue
		}
		meta := o.Head().Metadata
		if meta.Owner != nil && h.gone(meta.Owner.UID) && !resource.Forced(h.last[meta.Owner.UID]) {
			v.add(5, "%s outlives its owner", resource.KeyOf(o))
		}
		if c := o.Common().Condition(api.ConditionReady); c.Status == api.False && (c.Reason == "" || c.Message == "") {
			v.add(6, "%s is not ready and does not say why", resource.KeyOf(o))
		}
		switch o := o.(type) {
		case *api.Host:
			quarantined[o.Status.ExternalID] = o.Status.Quarantine != nil
			if h.gone(ownerUID(o)) {
				v.add(5, "host %s is still claimed by a deleted instance", meta.Name)
			}
		case *api.Instance:
			if o.Status.Host != nil && o.Status.Install != nil && o.Status.Leaving == "" && !resource.Deleting(o) {
				hold(o, "host "+o.Status.Host.Name)
			}
			for _, a := range o.Status.NetworkAttachments {
				if a.ReservedAddress != "" && !resource.Deleting(o) {
					hold(o, "address "+a.ReservedAddress+" of subnet "+meta.Tenant+"/"+a.Subnet)
				}
			}
		case *api.ExternalIP:
			if o.Status.Address != "" && !resource.Deleting(o) {
				hold(o, "external address "+o.Status.Address)
			}
		}
	}
	for _, host := range e.Hosts {
		if host.Stamp != nil && h.gone(host.Stamp.UID) && !quarantined[host.ID] {
			v.add(5, "node %s still has the stamp of a deleted instance", host.Name)
		}
	}
	for _, thing := range e.Fabric {
		if h.gone(thing.ID) {
			v.add(5, "the %s of a deleted resource remains at %s", thing.Kind, thing.Where)
		}
	}
	for _, uid := range e.SecretUsers {
		if h.gone(uid) {
			v.add(5, "the stored data of deleted %s remains", resource.KeyOf(h.last[uid]))
		}
	}
}

package kinds

import (
	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// replacement checks a raised spec.replaceTrigger.
func (r *Review) replacement(spec *api.InstanceSpec, stored *api.Instance) {
	const field = "spec.replaceTrigger"
	switch install := stored.Status.Install; {
	case spec.ReplaceTrigger == stored.Spec.ReplaceTrigger:
	case resource.IsSet(spec.DeletionProtection):
		r.Add(field, events.CodeForbidden, "a replacement loses every disk, which deletionProtection forbids: set that to false first")
	case stored.Status.Host == nil:
		r.Add(field, events.CodeInvalid, "%s has no host to hand back", r.Target)
	case install != nil && install.Outdated && len(stored.Status.Attempts.Failures) > 0 && spec.ReinstallTrigger == stored.Spec.ReinstallTrigger:
		r.Add(field, events.CodeInvalid, "another host would get the image that could not be installed: give one that works, and raise spec.reinstallTrigger too")
	case !r.Operator && !resource.ReplaceAsked(stored):
		// Each takes a host out of the fleet until the operator has seen to it.
		if used, budget := r.handedBack(), max(2, r.Catalog.Count(r.Tenant, r.Kind)/10); used >= budget {
			r.Add(field, events.CodeQuotaExceeded, "tenant %s has handed back %d hosts that the operator has yet to look at, which is its budget: ask the operator", r.Tenant, used)
		}
	}
}

// handedBack counts the tenant's replacements that are under way, and then the
// hosts that they have left. A cordon says that the operator knows of a host.
func (r *Review) handedBack() int {
	hosts := map[string]bool{}
	find(r, func(i *api.Instance) bool {
		if resource.ReplaceAsked(i) {
			hosts[i.Status.Host.Name] = true
		}
		return false
	})
	r.Catalog.Find(api.Fleet, api.KindOf(&api.Host{}), func(o api.Object) bool {
		h := o.(*api.Host)
		q, last := h.Status.Quarantine, h.Status.Wiring
		if q != nil && q.Reason == resource.ReasonHandedBack && last != nil && last.Owner.Tenant == r.Tenant && !resource.IsSet(h.Spec.Cordoned) {
			hosts[h.Metadata.Name] = true
		}
		return false
	})
	return len(hosts)
}

package validate

import (
	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
)

// hostQuota counts instances rather than hosts, so that the answer comes with the
// request, and a spare for a replacement is never refused.
func (r *review) hostQuota(next api.Object) {
	instance, isInstance := next.(*api.Instance)
	tenant, known := r.tenant()
	if !isInstance || !known {
		return
	}
	hostType := instance.Spec.HostType
	if limit, limited := tenant.Spec.HostQuota[hostType]; limited {
		if has := r.Catalog.InstancesByType(r.Tenant)[hostType]; has >= limit {
			r.Add("spec.hostType", events.CodeQuotaExceeded, "tenant %s has %d instances of type %s and its quota is %d: delete one, or ask the operator to raise the Tenant's spec.hostQuota",
				r.Tenant, has, hostType, limit)
		}
	}
}

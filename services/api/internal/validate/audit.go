package validate

import (
	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
)

// auditRoom refuses a tenant's own edit once its part of the audit trail is full.
// For those that cannot wait for the operator, it has as much again.
func (r *review) auditRoom(tenant *api.Tenant, next api.Object) {
	if r.audit == nil || r.request.Operator {
		return
	}
	used, budget := r.audit.Spent(tenant)
	if used < budget || used < 2*budget && r.cannotWait(next) {
		return
	}
	r.Add("data", events.CodeQuotaExceeded, "the audit trail of tenant %s has filled its %s, so this change is refused, though deletions are taken: ask the operator to raise the Tenant's spec.auditBytes",
		r.Tenant, shownBytes(budget))
}

// cannotWait picks what decides who is let in, saves disks from an expiry, or gives a pool's hosts back.
func (r *review) cannotWait(next api.Object) bool {
	if _, isMember := next.(*api.Member); isMember || r.Stored == nil {
		return isMember
	}
	if was, is := r.kind.ExpiresAt(r.Stored), r.kind.ExpiresAt(next); was != nil && (is == nil || is.After(*was)) {
		return true
	}
	return replicas(next) < replicas(r.Stored)
}

// replicas gives 0 for all but a pool.
func replicas(o api.Object) (total int) {
	if pool, isPool := o.(*api.InstancePool); isPool {
		for _, set := range pool.Spec.HostSets {
			total += set.Replicas
		}
	}
	return total
}

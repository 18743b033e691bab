package validate

import (
	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
)

// auditRoom refuses a tenant's own edit once its part of the audit trail is full.
// It can still take rights from its members, for which it has as much again.
func (r *review) auditRoom(tenant *api.Tenant) {
	if r.audit == nil || r.request.Operator {
		return
	}
	used, budget := r.audit.Spent(tenant)
	if _, changesMember := r.Stored.(*api.Member); used < budget || changesMember && used < 2*budget {
		return
	}
	r.Add("data", events.CodeQuotaExceeded, "the audit trail of tenant %s has filled its %s, so only deletions are taken: ask the operator to raise the Tenant's spec.auditBytes",
		r.Tenant, shownBytes(budget))
}

package audit

import (
	"slices"
	"strings"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// revocationOf gives an entry if a change to a Member or a Tenant ends logins. prev may be nil.
func (t *Trail) revocationOf(prev, next api.Object) []events.AuditEntry {
	if prev == nil {
		return nil
	}
	var (
		e             events.AuditEntry
		all           bool
		before, after []string
	)
	switch is := next.(type) {
	case *api.Member:
		was := prev.(*api.Member)
		e, before, after = t.about(is), was.Spec.Revoked, is.Spec.Revoked
		all = is.Spec.RevokeTrigger > was.Spec.RevokeTrigger || resource.Deleting(is) && !resource.Deleting(was)
	case *api.Tenant:
		// The Tenant is the operator's resource, but the logins are the tenant's.
		was := prev.(*api.Tenant)
		e, before, after = events.AuditEntry{Tenant: is.Metadata.Name, TenantUID: is.Metadata.UID}, was.Spec.RevokedUsers, is.Spec.RevokedUsers
		all = is.Spec.RevokeTrigger > was.Spec.RevokeTrigger
	}
	ids := slices.DeleteFunc(slices.Clone(after), func(id string) bool { return slices.Contains(before, id) })
	if all {
		ids = []string{"all credentials and tokens"}
	}
	if len(ids) == 0 {
		return nil
	}
	e.Type, e.Message = events.AuditAccessRevoked, cut(strings.Join(ids, ", "), maxMessageBytes)
	return []events.AuditEntry{e}
}

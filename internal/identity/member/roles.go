package member

import (
	"cmp"
	"fmt"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
)

// An account leads to these queries what its member's role does not allow, so
// that the member is told, and the audit trail too. Nothing else answers them.
const (
	RefusedRequest events.Query = "request"
	RefusedDoubts  events.Query = "doubts"
)

// queryRoles has the queries that are not for viewers.
var queryRoles = map[events.Query]api.Role{
	RefusedRequest:           api.RoleEditor,
	RefusedDoubts:            api.RoleAdmin,
	events.QueryLogins:       api.RoleAdmin,
	events.QueryVerify:       api.RoleAdmin,
	events.QueryAudit:        api.RoleAdmin,
	events.QueryConsoleInput: api.RoleEditor,
}

// QueryRole is the least role that may ask a query.
func QueryRole(query events.Query) api.Role {
	return cmp.Or(queryRoles[query], api.RoleViewer)
}

// RequestRole is the least role that may change a resource of the kind.
func RequestRole(kind api.Kind) api.Role {
	if kind == Kind {
		return api.RoleAdmin
	}
	return api.RoleEditor
}

// Allow gives an events.FieldError unless the caller has at least that role in
// the tenant. A role in fleet holds in every tenant.
func (d Directory) Allow(c Caller, tenant string, least api.Role) error {
	role, exists := d.Role(c)
	switch {
	case !exists:
		return forbidden("member %s has been removed", c.Name)
	case c.Tenant != "" && c.Tenant != api.Fleet && c.Tenant != tenant:
		return forbidden("a member of tenant %s reaches no other tenant", c.Tenant)
	case role.Includes(least):
		return nil
	case role == api.RoleViewer:
		return forbidden("this login is read-only: member %s is a viewer, and this needs an %s", c.Name, least)
	}
	return forbidden("member %s is an %s, and this needs an %s", c.Name, role, least)
}

func forbidden(format string, args ...any) error {
	return events.FieldError{Code: events.CodeForbidden, Message: fmt.Sprintf(format, args...)}
}

// LocksOut reports whether a change to a member takes from the caller the login
// or the role that it came with. Nobody may do that, so a tenant always keeps an
// admin who has just shown that it can log in.
func LocksOut(c Caller, stored, next *api.Member) bool {
	was, is := stored.Spec, next.Spec
	return c.UID == stored.Metadata.UID && (next.Metadata.Deletion != nil || was.Role != is.Role || was.RevokeTrigger != is.RevokeTrigger)
}

package requests

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/identity/member"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/api/internal/validate"
)

// auth says who asked. A request on the operator's subject that has no stamp came
// from the services' own login, which alone is trusted to name itself and its cause.
func (p *pending) auth() events.Auth {
	name, isMetalbus := strings.CutPrefix(p.opened.Source, "/metalbus/")
	if p.Caller != (member.Caller{}) || !p.Operator || !isMetalbus || !resource.IsName(name) || usersSources[name] {
		return p.Caller.Auth()
	}
	return events.ServiceAuth(name, p.opened.Cause)
}

// usersSources are no services. Their requests lack a stamp only on a server
// without accounts, or if an earlier release stored them.
var usersSources = map[string]bool{"client": true, "http": true}

// withOwner gives a service's request for an owned resource that owner as its cause.
func withOwner(auth events.Auth, o api.Object) events.Auth {
	if owner := o.Head().Metadata.Owner; owner != nil && strings.HasPrefix(auth.AuthID, "/") {
		auth.Cause = cmp.Or(auth.Cause, strings.ToLower(owner.Kind)+"/"+owner.Name)
	}
	return auth
}

// forbidden judges by the member as it is now, so a removal or a lower role also
// stops the requests that were waiting.
func (h *Handler) forbidden(caller member.Caller, request validate.Request) problem.List {
	least := member.RequestRole(request.Kind)
	if h.Stamped && caller == (member.Caller{}) && !request.Operator && least == api.RoleAdmin {
		return problem.Of("kind", events.CodeForbidden, "this needs an admin, and the request does not say who sent it: send it again")
	}
	return h.demand(caller, request.Tenant, least)
}

func (h *Handler) demand(caller member.Caller, tenant string, least api.Role) problem.List {
	if refusal, refused := errors.AsType[events.FieldError](member.Directory{Log: h.Log}.Allow(caller, tenant, least)); refused {
		return problem.List{refusal}
	}
	return nil
}

// guardLogins refuses a decision that ends logins, if they are not the caller's to end.
func (h *Handler) guardLogins(caller member.Caller, stored api.Object, decision validate.Decision) validate.Decision {
	var problems problem.List
	switch next := decision.Object.(type) {
	case *api.Member:
		if was, existed := stored.(*api.Member); existed && member.LocksOut(caller, was, next) {
			problems.Add("metadata.name", events.CodeForbidden, "you are logged in as member %s, and this would lock you out: have another admin do it", caller.Name)
		}
	case *api.Tenant:
		// An editor may change the rest of a Tenant.
		if was, existed := stored.(*api.Tenant); existed && (was.Spec.RevokeTrigger != next.Spec.RevokeTrigger || !slices.Equal(was.Spec.RevokedUsers, next.Spec.RevokedUsers)) {
			problems = h.demand(caller, api.Fleet, api.RoleAdmin)
		}
	}
	if len(problems) > 0 {
		return validate.Decision{Problems: problems}
	}
	return decision
}

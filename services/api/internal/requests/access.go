package requests

import (
	"cmp"
	"errors"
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
	if refusal, refused := errors.AsType[events.FieldError](member.Directory{Log: h.Log}.Allow(caller, request.Tenant, least)); refused {
		return problem.List{refusal}
	}
	return nil
}

// keepCallerIn refuses a decision that would lock the caller out.
func keepCallerIn(caller member.Caller, stored api.Object, decision validate.Decision) validate.Decision {
	was, existed := stored.(*api.Member)
	if next, isMember := decision.Object.(*api.Member); existed && isMember && member.LocksOut(caller, was, next) {
		return validate.Decision{Problems: problem.Of("metadata.name", events.CodeForbidden,
			"you are logged in as member %s, and this would lock you out: have another admin do it", caller.Name)}
	}
	return decision
}

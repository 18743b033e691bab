package validate

import (
	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/pkg/api"
)

// Target is the resource that a request or a query is about.
type Target = kinds.Target

// Aim checks the kind and the name that a tenant has addressed a request to.
func Aim(tenant, kindName, name string) (Target, problem.List) {
	var problems problem.List
	kind, known := lookupKind(kindName, &problems)
	switch {
	case !known || kinds.Of(kind).Scope.LivesIn(tenant):
	case tenant == api.Fleet:
		problems.Add("kind", events.CodeForbidden, "%s is a tenant's kind, and %s holds only the operator's: name a tenant", kind.Name, api.Fleet)
	default:
		problems.Add("kind", events.CodeForbidden, operatorsKind, kind.Name, api.Fleet)
	}
	kinds.Name("metadata.name", name, &problems)
	return Target{Tenant: tenant, Kind: kind, Name: name}, problems
}

// Kind returns the kind of that name, if the tenant may get and list it.
func Kind(tenant, name string, problems *problem.List) api.Kind {
	kind, known := lookupKind(name, problems)
	if known && !kinds.Of(kind).Scope.ReadableBy(tenant) && !kinds.Of(kind).Shared {
		problems.Add("kind", events.CodeForbidden, operatorsKind, kind.Name, api.Fleet)
	}
	return kind
}

// KindOfEvents returns the kind of that name, if the tenant may follow its events.
func KindOfEvents(tenant, name string, problems *problem.List) api.Kind {
	kind := Kind(tenant, name, problems)
	if d := kinds.Of(kind); d != nil && d.Shared && !d.Scope.ReadableBy(tenant) {
		problems.Add("kind", events.CodeForbidden, "%s is the operator's kind: a tenant can get and list it, but not follow its events", kind.Name)
	}
	return kind
}

const operatorsKind = "%s is the operator's kind, and exists only in tenant %s"

func lookupKind(name string, problems *problem.List) (api.Kind, bool) {
	kind, known := api.LookupKind(name)
	if name == "" {
		problems.Add("kind", events.CodeRequired, "is required")
	} else if !known {
		var tokens []string
		for _, k := range api.Kinds() {
			tokens = append(tokens, k.Token())
		}
		problems.Add("kind", events.CodeInvalid, "%s is not a kind; %s", problem.Shown(name), problem.Hint(name, tokens))
	}
	return kind, known
}

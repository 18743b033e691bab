package validate

import (
	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/pkg/api"
)

// Target is the resource that a request or a query is about.
type Target = kinds.Target

// Default and Name are as in the package kinds.
const Default = kinds.Default

// Name checks a resource's name.
var Name = kinds.Name

// Aim checks the kind and the name that a tenant has addressed a request to.
func Aim(tenant, kind, name string) (Target, problem.List) {
	var problems problem.List
	target := Target{Tenant: tenant, Kind: Kind(tenant, kind, &problems), Name: name}
	if len(problems) == 0 && !kinds.Of(target.Kind).Scope.LivesIn(tenant) {
		problems.Add("kind", events.CodeForbidden, "%s is a tenant's kind, and %s holds only the operator's: name a tenant", target.Kind.Name, api.Fleet)
	}
	Name("metadata.name", name, &problems)
	return target, problems
}

// Kind returns the kind of that name, if the tenant may know of it.
func Kind(tenant, name string, problems *problem.List) api.Kind {
	kind, known := api.LookupKind(name)
	switch {
	case name == "":
		problems.Add("kind", events.CodeRequired, "is required")
	case !known:
		var tokens []string
		for _, k := range api.Kinds() {
			tokens = append(tokens, k.Token())
		}
		problems.Add("kind", events.CodeInvalid, "%s is not a kind; did you mean %q?", problem.Shown(name), problem.Nearest(name, tokens))
	case !kinds.Of(kind).Scope.ReadableBy(tenant):
		problems.Add("kind", events.CodeForbidden, "%s is the operator's kind, and exists only in tenant %s", kind.Name, api.Fleet)
	}
	return kind
}

// Package routes is the table of the HTTP API. The server and the OpenAPI
// document are both made from it.
package routes

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/metalbus/metalbus/internal/control/action"
	"github.com/metalbus/metalbus/pkg/api"
)

// Operation is what a route does, whatever kind it is for.
type Operation string

// The values of Operation.
const (
	Describe Operation = "describe"
	Whoami   Operation = "whoami"
	Get      Operation = "get"
	List     Operation = "list"
	Apply    Operation = "apply"
	Patch    Operation = "patch"
	Delete   Operation = "delete"
	Request  Operation = "request"
	Outcome  Operation = "outcome"
	Stream   Operation = "stream"
	Findings Operation = "findings"
	Capacity Operation = "capacity"
	Audit    Operation = "audit"
	Verify   Operation = "verify"
	Usage    Operation = "usage"
	Logins   Operation = "logins"
	Quota    Operation = "quota"
	Act      Operation = "act"
)

// Audience is whose tokens a route takes.
type Audience int

// The values of Audience.
const (
	// Operator routes are for the operator alone.
	Operator Audience = iota
	// Tenant routes are for the tenant in their path, and for the operator.
	Tenant
	// Bearer routes take any token.
	Bearer
	// Anyone needs no token.
	Anyone
)

// Route is one method on one path.
type Route struct {
	// ID is OpenAPI's operationId.
	ID, Method, Path, Summary string
	Operation                 Operation
	Audience                  Audience
	// Role is set where LeastRole would not follow from the method.
	Role api.Role
	// Query names the query parameters. Any other is refused.
	Query []string
	// Kind is set if the path names one, and Action on Act.
	Kind   api.Kind
	Action action.Action
}

// LeastRole is what a member needs for the route. Any member may apply as a dry
// run, and a request's kind can need more.
func (r Route) LeastRole() api.Role {
	if r.Method == http.MethodGet || r.Operation == Apply {
		return cmp.Or(r.Role, api.RoleViewer)
	}
	return cmp.Or(r.Role, api.RoleEditor)
}

// TenantPath is where all that belongs to a tenant is.
func TenantPath(tenant string) string { return "/v1/tenants/" + tenant }

// All lists every route.
func All() []Route {
	tenant, streamQuery := TenantPath("{tenant}"), []string{"kind", "name", "cursor", "follow"}
	all := []Route{
		{ID: "describe", Method: http.MethodGet, Path: "/openapi.json", Operation: Describe, Audience: Anyone,
			Summary: "Read this document"},
		{ID: "whoami", Method: http.MethodGet, Path: "/v1/whoami", Operation: Whoami, Audience: Bearer,
			Summary: "Learn whom the token stands for"},
		{ID: "request", Method: http.MethodPost, Path: tenant + "/requests", Operation: Request, Audience: Tenant,
			Summary: "Send a CloudEvent that names its resource in subject or data.metadata.name"},
		{ID: "requestByName", Method: http.MethodPost, Path: tenant + "/requests/{kind}/{name}", Operation: Request, Audience: Tenant,
			Summary: "Send a CloudEvent, addressed as on NATS"},
		{ID: "getOutcome", Method: http.MethodGet, Path: tenant + "/requests/{key}", Operation: Outcome, Audience: Tenant,
			Summary: "Read the outcome of a request"},
		{ID: "streamEvents", Method: http.MethodGet, Path: tenant + "/events", Operation: Stream, Audience: Tenant, Query: streamQuery,
			Summary: "Follow the tenant's events"},
		{ID: "streamAllEvents", Method: http.MethodGet, Path: "/v1/events", Operation: Stream, Query: streamQuery,
			Summary: "Follow every tenant's events"},
		{ID: "getCapacity", Method: http.MethodGet, Path: tenant + "/capacity", Operation: Capacity, Audience: Tenant,
			Summary: "Count the hosts of each type that the tenant could get"},
		{ID: "getQuota", Method: http.MethodGet, Path: tenant + "/quota", Operation: Quota, Audience: Tenant,
			Summary: "Read the tenant's limits and its use of them"},
		{ID: "listLogins", Method: http.MethodGet, Path: tenant + "/logins", Operation: Logins, Audience: Tenant, Role: api.RoleAdmin, Query: []string{"member"},
			Summary: "List the credentials and tokens that still work"},
		{ID: "listFindings", Method: http.MethodGet, Path: "/v1/findings", Operation: Findings,
			Summary: "List what needs the operator"},
	}
	all = append(all, accounting()...)
	for _, kind := range api.Kinds() {
		all = append(all, ofKind(kind)...)
	}
	return append(all, ofConsole()...)
}

func ofKind(kind api.Kind) []Route {
	many, listQuery := TenantPath("{tenant}")+"/"+kind.Plural(), []string{"labelSelector", "limit", "continue"}
	one := many + "/{name}"
	all := []Route{
		{ID: "listAll", Method: http.MethodGet, Path: "/v1/" + kind.Plural(), Operation: List, Query: listQuery,
			Summary: "List every tenant's " + kind.Plural()},
		{ID: "list", Method: http.MethodGet, Path: many, Operation: List, Audience: Tenant, Query: listQuery,
			Summary: "List " + kind.Plural()},
		{ID: "get", Method: http.MethodGet, Path: one, Operation: Get, Audience: Tenant,
			Summary: "Read one " + kind.Name},
		{ID: "apply", Method: http.MethodPut, Path: one, Operation: Apply, Audience: Tenant, Query: []string{"dryRun"},
			Summary: "Create or update one " + kind.Name},
		{ID: "patch", Method: http.MethodPatch, Path: one, Operation: Patch, Audience: Tenant,
			Summary: "Change some fields of one " + kind.Name},
		{ID: "delete", Method: http.MethodDelete, Path: one, Operation: Delete, Audience: Tenant, Query: []string{"uid", "generation", "force"},
			Summary: "Begin to delete one " + kind.Name},
		{ID: "request", Method: http.MethodPost, Path: one, Operation: Request, Audience: Tenant,
			Summary: "Send a CloudEvent about one " + kind.Name},
	}
	for _, a := range action.Of(kind) {
		route := Route{ID: a.Verb, Method: http.MethodPost, Path: one + "/" + a.Verb, Operation: Act, Audience: Tenant, Action: a, Summary: a.Summary}
		if kind.Fleet {
			route.Path, route.Audience = strings.Replace(route.Path, "{tenant}", api.Fleet, 1), Operator
		}
		if route.Query = []string{"uid", "generation"}; a.Forced != nil {
			route.Query = append(route.Query, "force")
		}
		all = append(all, route)
	}
	for i := range all {
		all[i].ID, all[i].Kind = all[i].ID+kind.Name, kind
	}
	return all
}

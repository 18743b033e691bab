package routes

import (
	"net/http"
	"slices"
)

// accounting lists the routes of the audit trail and of usage.
func accounting() []Route {
	tenant := TenantPath("{tenant}")
	search := []string{"since", "until", "host", "member", "kind", "name", "type", "format", "limit", "continue"}
	period := []string{"from", "to", "totalsOnly", "format"}
	return []Route{
		{ID: "readAudit", Method: http.MethodGet, Path: tenant + "/audit", Operation: Audit, Audience: Tenant, Query: search,
			Summary: "Read the tenant's part of the audit trail, as its admin"},
		{ID: "readAllAudit", Method: http.MethodGet, Path: "/v1/audit", Operation: Audit, Query: slices.Concat(search, []string{"tenant"}),
			Summary: "Read the whole audit trail"},
		{ID: "verifyAudit", Method: http.MethodGet, Path: "/v1/audit/verification", Operation: Verify, Query: []string{"expect"},
			Summary: "Check that no entry of the audit trail was removed or changed"},
		{ID: "getUsage", Method: http.MethodGet, Path: tenant + "/usage", Operation: Usage, Audience: Tenant, Query: period,
			Summary: "Count the tenant's hours in a period"},
		{ID: "getAllUsage", Method: http.MethodGet, Path: "/v1/usage", Operation: Usage, Query: slices.Concat(period, []string{"tenant"}),
			Summary: "Count every tenant's hours in a period"},
	}
}

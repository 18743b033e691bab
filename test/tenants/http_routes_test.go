package tenants

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/control/routes"
	"github.com/metalbus/metalbus/internal/identity/token"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

// aimed is a call on the route, at the tenant's resource of that name.
func aimed(route routes.Route, tenant, name, key string) (line, body string) {
	path := strings.NewReplacer("{tenant}", tenant, "{kind}", "instance", "{name}", name, "{key}", key).Replace(route.Path)
	switch kind := route.Kind; route.Operation {
	case routes.Apply, routes.Patch:
		body = `{"metadata": {"annotations": {"touched": "yes"}}}`
	case routes.Usage:
		path += "?from=" + time.Now().UTC().Format(time.DateOnly)
	case routes.Request:
		if kind.Name == "" {
			kind = instanceKind
		}
		body = fmt.Sprintf(`{"specversion": "1.0", "source": "walk", "id": %q, "type": %q, "subject": %q, "data": {"metadata": {"annotations": {"touched": "yes"}}}}`,
			route.ID, events.Type(kind, events.Requested), name)
	}
	return route.Method + " " + path, body
}

func TestEveryRouteIsDescribedAndAnswersSo(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1, Consoles: true})
	operator := callerOf(t, s.Operator)
	s.Up(site.Instance("default"))
	operator.must(http.StatusCreated, "PUT /v1/tenants/demo/secrets/default", `{"spec": {"data": {"k": "v"}}}`, "Idempotency-Key: first")
	names := map[string]string{"Host": "host-1", "Tenant": "demo"}

	operations, worked := 0, map[routes.Operation]bool{}
	for _, byMethod := range described().Paths {
		operations += len(byMethod)
	}
	require.Len(t, routes.All(), operations)
	for _, route := range routes.All() {
		require.Contains(t, described().Paths[route.Path], strings.ToLower(route.Method), route.Path)
		tenant, name := dev.Tenant, "default"
		if route.Kind.Fleet {
			tenant = api.Fleet
		}
		if names[route.Kind.Name] != "" {
			name = names[route.Kind.Name]
		}
		if route.Operation == routes.Delete && route.Kind.Name != "Secret" {
			name = "absent"
		}
		got := operator.call(aimed(route, tenant, name, events.OutcomeKey("/metalbus/http", "first", true)))
		assert.Less(t, got.status, http.StatusInternalServerError, "%s: %s", route.ID, got.body)
		worked[route.Operation] = worked[route.Operation] || got.status == http.StatusOK
	}
	const console = "POST /v1/tenants/demo/instances/default/console"
	session := decode[events.Console](t, operator.must(http.StatusOK, console, "").body).Session
	worked[routes.ConsoleInput] = operator.call(console+"/input", `{"session": "`+session+`", "input": "a"}`).status == http.StatusOK
	for operation, did := range worked {
		assert.True(t, did, "no call of %s succeeded, so its answer went unchecked", operation)
	}
}

func TestATokenGetsNothingOfAnotherTenantOnAnyRoute(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	s.Admin.Reach(s.Admin.Apply(site.Named("rival", &api.Tenant{})))
	demo, rival := callerOf(t, s.Tenant), granted(t, s, token.Grant{Tenant: "rival"})
	rival.must(http.StatusCreated, "PUT /v1/tenants/rival/instances/hidden", noImage, "Idempotency-Key: hidden")
	site.Await(s.Admin.For("rival"), "hidden", site.In[*api.Instance](api.PhaseReady))
	key := events.OutcomeKey("/metalbus/http", "hidden", false)
	rival.must(http.StatusOK, "GET /v1/tenants/rival/requests/"+key, "")
	hidden := rival.follow("/v1/tenants/rival/events?kind=instance").next()
	own := demo.follow("/v1/tenants/demo/events")

	for _, route := range routes.All() {
		if route.Audience == routes.Anyone {
			assert.NotContains(t, route.Path, "/v1/")
			continue
		}
		line, body := aimed(route, "rival", "hidden", key)
		demo.with("").must(http.StatusUnauthorized, line, body)
		if route.Audience == routes.Bearer {
			assert.NotContains(t, demo.must(http.StatusOK, line, body).body, "rival")
			continue
		}
		refused := demo.must(http.StatusForbidden, line, body)
		assert.NotContains(t, refused.body, "rival")
		for _, other := range []string{"nobody", api.Fleet, "demo%2F..%2Frival", "*"} {
			assert.Equal(t, refused.body, demo.call(aimed(route, other, "hidden", key)).body, "%s tells tenants apart", route.ID)
		}
		if route.Audience == routes.Tenant {
			got := demo.call(aimed(route, dev.Tenant, "hidden", key))
			assert.NotContains(t, got.body, "rival", route.ID)
			assert.NotContains(t, got.body, "host-1", route.ID)
			assert.True(t, got.status >= http.StatusBadRequest || !strings.Contains(got.body, "hidden") || route.Kind != instanceKind, "%s: %s", route.ID, got.body)
		}
	}

	// Neither a cursor, a page nor a body names a tenant.
	demo.must(http.StatusBadRequest, "GET /v1/tenants/demo/events", "", "Last-Event-ID: "+hidden.Cursor)
	assert.NotContains(t, demo.must(http.StatusOK, "GET /v1/tenants/demo/subnets?continue="+hidden.Cursor, "").body, "rival")
	demo.must(http.StatusUnprocessableEntity, "PUT /v1/tenants/demo/instances/hidden", `{"metadata": {"tenant": "rival"}, "spec": {"hostType": "small", "template": "noop"}}`)
	demo.must(http.StatusBadRequest, "PUT /v1/tenants/demo/instances/a.b%20c", noImage)

	s.Apply(secret("last", "k", "v"))
	for event := own.next(); event.Subject != "last"; event = own.next() {
		assert.NotContains(t, string(event.Data), "rival")
	}
	untouched := site.Get[*api.Instance](s.Admin.For("rival"), "hidden")
	assert.Empty(t, untouched.Metadata.Annotations)
	assert.Nil(t, untouched.Metadata.Deletion)
}

func TestAReadOnlyTokenChangesNothingOnAnyRoute(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	reader := granted(t, s, token.Grant{Tenant: api.Fleet, ReadOnly: true})
	for _, route := range routes.All() {
		if route.Method != http.MethodGet && route.Operation != routes.Console { // which only watches
			line, body := aimed(route, dev.Tenant, "host-1", "")
			assert.Contains(t, reader.must(http.StatusForbidden, line, body).body, "read-only", route.ID)
		}
	}
	assert.JSONEq(t, `{"tenant": "fleet", "operator": true, "readOnly": true, "member": "viewer", "role": "viewer"}`, reader.must(http.StatusOK, "GET /v1/whoami", "").body)
	assert.Contains(t, reader.must(http.StatusOK, "PUT /v1/tenants/demo/instances/a?dryRun=true", noImage).body, `"result":"created"`)
	reader.must(http.StatusNotFound, "GET /v1/tenants/demo/instances/a", "")
}

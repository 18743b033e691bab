package audit_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/pkg/api"
)

func TestEveryWayToEndLoginsIsARevocationInTheTenantsPart(t *testing.T) {
	w := newWorld(t)
	logtest.Create(t, w.Log, "acme", "ci", &api.Member{})
	for _, spec := range []api.MemberSpec{{Revoked: []string{"b"}}, {Revoked: []string{"a", "b"}}, {RevokeTrigger: 1}, {RevokeTrigger: 1, Role: api.RoleViewer}} {
		logtest.Edit(t, w.Log, "acme", "ci", func(m *api.Member) { m.Spec = spec })
	}
	logtest.Delete[*api.Member](t, w.Log, "acme", "ci")
	var tenant *api.Tenant
	for _, spec := range []api.TenantSpec{{RevokedUsers: []string{"c"}}, {RevokeTrigger: 1}, {RevokeTrigger: 1, AuditBytes: 1 << 30}} {
		tenant = logtest.Edit(t, w.Log, api.Fleet, "acme", func(tenant *api.Tenant) { tenant.Spec = spec })
	}

	var found []string
	for _, e := range w.find(events.AuditFilter{Tenant: "acme", Type: events.AuditAccessRevoked}) {
		assert.Equal(t, tenant.Metadata.UID, e.TenantUID)
		found = append(found, e.Name+": "+e.Message)
	}
	const all = "all credentials and tokens"
	assert.Equal(t, []string{"ci: b", "ci: a", "ci: " + all, "ci: " + all, ": c", ": " + all}, found)
}

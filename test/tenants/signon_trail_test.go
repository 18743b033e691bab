package tenants

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/provider"
)

func TestTheTrailNamesEachPersonOfABusyGroup(t *testing.T) {
	t.Parallel()
	o := openOffice(t, "", time.Hour)
	o.appoint(dev.Tenant, "ops", api.MemberSpec{Role: api.RoleViewer, Group: "ops"})
	for _, name := range []string{"ann", "bob"} {
		o.idp.Set(name, provider.Person{Groups: []string{"ops"}})
	}
	// After these, the member's sign-ins are only counted.
	for range 20 {
		o.console("ann", "")
	}
	o.console("bob", "")
	o.console("ann", "")
	assert.Contains(t, o.trail(dev.Tenant, events.AuditAccessIssued), "sign-in of bob@example.com")
}

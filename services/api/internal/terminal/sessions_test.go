package terminal

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/identity/member"
)

func TestAMemberCannotFillTheAuditTrailWithSessions(t *testing.T) {
	terminals := New(service.Env{}, nil)
	visit := func(uid string) error {
		s := &session{caller: member.Caller{Tenant: "acme", UID: uid}, end: func() {}}
		defer terminals.remove(s)
		return terminals.admit(s)
	}
	for range openBurst {
		require.NoError(t, visit("viewer"))
	}
	assert.ErrorContains(t, visit("viewer"), "one a minute")
	assert.NoError(t, visit("colleague"))
}

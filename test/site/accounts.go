package site

import (
	"time"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/test/invariants"
)

// Audit returns the entries of the audit trail that match.
func (u *User) Audit(filter events.AuditFilter) (entries []events.AuditEntry) {
	u.t.Helper()
	for entry, err := range u.Client.Audit(u.Ctx(), filter) {
		require.NoError(u.t, err)
		entries = append(entries, entry)
	}
	return entries
}

// Usage returns the usage of all time.
func (u *User) Usage() events.Usage {
	u.t.Helper()
	usage, err := u.Client.Usage(u.Ctx(), events.UsagePeriod{From: time.Unix(1, 0)})
	require.NoError(u.t, err)
	return usage
}

// Accounts gives the operator the evidence for invariant 11.
func (u *User) Accounts() *invariants.Accounts {
	u.t.Helper()
	a := &invariants.Accounts{Trail: u.Audit(events.AuditFilter{}), Usage: u.Usage()}
	var err error
	a.Verification, err = u.Client.VerifyAudit(u.Ctx(), "")
	require.NoError(u.t, err)
	return a
}

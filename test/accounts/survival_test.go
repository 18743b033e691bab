package accounts

import (
	"archive/zip"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/daemon"
	"github.com/metalbus/metalbus/internal/store/audit"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

func TestARefusalIsEnteredOnceThoughItsWriteFailsOrItIsRepeated(t *testing.T) {
	t.Parallel()
	var faults atomic.Int32
	s := site.Start(t, dev.Options{Hosts: 1, Without: []string{service.Accounting}, Hooks: daemon.Hooks{Around: func(subject string, write func() error) error {
		if subject != audit.Subject {
			return write()
		}
		switch faults.Add(-1) {
		case 1:
			return nats.ErrTimeout
		case 0:
			_ = write()
			return nats.ErrTimeout
		}
		return write()
	}}})
	s.Admin.Audit(events.AuditFilter{})
	faults.Store(2)
	for range 2 {
		_, err := s.Client.Apply(s.Ctx(), site.Named("web", &api.Instance{}), client.WithID("once"))
		require.True(t, client.HasCode(err, events.CodeRequired), "%v", err)
	}
	s.Apply(site.Instance("behind-them"))
	assert.LessOrEqual(t, faults.Load(), int32(0))
	assert.Len(t, s.Admin.Audit(events.AuditFilter{Type: events.AuditRequestRefused}), 1)
}

func TestAnEarlierReleasesRunningInstanceIsBilledFromItsStart(t *testing.T) {
	t.Parallel()
	archive, err := zip.OpenReader("../ops/testdata/v0.1.zip")
	require.NoError(t, err)
	defer archive.Close()
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, archive))
	others := slices.DeleteFunc(daemon.Services(), func(name string) bool { return name == service.API || name == service.Accounting })
	s := site.Start(t, dev.Options{Dir: dir, Hosts: 1, Without: others, Configure: func(c *config.Config) { c.Retention = api.Duration(200 * 365 * 24 * time.Hour) }})
	defer s.Close() // the fixture has no rack to check the invariants against
	web, usage := site.Get[*api.Instance](s.User, "web"), s.Usage()
	at := slices.IndexFunc(usage.Lines, func(l events.UsageLine) bool { return l.UID == web.Metadata.UID })
	require.NotEqual(t, -1, at)
	assigned := web.Status.Condition(api.ConditionHostAssigned).LastTransitionTime.Truncate(time.Millisecond)
	assert.Equal(t, []any{"web", web.Status.Host.Name, assigned, usage.To}, []any{usage.Lines[at].Name, usage.Lines[at].Host, usage.Lines[at].From, usage.Lines[at].To})
	assert.True(t, usage.CompleteFrom.After(assigned))
}

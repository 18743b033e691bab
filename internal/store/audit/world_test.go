package audit_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/audit"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/pkg/api"
)

// world is a log with its trail, in which no service runs.
type world struct {
	*logtest.Bus
	t     *testing.T
	trail *audit.Trail
	// now is in Unix milliseconds. Zero is the real time.
	now atomic.Int64
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	w := &world{Bus: logtest.New(t), t: t}
	w.trail = w.open(w.Log)
	logtest.Create(t, w.Log, api.Fleet, "acme", &api.Tenant{})
	return w
}

func (w *world) open(log *eventlog.Log) *audit.Trail {
	trail, err := audit.Open(w.t.Context(), audit.Options{Log: log, JS: w.JS, Logger: zap.NewNop(), TenantBytes: 1 << 20, Now: func() time.Time {
		if now := w.now.Load(); now != 0 {
			return time.UnixMilli(now)
		}
		return time.Now()
	}})
	require.NoError(w.t, err)
	w.t.Cleanup(func() { trail.Close(w.t.Context()) })
	return trail
}

func (w *world) collect() { require.NoError(w.t, w.trail.Append(w.t.Context(), nil)) }

// find reads in small pages.
func (w *world) find(filter events.AuditFilter) (all []events.AuditEntry) {
	w.collect()
	for search := (audit.Search{AuditFilter: filter, Most: 100, MostBytes: 1 << 20}); ; {
		page, err := w.trail.Find(w.t.Context(), search)
		require.NoError(w.t, err)
		if all, search.After = append(all, page.Entries...), page.After; !page.More {
			return all
		}
	}
}

func types(entries []events.AuditEntry) (all []string) {
	for _, e := range entries {
		all = append(all, e.Type)
	}
	return all
}

func (w *world) problems() []string {
	found, err := w.trail.Verify(w.t.Context(), &audit.Chain{})
	require.NoError(w.t, err)
	return found.Problems
}

func (w *world) label(name, value string) {
	logtest.Edit(w.t, w.Log, "acme", name, func(i *api.Instance) { i.Metadata.Labels = map[string]string{"n": value} })
}

// finish deletes an instance, to its tombstone.
func (w *world) finish(name string) {
	logtest.Delete[*api.Instance](w.t, w.Log, "acme", name)
	logtest.Edit(w.t, w.Log, "acme", name, func(i *api.Instance) { i.Metadata.Deletion.FinishedAt = resource.Now() })
}

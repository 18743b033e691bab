package audit

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	// Of each flood, floodBurst entries are stored singly, and one more each floodInterval.
	// So a program that signs in every minute takes a small part of its tenant's budget.
	floodBurst    = 20
	floodInterval = 30 * time.Minute
	// The pause before a summary doubles, so a short flood shows soon and a long one costs little.
	firstPause, longestPause = 2 * time.Second, floodInterval

	maxNameBytes, maxMessageBytes = 256, 1024
)

// Record enters something that is no change to a resource, and returns once it
// is on disk. Refusals and sign-ins that come in a flood are only counted, for a
// summary, as is all of a tenant that is past its budget. A nil Trail records nothing.
func (t *Trail) Record(ctx context.Context, e events.AuditEntry) error {
	if t == nil {
		return nil
	}
	e.Time, e.Tenant = time.Time{}, cmp.Or(e.Tenant, api.Fleet)
	e.Kind, e.Name, e.Request, e.Message = cut(e.Kind, maxNameBytes), cut(e.Name, maxNameBytes), cut(e.Request, maxNameBytes), cut(e.Message, maxMessageBytes)
	cheap := slices.Contains([]string{events.AuditRequestRefused, events.AuditAccessRefused, events.AuditSignedIn}, e.Type)
	if tenant := t.tenant(e.Tenant); tenant != nil {
		used, budget := t.Spent(tenant)
		e.TenantUID, cheap = tenant.Metadata.UID, cheap || used >= budget
	}
	if cheap && t.absorb(e) {
		return nil
	}
	return t.enter(ctx, e)
}

func (t *Trail) enter(ctx context.Context, e events.AuditEntry) error {
	t.spending.add(e.TenantUID, entryOverhead+len(e.Message))
	return t.Append(ctx, func(*Head) ([]events.AuditEntry, error) { return []events.AuditEntry{e}, nil })
}

type floods struct {
	mu     sync.Mutex
	all    map[floodKey]*flood
	swept  time.Time
	closed bool
}

type floodKey struct{ tenantUID, entryType, authID string }

type flood struct {
	singles *rate.Limiter
	// summary has a Count while one is due, after pause.
	summary events.AuditEntry
	pause   time.Duration
	timer   *time.Timer
}

// absorb counts e, unless it may be stored singly.
func (t *Trail) absorb(e events.AuditEntry) bool {
	t.floods.mu.Lock()
	defer t.floods.mu.Unlock()
	f := t.floods.of(floodKey{e.TenantUID, e.Type, e.AuthID})
	if f.singles.Allow() {
		return false
	}
	e.Count, e.Since = 1, resource.Now()
	t.count(f, e)
	return true
}

func (fs *floods) of(key floodKey) *flood {
	if time.Since(fs.swept) > floodInterval {
		fs.swept = time.Now()
		maps.DeleteFunc(fs.all, func(_ floodKey, f *flood) bool { return f.summary.Count == 0 && f.singles.Tokens() >= floodBurst })
	}
	if fs.all == nil {
		fs.all = map[floodKey]*flood{}
	}
	if fs.all[key] == nil {
		fs.all[key] = &flood{singles: rate.NewLimiter(rate.Every(floodInterval), floodBurst)}
	}
	return fs.all[key]
}

// count needs the lock of the floods.
func (t *Trail) count(f *flood, e events.AuditEntry) {
	if f.summary.Count == 0 && !t.floods.closed {
		f.pause = min(max(2*f.pause, firstPause), longestPause)
		f.timer = time.AfterFunc(f.pause, func() { t.summarise(context.Background(), f) })
	}
	e.Count, e.Since = e.Count+f.summary.Count, earliest(e.Since, f.summary.Since)
	f.summary = e
}

func (t *Trail) summarise(ctx context.Context, f *flood) {
	t.floods.mu.Lock()
	summary := f.summary
	f.summary = events.AuditEntry{}
	t.floods.mu.Unlock()
	if summary.Count == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := t.enter(ctx, summary); err != nil {
		t.floods.mu.Lock()
		defer t.floods.mu.Unlock()
		if t.count(f, summary); !t.floods.closed {
			t.Logger.Warn("a summary for the audit trail will be written later", zap.Error(err))
		}
	}
}

// Close writes the summaries that are due, as far as ctx allows.
func (t *Trail) Close(ctx context.Context) {
	t.floods.mu.Lock()
	t.floods.closed = true
	all := slices.Collect(maps.Values(t.floods.all))
	for _, f := range all {
		if f.timer != nil {
			f.timer.Stop()
		}
	}
	t.floods.mu.Unlock()
	for _, f := range all {
		t.summarise(ctx, f)
	}
}

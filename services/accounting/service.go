// Package accounting tends the audit trail. It enters what the log has noted,
// writes the checkpoints that usage is reckoned from, expires old entries, counts
// each tenant's part, and reports damage.
package accounting

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/store/audit"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	// gather is how long notes wait in the log, so that many share a write.
	gather = 500 * time.Millisecond
	// lookInterval bounds how long what other processes append goes unseen.
	lookInterval    = 2 * time.Second
	compareInterval = 10 * time.Minute
)

type accountant struct {
	service.Env
	books *Books
	// noted is true if the log may have notes that are not collected.
	noted atomic.Bool
	// recount has the names of the tenants whose part or budget has changed.
	recount    sync.Map
	comparedAt time.Time
}

// Run runs the service until ctx ends.
func Run(ctx context.Context, env service.Env) error {
	a, wake := &accountant{Env: env}, reconcile.NewSignal()
	a.noted.Store(true)
	for _, kind := range api.Kinds() {
		env.Log.WatchEntries(ctx, kind, func(_, now *eventlog.Entry) {
			if _, isTenant := now.Object.(*api.Tenant); isTenant {
				a.recount.Store(now.Key.Name, true)
			}
			a.noted.Store(true)
			wake.Raise()
		})
	}
	reconcile.Periodic{Name: "keeping the audit trail", Logger: env.Logger, Wake: wake, Work: func(ctx context.Context) (time.Duration, error) {
		err := a.round(ctx)
		if errors.Is(err, audit.ErrWentBack) {
			a.books, a.comparedAt = nil, time.Time{}
		}
		reconcile.Sleep(ctx, gather)
		return lookInterval, err
	}}.Run(ctx)
	return nil
}

func (a *accountant) round(ctx context.Context) (err error) {
	if a.noted.Swap(false) {
		if err := a.Audit.Append(ctx, nil); err != nil {
			a.noted.Store(true)
			return err
		}
	}
	if a.books == nil {
		a.books, err = OpenBooks(ctx, a.Audit, time.Duration(a.Config.Accounting.Retention), func(tenant string) { a.recount.Store(tenant, true) })
		if err != nil {
			return err
		}
	}
	for _, work := range []func(context.Context) error{a.books.Follow, a.reportDamage, a.compare, a.books.CheckpointIfDue, a.expire, a.anchor, a.countParts} {
		if err := work(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (a *accountant) anchor(ctx context.Context) error { return a.Audit.Anchor(ctx, a.books.head) }

func (a *accountant) expire(ctx context.Context) error {
	if records.InDoubt(a.Log) {
		return nil
	}
	return a.books.expire(ctx, a.CheckLease)
}

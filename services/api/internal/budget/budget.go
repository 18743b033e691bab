// Package budget keeps each tenant within what it may have: it knows the limits,
// counts stored bytes, and purges the history that does not fit.
package budget

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/api/internal/catalog"
)

const (
	// leastRate is the bytes a second that any tenant may have written.
	leastRate = 1 << 20
	// A tenant may be ahead of its rate by burst, and is never kept waiting for
	// longer than mostDelay, since the services' writes count too.
	burst     = 4 * time.Second
	mostDelay = 10 * time.Second
)

// Keeper is safe for concurrent use.
type Keeper struct {
	env   service.Env
	usage *eventlog.Usage
	data  *userData
	// earlier does not change after Open.
	earlier *earlier
	loaded  bool
	wake    reconcile.Signal

	mu sync.Mutex
	// changed are the tenants that may no longer fit.
	changed map[string]bool
	// paidAt is when each tenant's writes so far are within its rate.
	paidAt map[string]time.Time
}

// Open starts counting, until ctx ends. The view must be current.
func Open(ctx context.Context, env service.Env, resources *catalog.Catalog) (k *Keeper, err error) {
	k = &Keeper{env: env, earlier: &earlier{}, wake: reconcile.NewSignal(), changed: map[string]bool{}, paidAt: map[string]time.Time{}}
	if k.data, err = followUserData(ctx, env); err != nil {
		return nil, err
	}
	k.usage = eventlog.FollowUsage(ctx, env.Log, k.written)
	if err := k.recallEarlier(ctx, resources); err != nil {
		return nil, err
	}
	eventlog.Watch(ctx, env.Log, func(_, now *api.Tenant) {
		if now != nil {
			k.written(now.Metadata.Name, 0)
		}
	})
	return k, nil
}

// Quota is the most resources of a kind for a tenant whose own quota does not list it.
func (k *Keeper) Quota(tenant *api.Tenant, kind api.Kind) int {
	if given := k.env.Config.API.DefaultQuota; given != nil {
		return *given
	}
	return max(kinds.Of(kind).DefaultQuota, k.earlier.of(tenant).Counts[kind.Name])
}

// Storage gives the bytes that the tenant's live resources and their data take,
// and its budget.
func (k *Keeper) Storage(tenant *api.Tenant) (used, budget int64) {
	live, _ := k.usage.Of(tenant.Metadata.Name)
	return live + k.data.total(tenant.Metadata.Name), k.budget(tenant)
}

// DataBytes is the size of a resource's copy of one piece of data.
func (k *Keeper) DataBytes(uid, digest string) int64 { return k.data.size(uid, digest) }

// DiskFull reports whether the installation has room only for deletions.
func (k *Keeper) DiskFull() bool { return records.DiskFull(k.env.Log) }

func (k *Keeper) budget(tenant *api.Tenant) int64 {
	return cmp.Or(tenant.Spec.StorageBytes, max(k.env.Config.API.DefaultStorageBytes, k.earlier.of(tenant).Bytes))
}

// Stored counts data that was put into the secret store.
func (k *Keeper) Stored(user api.Owner, digest string, bytes int64) {
	k.data.add(user.Tenant, user.UID, digest, bytes)
	k.written(user.Tenant, bytes)
}

// Delay is how long the tenant's next request has to wait for its earlier
// writes. NATS frees the disk of purged messages only every two minutes, so the
// rate of writing, and not only the budget, decides how much disk a tenant takes.
func (k *Keeper) Delay(tenant string) time.Duration {
	k.mu.Lock()
	defer k.mu.Unlock()
	return max(time.Until(k.paidAt[tenant]), 0)
}

func (k *Keeper) written(name string, bytes int64) {
	tenant, exists := eventlog.Get[*api.Tenant](k.env.Log, api.Fleet, name)
	if !exists {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	rate := max(leastRate, float64(k.budget(tenant))/(2*time.Minute).Seconds())
	now, cost := time.Now(), time.Duration(float64(bytes)/rate*float64(time.Second))
	k.paidAt[name] = now.Add(min(max(k.paidAt[name].Sub(now), -burst)+cost, mostDelay))
	k.changed[name] = true
	k.wake.Raise()
}

// Run purges history until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	reconcile.Periodic{Name: "keeping tenants within their budgets", Logger: k.env.Logger, Wake: k.wake, Work: func(ctx context.Context) (time.Duration, error) {
		// History may be all that shows what a damaged store has lost.
		if records.InDoubt(k.env.Log) {
			return time.Second, nil
		}
		if err := errors.Join(k.trimChanged(ctx), k.saveEarlier(ctx)); err != nil {
			reconcile.Sleep(ctx, time.Second) // a write would cut a pause short
			return 0, err
		}
		return time.Hour, nil
	}}.Run(ctx)
}

func (k *Keeper) load(ctx context.Context) (err error) {
	if !k.loaded {
		err = k.usage.Load(ctx)
		k.loaded = err == nil
	}
	return err
}

func (k *Keeper) trimChanged(ctx context.Context) (err error) {
	if err := k.load(ctx); err != nil {
		return err
	}
	k.mu.Lock()
	names := slices.Collect(maps.Keys(k.changed))
	clear(k.changed)
	k.mu.Unlock()
	for _, name := range names {
		if failure := k.trim(ctx, name); failure != nil {
			k.written(name, 0)
			err = failure
		}
	}
	return err
}

// trim leaves some history even to a tenant whose resources fill its budget, or
// no cursor of its would ever work. It makes room for more than the next event.
func (k *Keeper) trim(ctx context.Context, name string) error {
	tenant, exists := eventlog.Get[*api.Tenant](k.env.Log, api.Fleet, name)
	if !exists {
		return nil
	}
	used, budget := k.Storage(tenant)
	room := max(budget-used, budget/4)
	if _, history := k.usage.Of(name); history <= room {
		return nil
	}
	if err := k.env.CheckLease(); err != nil {
		return err
	}
	return k.usage.Trim(ctx, name, room-budget/8)
}

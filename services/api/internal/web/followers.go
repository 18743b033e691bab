package web

import (
	"context"
	"sync"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// followers tells streams when to ask for more. It holds no events, so a slow
// reader costs the others nothing.
type followers struct {
	mu sync.Mutex
	// byTenant has those that follow every tenant under "". An empty part of a
	// filter matches all.
	byTenant map[string]map[reconcile.Signal]resource.Key
}

func follow(ctx context.Context, log *eventlog.Log) *followers {
	f := &followers{byTenant: map[string]map[reconcile.Signal]resource.Key{}}
	for _, kind := range api.Kinds() {
		log.WatchEntries(ctx, kind, func(_, now *eventlog.Entry) { f.wake(now.Key) })
	}
	return f
}

func (f *followers) wake(key resource.Key) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, tenant := range []string{key.Tenant, ""} {
		for changed, filter := range f.byTenant[tenant] {
			if (filter.Kind == "" || filter.Kind == key.Kind) && (filter.Name == "" || filter.Name == key.Name) {
				changed.Raise()
			}
		}
	}
}

func (f *followers) join(filter resource.Key) (changed reconcile.Signal, leave func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.byTenant[filter.Tenant] == nil {
		f.byTenant[filter.Tenant] = map[reconcile.Signal]resource.Key{}
	}
	changed = reconcile.NewSignal()
	f.byTenant[filter.Tenant][changed] = filter
	return changed, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if delete(f.byTenant[filter.Tenant], changed); len(f.byTenant[filter.Tenant]) == 0 {
			delete(f.byTenant, filter.Tenant)
		}
	}
}

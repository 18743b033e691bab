// Package janitor ends things: it finishes deletions, expires instances and
// pools, reports steps that overrun, and purges old history.
package janitor

import (
	"context"
	"sync"
	"time"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

type step = reconcile.Step[api.Object]

type janitor struct {
	service.Env
	client  *client.Client
	started time.Time
	// owned finds what was made for a uid, one function for each kind, in the
	// order of deletion.
	owned []func(uid string) []api.Object
	// disputed has the disputed hosts under their owners' tenants.
	disputed *eventlog.Index[*api.Host]
	loops    map[string]*reconcile.Loop[api.Object]
}

// Run runs the service until ctx ends.
func Run(ctx context.Context, env service.Env) error {
	j := &janitor{Env: env, started: time.Now(), client: client.New(env.NATS, api.Fleet), loops: map[string]*reconcile.Loop[api.Object]{}}
	j.disputed = eventlog.NewIndex(ctx, env.Log, tenantInDispute)
	tend := []step{
		{Name: "report overrun", Done: nothingToTime, Run: j.reportOverrun},
		{Name: "expire", Done: neverExpires, Run: j.expire},
	}
	finish := []step{
		tend[0],
		{Name: "delete what it owns", Condition: api.ConditionOwnedResourcesDeleted, Done: j.ownsNothing, Run: j.deleteOwned},
		{Name: "finish", Done: isHeld, Run: j.finish},
	}
	for _, kind := range api.Kinds() {
		j.loops[kind.Name] = reconcile.New(reconcile.Spec[api.Object]{Log: env.Log, Logger: env.Logger, Kind: kind, Plan: func(o api.Object) []step {
			if resource.Deleting(o) {
				return finish
			}
			return tend
		}})
	}
	followOwned[*api.ExternalIPAttachment](ctx, j)
	followOwned[*api.ExternalIP](ctx, j)
	followOwned[*api.Instance](ctx, j)

	var running sync.WaitGroup
	for _, loop := range j.loops {
		running.Go(func() { loop.Run(ctx) })
	}
	reconcile.Periodic{Name: "purging history", Logger: env.Logger, Work: j.purge}.Run(ctx)
	running.Wait()
	return nil
}

func followOwned[T api.Object](ctx context.Context, j *janitor) {
	index := eventlog.NewIndex(ctx, j.Log, resource.OwnerUID[T])
	j.owned = append(j.owned, func(uid string) (all []api.Object) {
		for _, o := range index.Get(uid) {
			all = append(all, o)
		}
		return all
	})
	var none T
	j.Log.WatchEntries(ctx, api.KindOf(none), func(old, now *eventlog.Entry) {
		if now.Object == nil || old.Exists() && now.Exists() && old.Object.Head().Metadata.Generation == now.Object.Head().Metadata.Generation {
			return
		}
		if owner := now.Object.Head().Metadata.Owner; owner != nil && j.loops[owner.Kind] != nil {
			j.loops[owner.Kind].Wake(now.Key.Tenant, owner.Name)
		}
	})
}

func (j *janitor) purge(ctx context.Context) (time.Duration, error) {
	retention := time.Duration(j.Config.Retention)
	_, err := j.Log.Purge(ctx, time.Now().Add(-retention))
	return min(max(retention/4, time.Second), time.Hour), err
}

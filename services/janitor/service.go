// Package janitor ends things: it finishes deletions, deletes what has
// expired, reports steps that overrun, and purges old history.
package janitor

import (
	"context"
	"reflect"
	"sync"
	"time"

	"github.com/metalbus/metalbus/internal/control/kinds"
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
	// owned has what was made for another resource, under that one's uid.
	owned *eventlog.Index[api.Object]
	// disputed has the disputed hosts under their owners' tenants.
	disputed *eventlog.Index[*api.Host]
	loops    map[string]*reconcile.Loop[api.Object]
}

// Run runs the service until ctx ends.
func Run(ctx context.Context, env service.Env) error {
	j := &janitor{Env: env, started: time.Now(), client: client.New(env.NATS, api.Fleet), loops: map[string]*reconcile.Loop[api.Object]{}}
	j.disputed = eventlog.NewIndex(ctx, env.Log, tenantInDispute)
	j.owned = eventlog.NewIndex(ctx, env.Log, resource.OwnerUID[api.Object])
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
		j.loops[kind.Name] = reconcile.New(reconcile.Spec[api.Object]{Log: env.Log, Logger: env.Logger, Kind: kind, Writes: writes, Concerns: j.concerns, Plan: func(o api.Object) []step {
			if resource.Deleting(o) {
				return finish
			}
			return tend
		}})
	}

	var running sync.WaitGroup
	for _, loop := range j.loops {
		running.Go(func() { loop.Run(ctx) })
	}
	reconcile.Periodic{Name: "purging history", Logger: env.Logger, Work: j.purge}.Run(ctx)
	running.Wait()
	return nil
}

// concerns is false for most progress: the timer of an earlier step comes soon
// enough to look at a later one.
func (j *janitor) concerns(old, now api.Object) bool {
	was, is, expiresAt := j.deadline(old), j.deadline(now), kinds.For(now).ExpiresAt
	return !is.IsZero() && (was.IsZero() || is.Before(was)) || now.Common().IsTrue(api.ConditionOverdue) ||
		old.Head().Metadata.Generation != now.Head().Metadata.Generation || !reflect.DeepEqual(expiresAt(old), expiresAt(now)) ||
		resource.Deleting(now) && (!resource.Deleting(old) || !isHeld(now) || resource.Forced(now))
}

func (j *janitor) reader(o api.Object) *eventlog.Reader { return j.loops[api.KindOf(o).Name].Reader(o) }

func (j *janitor) purge(ctx context.Context) (time.Duration, error) {
	retention := time.Duration(j.Config.Retention)
	_, err := j.Log.Purge(ctx, time.Now().Add(-retention))
	return min(max(retention/4, time.Second), time.Hour), err
}

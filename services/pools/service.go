// Package pools keeps each InstancePool at its size, and carries out its rollouts.
// The janitor deletes the members of a pool that is deleted.
package pools

import (
	"context"
	"sync"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

type step = reconcile.Step[*api.InstancePool]

// writes is all that the service changes itself. Members are asked of api.
var writes = eventlog.Writes{Fields: []string{
	"status.wanted", "status.ready", "status.waiting", "status.outdated", "status.unhealthy", "status.rollout", "status.failures", "status.replaceAt",
}}

type keeper struct {
	service.Env
	client *client.Client
	loop   *reconcile.Loop[*api.InstancePool]
	// members and failed are by the pool's uid, and leave out those that are being deleted.
	members, failed *eventlog.Index[*api.Instance]

	mu         sync.Mutex
	headcounts map[string]headcount
}

// Run runs the service until ctx ends.
func Run(ctx context.Context, env service.Env) error {
	index := func(has func(standing) bool) *eventlog.Index[*api.Instance] {
		return eventlog.NewIndex(ctx, env.Log, func(i *api.Instance) []string {
			if s := standingOf(i); s.pool != "" && has(s) {
				return []string{s.pool}
			}
			return nil
		})
	}
	k := &keeper{
		Env: env, client: client.New(env.NATS, api.Fleet), headcounts: map[string]headcount{},
		members: index(func(s standing) bool { return !s.leaving }), failed: index(func(s standing) bool { return s.failed }),
	}
	eventlog.Watch(ctx, env.Log, k.recount)
	report := step{Name: "report", Condition: api.ConditionReady, Run: k.report}
	keep := []step{
		{Name: "take up rollout", Done: noRolloutAsked, Run: takeUpRollout},
		{Name: "roll out", Done: notRollingOut, Run: k.rollOut}, // before a failed member is replaced, and so forgotten
		{Name: "replace failed members", Run: k.replaceFailed},
		{Name: "resize", Done: k.hasItsSize, Run: k.resize},
		report,
	}
	k.loop = reconcile.New(reconcile.Spec[*api.InstancePool]{Log: env.Log, Logger: env.Logger, Writes: writes, Summarises: true, Plan: func(pool *api.InstancePool) []step {
		if resource.Deleting(pool) {
			return []step{report}
		}
		return keep
	}})
	k.loop.Run(ctx)
	return nil
}

// Package pools keeps each InstancePool at its size. The janitor deletes the
// members of a pool that is deleted.
package pools

import (
	"cmp"
	"context"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

type step = reconcile.Step[*api.InstancePool]

type keeper struct {
	service.Env
	client  *client.Client
	members *eventlog.Index[*api.Instance]
}

// Run runs the service until ctx ends.
func Run(ctx context.Context, env service.Env) error {
	k := &keeper{Env: env, client: client.New(env.NATS, api.Fleet), members: eventlog.NewIndex(ctx, env.Log, resource.OwnerUID[*api.Instance])}
	report := step{Name: "report", Condition: api.ConditionReady, Run: k.report}
	keep := []step{
		{Name: "replace failed members", Run: k.replaceFailed},
		{Name: "resize", Done: k.hasItsSize, Run: k.resize},
		report,
	}
	loop := reconcile.New(reconcile.Spec[*api.InstancePool]{Log: env.Log, Logger: env.Logger, Summarises: true, Plan: func(pool *api.InstancePool) []step {
		if resource.Deleting(pool) {
			return []step{report}
		}
		return keep
	}})
	eventlog.Watch(ctx, env.Log, func(old, now *api.Instance) {
		member := cmp.Or(now, old)
		if owner := member.Metadata.Owner; owner != nil && (old == nil || now == nil || old.Status.Phase != now.Status.Phase ||
			protected(old) != protected(now) || disposable(old) != disposable(now) && now.Status.Phase == api.PhaseFailed) {
			loop.Wake(member.Metadata.Tenant, owner.Name)
		}
	})
	loop.Run(ctx)
	return nil
}

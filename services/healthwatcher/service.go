// Package healthwatcher reads the fleet's hardware health, and publishes it on
// hosts and their instances when it changes.
package healthwatcher

import (
	"context"
	"sync"
	"time"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// writes is what the service changes on a host. An instance has only the condition.
var writes = eventlog.Writes{
	Fields: []string{"status.health", "status.healthChangedAt", "status.diagnosis"}, Conditions: []string{api.ConditionHealthy},
}

// Run is the service.Func. Sweeping and publishing run apart, so that a slow
// back end does not keep an instance from showing its host's health.
func Run(ctx context.Context, env service.Env) error {
	sweepNow := reconcile.NewSignal()
	p := newPublisher(ctx, env, sweepNow)
	s := &sweeper{
		log: env.Log, logger: env.Logger, source: env.Hosts,
		interval: time.Duration(env.Config.Health.Interval), deliver: p.take,
	}
	var loops sync.WaitGroup
	loops.Go(func() {
		reconcile.Periodic{Name: "the health sweep", Logger: env.Logger, Work: s.sweep, Wake: sweepNow}.Run(ctx)
	})
	reconcile.Periodic{Name: "publishing health", Logger: env.Logger, Work: p.publish, Wake: p.wake}.Run(ctx)
	loops.Wait()
	p.diagnoser.running.Wait()
	return nil
}

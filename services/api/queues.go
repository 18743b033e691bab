package api

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/time/rate"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/store/tally"
	"github.com/metalbus/metalbus/internal/store/tenantstreams"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/api/internal/budget"
	"github.com/metalbus/metalbus/services/api/internal/requests"
)

// newPace slows one tenant. The operator is not slowed.
func newPace(tenant string, allowed config.Rate) *rate.Limiter {
	if tenant == api.Fleet {
		return rate.NewLimiter(rate.Inf, 0)
	}
	return rate.NewLimiter(rate.Limit(allowed.PerSecond), allowed.Burst)
}

// queues runs one queue for each tenant, so that none delays another.
type queues struct {
	env     service.Env
	js      jetstream.JetStream
	handler *requests.Handler
	budgets *budget.Keeper
	// life ends when the service does.
	life context.Context

	mu   sync.Mutex
	open map[string]*queue
}

func (qs *queues) create(ctx context.Context, tenant string) error {
	return tenantstreams.Create(ctx, qs.js, qs.env.Config, tenant)
}

func (qs *queues) tallyOf(tenant string) tally.Tally {
	return tally.Tally{Log: qs.env.Log, JS: qs.js, Tenant: tenant}
}

func (qs *queues) running(tenant string) bool {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	return qs.open[tenant] != nil
}

func (qs *queues) start(tenant string) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	if qs.open[tenant] != nil {
		return
	}
	ctx, cancel := context.WithCancel(qs.life)
	q := &queue{
		queues: qs, tenant: tenant, cancel: cancel, arrived: reconcile.NewSignal(), pace: newPace(tenant, qs.env.Config.API.Requests),
		operator: backlog{conn: qs.env.NATS, name: tenantstreams.OperatorStream(tenant)}, own: backlog{conn: qs.env.NATS, name: tenantstreams.RequestStream(tenant)},
		tally: qs.tallyOf(tenant),
	}
	q.outcomes = &tenantstreams.Trimmer{
		JS: qs.js, Tenant: tenant, Tally: q.tally, CheckLease: qs.env.CheckLease,
		MostBytes: qs.env.Config.API.OutcomeBytes, Retention: time.Duration(qs.env.Config.Retention),
	}
	qs.open[tenant] = q
	q.worker.Go(func() { q.run(ctx) })
}

// close returns once the tenant's queue has stopped.
func (qs *queues) close(tenant string) {
	qs.mu.Lock()
	q := qs.open[tenant]
	delete(qs.open, tenant)
	qs.mu.Unlock()
	if q != nil {
		q.cancel()
		q.worker.Wait()
	}
}

func (qs *queues) closeAll() {
	qs.mu.Lock()
	tenants := slices.Collect(maps.Keys(qs.open))
	qs.mu.Unlock()
	for _, tenant := range tenants {
		qs.close(tenant)
	}
}

// idlePause bounds the delay when word of an arrival is lost. It grows with the
// tenants, so that all their looks together stay few.
func (qs *queues) idlePause() time.Duration {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	return max(5*time.Second, time.Duration(len(qs.open))*20*time.Millisecond)
}

// wakeAfterOutages looks for the requests that came while the connection was
// lost, and for any that the server has lost meanwhile.
func (qs *queues) wakeAfterOutages(ctx context.Context) {
	back := qs.env.NATS.StatusChanged(nats.CONNECTED)
	defer qs.env.NATS.RemoveStatusListener(back)
	for {
		select {
		case <-ctx.Done():
			return
		case <-back:
		}
		qs.mu.Lock()
		for _, q := range qs.open {
			q.upkeepWanted.Store(true)
			q.arrived.Raise()
		}
		qs.mu.Unlock()
	}
}

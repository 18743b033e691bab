package api

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/intake"
	"github.com/metalbus/metalbus/internal/ledger"
	"github.com/metalbus/metalbus/internal/reconcile"
	"github.com/metalbus/metalbus/internal/service"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/api/internal/desk"
)

const (
	// idlePause bounds the delay when word of an arrival is lost.
	idlePause   = 5 * time.Second
	retryPause  = 500 * time.Millisecond
	readTimeout = 5 * time.Second
	mostAhead   = 15
	// requestTimeout bounds one attempt at the requests that were read together.
	requestTimeout = 30 * time.Second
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
	env  service.Env
	js   jetstream.JetStream
	desk *desk.Desk
	// life ends when the service does.
	life context.Context

	mu   sync.Mutex
	open map[string]*queue
}

func (qs *queues) create(ctx context.Context, tenant string) error {
	return intake.Create(ctx, qs.js, qs.env.Config, tenant)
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
	q := &queue{queues: qs, tenant: tenant, cancel: cancel, arrived: reconcile.NewSignal(), pace: newPace(tenant, qs.env.Config.API.Requests)}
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

// queue takes the oldest requests in a tenant's stream, and removes each once it
// has an outcome. The stream is the only state: there is no consumer whose
// redeliveries could change the order after a crash.
type queue struct {
	*queues
	tenant  string
	cancel  context.CancelFunc
	worker  sync.WaitGroup
	arrived reconcile.Signal
	pace    *rate.Limiter

	arrivals *nats.Subscription
	stream   jetstream.Stream
	// ahead is how many to read beside the oldest. It grows while there is a backlog.
	ahead int
	// paid is the last request that pace has counted.
	paid uint64
}

func (q *queue) run(ctx context.Context) {
	// Restored hosts are judged by the backup, not by what was asked since.
	if !ledger.AwaitReview(ctx, q.env.Log) {
		return
	}
	reconcile.Periodic{
		Name: "taking requests", Logger: q.env.Logger.With(zap.String("tenant", q.tenant)), Wake: q.arrived,
		Work: func(ctx context.Context) (time.Duration, error) {
			took, err := q.takeOldest(ctx)
			switch {
			case err != nil:
				return retryPause, err
			case took:
				return 0, nil
			}
			return idlePause, nil
		},
	}.Run(ctx)
	if q.arrivals != nil {
		_ = q.arrivals.Unsubscribe() // fails only on a connection that is closed
	}
}

func (q *queue) connect(ctx context.Context) (err error) {
	if q.arrivals == nil {
		if q.arrivals, err = q.env.NATS.Subscribe(intake.ArrivalSubjects(q.tenant), func(*nats.Msg) { q.arrived.Raise() }); err != nil {
			return err
		}
	}
	if q.stream == nil {
		q.stream, err = q.js.Stream(ctx, intake.RequestStream(q.tenant))
	}
	return err
}

func (q *queue) takeOldest(ctx context.Context) (took bool, err error) {
	if err := q.env.Log.AwaitLive(ctx); err != nil {
		return false, err
	}
	if err := q.connect(ctx); err != nil {
		return false, fmt.Errorf("open the request stream: %w", err)
	}
	waiting, err := q.backlog(ctx, q.ahead)
	q.ahead = 0
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("read the next request: %w", err)
	}
	requests, err := q.paced(ctx, waiting)
	if err != nil {
		return false, err
	}
	attempt, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var removals errgroup.Group
	err = q.desk.Submit(attempt, requests, func(n int, reply desk.Reply) error {
		if !reply.Published {
			// It shares a connection with the removal below, so it is not lost if that succeeds.
			repeat := &nats.Msg{
				Subject: events.OutcomeSubject(q.tenant, reply.Key), Header: nats.Header{"Content-Type": {events.ContentType}}, Data: reply.Event,
			}
			if err := q.env.NATS.PublishMsg(repeat); err != nil {
				return err
			}
		}
		removals.Go(func() error { return q.stream.DeleteMsg(ctx, waiting[n].Sequence) })
		q.ahead = min(2*n+1, mostAhead)
		return nil
	})
	if err = errors.Join(err, removals.Wait()); err != nil {
		return false, fmt.Errorf("from request %d: %w", waiting[0].Sequence, err)
	}
	return true, nil
}

// paced waits for the first request's turn, and gives with it those whose turn has come too.
func (q *queue) paced(ctx context.Context, waiting []*jetstream.RawStreamMsg) (requests []desk.Submission, err error) {
	for n, msg := range waiting {
		request := submission(q.tenant, msg)
		switch {
		case request.Operator || msg.Sequence <= q.paid:
		case n == 0:
			if err := q.pace.Wait(ctx); err != nil {
				return nil, err
			}
		case !q.pace.Allow():
			return requests, nil
		}
		requests, q.paid = append(requests, request), max(q.paid, msg.Sequence)
	}
	return requests, nil
}

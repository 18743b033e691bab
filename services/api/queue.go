package api

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/internal/store/tally"
	"github.com/metalbus/metalbus/internal/store/tenantstreams"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/api/internal/requests"
)

const (
	retryPause  = 500 * time.Millisecond
	readTimeout = 5 * time.Second
	mostAhead   = 15
	// requestTimeout bounds one attempt at the requests that were read together.
	requestTimeout = 30 * time.Second
)

// queue takes the oldest requests about one tenant, the operator's before the
// tenant's own, and removes each once it has an outcome. The streams are the only
// state: there is no consumer whose redeliveries could change the order after a crash.
type queue struct {
	*queues
	tenant  string
	cancel  context.CancelFunc
	worker  sync.WaitGroup
	arrived reconcile.Signal
	pace    *rate.Limiter

	arrivals      *nats.Subscription
	operator, own backlog
	// begun is the last of the tenant's own requests that may have had its effect
	// and has no outcome yet. Those come first: a resource remembers only the last
	// request that changed it, so after the operator's they would be applied twice.
	begun      uint64
	knowsBegun bool
	// paid is the last request that pace has counted.
	paid uint64

	tally    tally.Tally
	outcomes *tenantstreams.Trimmer
	// upkeep is due after untrimmed more bytes of outcomes, at nextUpkeep, or when wanted.
	untrimmed    int64
	nextUpkeep   time.Time
	upkeepWanted atomic.Bool
	// miscounted says that the tally may allow for a removal that never happened.
	// It can correct that only while no request waits.
	miscounted bool
}

func (q *queue) run(ctx context.Context) {
	// Restored hosts are judged by the backup, not by what was asked since. The
	// fleet's requests pass, since they carry revocations and change no instance.
	if q.tenant != api.Fleet && !records.AwaitReview(ctx, q.env.Log) {
		return
	}
	reconcile.Periodic{
		Name: "taking requests", Logger: q.env.Logger.With(zap.String("tenant", q.tenant)), Wake: q.arrived,
		Work: func(ctx context.Context) (time.Duration, error) {
			pause, err := q.takeNext(ctx)
			if err != nil {
				q.miscounted = true
				return retryPause, err
			}
			return pause, nil
		},
	}.Run(ctx)
	if q.arrivals != nil {
		_ = q.arrivals.Unsubscribe() // fails only on a connection that is closed
	}
}

func (q *queue) prepare(ctx context.Context) (err error) {
	if err := q.env.Log.AwaitLive(ctx); err != nil {
		return err
	}
	if q.arrivals == nil {
		if q.arrivals, err = q.env.NATS.Subscribe(tenantstreams.ArrivalSubjects(q.tenant), func(*nats.Msg) { q.arrived.Raise() }); err != nil {
			return err
		}
	}
	if !q.knowsBegun && q.tenant != api.Fleet {
		if q.begun, err = q.own.lastBegun(ctx, q.tenant, q.handler); err != nil {
			return fmt.Errorf("look for requests that were begun: %w", err)
		}
		q.knowsBegun, q.paid = true, q.begun
	}
	return q.upkeep(ctx)
}

func (q *queue) takeNext(ctx context.Context) (pause time.Duration, err error) {
	if err := q.prepare(ctx); err != nil {
		return 0, err
	}
	if q.begun == 0 {
		waiting, err := q.operator.read(ctx)
		switch {
		case err != nil:
			return 0, err
		case len(waiting) > 0:
			return 0, q.submit(ctx, &q.operator, waiting)
		case q.tenant == api.Fleet:
			return q.idle(), nil
		}
		if delay := q.delay(); delay > 0 {
			return delay, nil
		}
	}
	waiting, err := q.own.read(ctx)
	switch {
	case err != nil:
		return 0, err
	case q.begun != 0 && (len(waiting) == 0 || waiting[0].Sequence > q.begun):
		q.begun = 0
		return 0, nil
	case len(waiting) == 0:
		return q.idle(), nil
	}
	if waiting = q.paced(waiting); len(waiting) > 0 {
		if err = q.submit(ctx, &q.own, waiting); err != nil {
			q.begun = max(q.begun, waiting[len(waiting)-1].Sequence)
		}
	}
	return 0, err
}

// idle gives the pause of a queue in which no request waits.
func (q *queue) idle() time.Duration {
	if q.miscounted {
		q.miscounted = false
		q.upkeepWanted.Store(true)
		return 0
	}
	return q.idlePause()
}

// delay is how long it is until the tenant's next turn.
func (q *queue) delay() time.Duration {
	lacking := 1 - q.pace.Tokens()
	return max(q.budgets.Delay(q.tenant), time.Duration(lacking/float64(q.pace.Limit())*float64(time.Second)))
}

// paced gives those whose turn has come.
func (q *queue) paced(waiting []*jetstream.RawStreamMsg) []*jetstream.RawStreamMsg {
	for n, msg := range waiting {
		if msg.Sequence > q.paid && !q.pace.Allow() {
			return waiting[:n]
		}
		q.paid = max(q.paid, msg.Sequence)
	}
	return waiting
}

func (q *queue) submit(ctx context.Context, from *backlog, waiting []*jetstream.RawStreamMsg) error {
	stream, err := from.open(ctx, q.js)
	if err != nil {
		return err
	}
	submissions := make([]requests.Submission, len(waiting))
	for n, msg := range waiting {
		submissions[n] = submission(q.tenant, msg)
	}
	attempt, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var removals errgroup.Group
	err = q.handler.Submit(attempt, submissions, q.outcomes.Trimmed, func(n int, reply requests.Reply) error {
		if !reply.New {
			if err := q.answerRepeat(attempt, reply); err != nil {
				return err
			}
		}
		removals.Go(func() error { return stream.DeleteMsg(ctx, waiting[n].Sequence) })
		from.ahead, q.untrimmed = min(2*n+1, mostAhead), q.untrimmed-int64(len(reply.Event))
		return nil
	})
	if err = errors.Join(err, removals.Wait()); err != nil {
		return fmt.Errorf("from request %d of %s: %w", waiting[0].Sequence, from.name, err)
	}
	return nil
}

// answerRepeat tells the subscribers of an outcome that is not stored anew. That
// shares a connection with the request's removal, so it is not lost if that succeeds.
func (q *queue) answerRepeat(ctx context.Context, reply requests.Reply) error {
	q.miscounted = true
	if err := q.tally.Repeat(ctx); err != nil {
		return err
	}
	return q.env.NATS.PublishMsg(&nats.Msg{
		Subject: events.OutcomeSubject(q.tenant, reply.Key), Header: nats.Header{"Content-Type": {events.ContentType}}, Data: reply.Event,
	})
}

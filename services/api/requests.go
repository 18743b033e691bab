package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"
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
	// requestTimeout bounds one attempt at a request.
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

// queue takes the oldest request in a tenant's stream, and removes it once it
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
	msg, err := q.oldest(ctx)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("read the next request: %w", err)
	}
	request := submission(q.tenant, msg)
	if !request.Operator {
		if err := q.pace.Wait(ctx); err != nil {
			return false, err
		}
	}
	attempt, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	reply, err := q.desk.Submit(attempt, request)
	if err == nil && !reply.Published {
		// It shares a connection with the removal below, so it is not lost if that succeeds.
		err = q.env.NATS.PublishMsg(&nats.Msg{
			Subject: events.OutcomeSubject(q.tenant, reply.Key), Header: nats.Header{"Content-Type": {events.ContentType}}, Data: reply.Event,
		})
	}
	if err == nil {
		err = q.stream.DeleteMsg(ctx, msg.Sequence)
	}
	if err != nil {
		return false, fmt.Errorf("request %d: %w", msg.Sequence, err)
	}
	return true, nil
}

// storedRequest is a message as JetStream's API gives it.
type storedRequest struct {
	Subject  string    `json:"subject"`
	Sequence uint64    `json:"seq"`
	Header   []byte    `json:"hdrs"`
	Data     []byte    `json:"data"`
	Time     time.Time `json:"time"`
}

// oldest asks the API itself. The server stores any bytes as a header, and
// GetMsg gives nothing but an error for those, which would stop the queue for good.
func (q *queue) oldest(ctx context.Context) (*storedRequest, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	subject := jetstream.DefaultAPIPrefix + "STREAM.MSG.GET." + intake.RequestStream(q.tenant)
	reply, err := q.env.NATS.RequestWithContext(ctx, subject, []byte(`{"seq": 1, "next_by_subj": ">"}`))
	if err != nil {
		return nil, err
	}
	var answer struct {
		Error   *jetstream.APIError `json:"error"`
		Message storedRequest       `json:"message"`
	}
	if err = json.Unmarshal(reply.Data, &answer); answer.Error != nil {
		return nil, answer.Error
	}
	return &answer.Message, err
}

// submission reads metalbus.<requests or operator>.<tenant>.<kind>.<name>.
// Further tokens stay in the name, which they make invalid.
func submission(tenant string, msg *storedRequest) desk.Submission {
	header, _ := nats.DecodeHeadersMsg(msg.Header) // without one, the body must be a whole event
	tokens := append(strings.SplitN(msg.Subject, ".", 5), "", "")
	return desk.Submission{
		Tenant: tenant, Operator: tokens[1] == "operator", Kind: tokens[3], Name: tokens[4],
		Header: header, Body: msg.Data,
		// Sequences start again in a stream that is made again.
		Receipt: fmt.Sprintf("%x-%x", msg.Sequence, msg.Time.UnixNano()),
	}
}

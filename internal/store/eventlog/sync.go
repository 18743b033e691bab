package eventlog

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/metalbus/metalbus/internal/store/quorum"
)

const (
	// A barrier is an empty message that is written only to see it arrive.
	barrierSubject = recordPrefix + "log.barrier"
	// A consumer parks at each message that was removed before delivery, until
	// the next write wakes it.
	nudgeAfter = 100 * time.Millisecond
)

// endQuestion lets callers of Sync share one question about the stream's end.
type endQuestion struct {
	turn  chan struct{} // held while asking, and to read the answer
	asked atomic.Uint64
	// answered is the value of asked that end and err belong to.
	answered, end uint64
	err           error
}

// Sync returns once the view holds every write that was acknowledged before
// the call. Call it before acting on the absence of something. On a single
// server it writes nothing.
func (s *store) Sync(ctx context.Context) error {
	target, err := s.view.sharedEnd(ctx)
	if err != nil {
		return err
	}
	return s.Reach(ctx, target)
}

// Reach returns once the view is complete up to the sequence target.
func (s *store) Reach(ctx context.Context, target uint64) error {
	ctx, cancel := context.WithTimeout(ctx, silence)
	defer cancel()
	if err := s.view.awaitLive(ctx); err != nil {
		return err
	}
	return s.view.reach(ctx, target)
}

// sharedEnd takes the answer to any question that was asked after its own call began.
func (v *view) sharedEnd(ctx context.Context) (uint64, error) {
	q := &v.question
	before := q.asked.Load()
	select {
	case q.turn <- struct{}{}:
		defer func() { <-q.turn }()
	case <-ctx.Done():
		return 0, fmt.Errorf("find the end of the event log: %w", ctx.Err())
	}
	if q.answered > before {
		return q.end, q.err
	}
	number := q.asked.Add(1)
	end, err := v.end(ctx)
	if ctx.Err() == nil {
		q.answered, q.end, q.err = number, end, err
	}
	return end, err
}

// end gives a sequence that no acknowledged write lies beyond.
func (v *view) end(ctx context.Context) (uint64, error) {
	if v.store.opts.Replicas > 1 || v.store.opts.Stuck(Stream) {
		return v.barrier(ctx)
	}
	seen := v.highest.Load()
	switch end, err := quorum.End(ctx, v.store.js, Stream); {
	case errors.Is(err, quorum.ErrReplicated):
		return v.barrier(ctx)
	case err != nil:
		return 0, fmt.Errorf("find the end of the event log: %w", err)
	case end < seen:
		return 0, v.giveUp()
	default:
		return end, nil
	}
}

// barrier is end by a write, so a consumer is sure to reach it. Of a full stream it asks the last message.
func (v *view) barrier(ctx context.Context) (uint64, error) {
	const streamFull = 10077
	call, cancel := quorum.Bound(ctx)
	defer cancel()
	seen := v.highest.Load()
	var (
		ack *jetstream.PubAck
		err error
	)
	if !v.store.opts.Stuck(Stream) {
		ack, err = v.store.js.Publish(call, barrierSubject, nil)
	}
	refusal, refused := errors.AsType[*jetstream.APIError](err)
	if refused && refusal.ErrorCode == streamFull || ack == nil && (err == nil || v.store.opts.Stuck(Stream)) {
		if v.store.opts.Replicas > 1 { // a leader that is cut off would still answer the read
			if _, err := quorum.Info(ctx, v.store.js, Stream); err != nil {
				return 0, err
			}
		}
		last, err := v.store.last(ctx, "metalbus.>")
		return last.seq, err
	}
	if err != nil {
		return 0, fmt.Errorf("write a barrier: %w", err)
	}
	if ack.Sequence <= seen {
		return 0, v.giveUp()
	}
	return ack.Sequence, nil
}

// reach waits for the consumer to come to target, for as long as messages keep coming.
func (v *view) reach(ctx context.Context, target uint64) error {
	for seen, since := v.position.Load(), time.Now(); ; {
		wait, cancel := context.WithTimeout(ctx, nudgeAfter)
		err := v.await(wait, func() bool { return v.position.Load() >= target })
		cancel()
		switch at := v.position.Load(); {
		case err == nil || ctx.Err() != nil:
			return err
		case at != seen:
			seen, since = at, time.Now()
		case time.Since(since) > silence:
			return errors.New("the consumer delivers nothing")
		default:
			// A full stream takes no barrier, and its last message may lie before target.
			end, err := v.barrier(ctx)
			if err != nil {
				return err
			}
			target = min(target, end)
		}
	}
}

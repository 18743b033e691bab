package eventlog

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"
)

const (
	// A consumer can stay silent for good after its server was killed.
	pulse   = 5 * time.Second
	silence = 10 * time.Second
	// buffered bounds the bytes that wait for the view.
	buffered = 4 << 20
)

// follower keeps a view in step with the stream, and notices when it is not.
type follower struct {
	signals sync.Mutex
	moved   chan struct{} // closed and replaced when position or live changes
	live    bool
	// replaced is final: sequences in the view mean nothing in another store.
	replaced bool
	// behind is when the view was first asked to catch up and has not since,
	// and lag is how long that took the last time.
	behind time.Time
	lag    time.Duration
	// highest is the last sequence that any of the view's consumers delivered.
	highest atomic.Uint64
	// changed is the last sequence delivered that was not the log's own upkeep.
	changed atomic.Uint64
}

// ErrReplaced means that the store is not the one that the view was loaded from.
var ErrReplaced = errors.New("the store was emptied, restored or rolled back: restart this process")

func (v *view) start(ctx context.Context) error {
	stop, err := v.load(ctx)
	if err != nil {
		return err
	}
	go func() {
		for {
			err := v.watchPulse(ctx)
			stop()
			v.signal(func() { v.live = false })
			if ctx.Err() != nil || errors.Is(err, ErrReplaced) {
				return
			}
			v.store.opts.Logger.Warn("the event log has gone silent; work stops until it is back", zap.Error(err))
			if stop = v.reload(ctx); stop == nil {
				return
			}
		}
	}()
	return nil
}

// reload gives nil if the view will never be live again.
func (v *view) reload(ctx context.Context) (stop func()) {
	for {
		stop, err := v.load(ctx)
		if err == nil {
			v.store.opts.Logger.Info("the event log is back")
			return stop
		}
		if errors.Is(err, ErrReplaced) {
			return nil
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Second):
		}
	}
}

// load starts a new consumer and returns once the view is complete.
func (v *view) load(ctx context.Context) (stop func(), err error) {
	if format, err := v.store.last(ctx, formatSubject); err != nil {
		return nil, err
	} else if !v.store.format.is(format) {
		return nil, v.giveUp()
	}
	consumer, err := v.store.stream.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{
		FilterSubjects: []string{"metalbus.>"},
		DeliverPolicy:  jetstream.DeliverLastPerSubjectPolicy,
	})
	if err != nil {
		return nil, err
	}
	v.position.Store(0)
	running, err := consumer.Consume(v.deliver, jetstream.PullMaxBytes(buffered), jetstream.ConsumeErrHandler(func(jetstream.ConsumeContext, error) {}))
	if err != nil {
		return nil, err
	}
	if err = v.catchUp(ctx); err == nil {
		err = v.fetchMissing(ctx)
	}
	if err != nil {
		running.Stop()
		return nil, err
	}
	v.signal(func() { v.live = !v.replaced })
	return running.Stop, nil
}

func (v *view) deliver(msg jetstream.Msg) {
	meta, err := msg.Metadata()
	if err != nil {
		return
	}
	v.put(message{subject: msg.Subject(), seq: meta.Sequence.Stream, stored: meta.Timestamp, data: msg.Data(), noted: len(msg.Headers().Get(NoteHeader))})
	if !isUpkeep(msg.Subject()) {
		v.changed.Store(meta.Sequence.Stream)
		v.store.tellStored(Stream, meta.Sequence.Stream)
	}
	v.signal(func() {
		v.position.Store(max(v.position.Load(), meta.Sequence.Stream))
		v.highest.Store(max(v.highest.Load(), meta.Sequence.Stream))
	})
}

func (v *view) giveUp() error {
	v.signal(func() { v.live, v.replaced = false, true })
	return ErrReplaced
}

// catchUp writes a barrier and waits for it, which shows that the consumer is alive.
func (v *view) catchUp(ctx context.Context) error {
	v.signal(func() {
		if v.behind.IsZero() {
			v.behind = time.Now()
		}
	})
	target, err := v.barrier(ctx)
	if err == nil {
		err = v.reach(ctx, target)
	}
	if err == nil {
		v.signal(func() { v.lag, v.behind = time.Since(v.behind), time.Time{} })
	}
	return err
}

// fetchMissing reads the subjects that a load missed because they were
// rewritten meanwhile.
func (v *view) fetchMissing(ctx context.Context) error {
	stream, err := v.store.js.Stream(ctx, Stream) // Info writes to its handle
	if err != nil {
		return err
	}
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(">"))
	if err != nil {
		return fmt.Errorf("list the subjects: %w", err)
	}
	for subject := range info.State.Subjects {
		if v.seq(subject) != 0 {
			continue
		}
		msg, err := v.store.last(ctx, subject)
		if err != nil {
			return err
		}
		v.put(msg)
	}
	return nil
}

func (v *view) watchPulse(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pulse):
		}
		if err := v.catchUp(ctx); err != nil {
			return err
		}
	}
}

func (v *view) awaitLive(ctx context.Context) error {
	return v.await(ctx, func() bool { return v.live })
}

func (f *follower) signal(change func()) {
	f.signals.Lock()
	defer f.signals.Unlock()
	change()
	close(f.moved)
	f.moved = make(chan struct{})
}

func (f *follower) await(ctx context.Context, holds func() bool) error {
	for {
		f.signals.Lock()
		ok, moved := holds(), f.moved
		f.signals.Unlock()
		if ok {
			return nil
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return fmt.Errorf("wait for the view of the event log: %w", ctx.Err())
		}
	}
}

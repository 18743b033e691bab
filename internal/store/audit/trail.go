// Package audit keeps the audit trail: one stream of hash-chained entries, apart
// from the event log.
//
// Any process may append, by compare-and-set on the stream's last message. That
// message also says how far the log's notes have been collected, so each note is
// entered exactly once, whoever does it and wherever they crash.
package audit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/quorum"
)

// Stream is the name of the trail's stream. Each message is on Subject, and
// holds entries as JSON lines.
const (
	Stream  = "METALBUS_AUDIT"
	Subject = "metalbus.audit"
)

const (
	headHeader     = "Metalbus-Head"
	previousHeader = "Metalbus-Previous"
)

// Head is the state of the trail after one of its messages.
type Head struct {
	// Number, Hash and Time are the last entry's.
	Number uint64    `json:"number"`
	Hash   string    `json:"hash"`
	Time   time.Time `json:"time"`
	// Through is the sequence up to which the notes of the event log Log are entered.
	Log     string `json:"log"`
	Through uint64 `json:"through"`
	// Checkpoint is the number of the entry that begins the last whole checkpoint.
	Checkpoint uint64 `json:"checkpoint,omitempty"`
}

// headOf gives the zero Head for a header that is damaged.
func headOf(header nats.Header) (head Head) {
	if json.Unmarshal([]byte(header.Get(headHeader)), &head) != nil {
		return Head{}
	}
	return head
}

// Options configure Open.
type Options struct {
	Log      *eventlog.Log
	JS       jetstream.JetStream
	Logger   *zap.Logger
	Replicas int
	// TenantBytes is the budget of a tenant that has none of its own.
	TenantBytes int64
	// Now is time.Now, unless a test makes a trail of the past.
	Now func() time.Time
}

// Trail is one process's handle on the trail. It is safe for concurrent use.
type Trail struct {
	Options
	// entries reads the trail, and notes the log.
	entries, notes scan
	// turn is held while appending.
	turn chan struct{}
	// collected is a sequence of the log up to which no note is left to enter.
	collected atomic.Uint64
	floods    floods
	spending  spending
}

// Open creates the stream if need be, and has the log note each change from now on.
func Open(ctx context.Context, opts Options) (*Trail, error) {
	if opts.Now == nil {
		opts.Now = time.Now
	}
	t := &Trail{Options: opts, notes: scan{headersOnly: true}, turn: make(chan struct{}, 1)}
	info, err := t.info(ctx)
	if err == nil && t.Replicas > 0 && info.Config.Replicas != t.Replicas {
		info.Config.Replicas = t.Replicas
		_, err = t.JS.UpdateStream(ctx, info.Config)
	}
	if err == nil {
		t.entries.stream, err = t.JS.Stream(ctx, Stream)
	}
	if err == nil {
		t.notes.stream, err = t.JS.Stream(ctx, eventlog.Stream)
	}
	if err == nil {
		err = t.heedRollback(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("open the audit trail: %w", err)
	}
	t.spending.follow(ctx, t.Log)
	t.Log.SetAuditor(t)
	return t, nil
}

// heedRollback keeps the notes of a log that has gone back from being taken for collected.
func (t *Trail) heedRollback(ctx context.Context) error {
	for {
		end, err := t.readEnd(ctx)
		if err != nil || end.Log != t.Log.ID() || end.Through <= t.Log.Position() {
			return err
		}
		if err := t.Log.Sync(ctx); err != nil {
			return err
		}
		info, err := quorum.Info(ctx, t.JS, eventlog.Stream)
		if err != nil || end.Through <= max(info.State.LastSeq, t.Log.Position()) {
			return err
		}
		end.Through = info.State.LastSeq
		err = t.write(ctx, end, []events.AuditEntry{{Type: events.AuditRestored, Message: "the event log has lost its latest writes, or is an older copy"}})
		if !errors.Is(err, eventlog.ErrConflict) {
			return err
		}
	}
}

// info makes the stream where there is none: an installation must go on after its loss.
func (t *Trail) info(ctx context.Context) (*jetstream.StreamInfo, error) {
	info, err := quorum.Info(ctx, t.JS, Stream)
	if !errors.Is(err, jetstream.ErrStreamNotFound) {
		return info, err
	}
	ctx, cancel := quorum.Bound(ctx)
	defer cancel()
	stream, err := t.JS.CreateStream(ctx, jetstream.StreamConfig{
		Name: Stream, Subjects: []string{Subject}, Replicas: t.Replicas, Discard: jetstream.DiscardNew, DenyDelete: true,
	})
	if err != nil {
		return nil, err
	}
	return stream.CachedInfo(), nil
}

// end is where the next message goes.
type end struct {
	Head
	// seq is that of the stream's last message.
	seq uint64
	now time.Time
}

// readEnd may be out of date, which the compare-and-set finds out. After a
// removed tail it leaves a gap in the numbers, or the next entry would hide that.
func (t *Trail) readEnd(ctx context.Context) (*end, error) {
	anchor := t.anchor()
	info, err := t.info(ctx)
	if err != nil {
		return nil, err
	}
	e := &end{now: earlier(t.Now(), info.TimeStamp)}
	if info.State.Msgs > 0 {
		last, err := quorum.Last(ctx, t.JS, t.entries.stream, Subject)
		if err != nil {
			return nil, err
		}
		e.Head, e.seq = headOf(last.Header), last.Sequence
	}
	switch {
	case anchor.Number > e.Number:
		e.Head = anchor
	case e.seq < info.State.LastSeq:
		e.Number++
	}
	return e, nil
}

// earlier keeps one machine's clock from dating entries in the future.
func earlier(a, b time.Time) time.Time {
	return earliest(a, b).UTC().Truncate(time.Millisecond)
}

// anchors hold a copy of the head in the event log, by which a removed tail shows.
func (t *Trail) anchors() eventlog.Records[Head] { return eventlog.NewRecords[Head](t.Log, "audit") }

const anchorKey = "head"

// anchor ignores one from before a restore: a backup has no common snapshot of its streams.
func (t *Trail) anchor() Head {
	if head := t.anchors().Get(anchorKey); head != nil && head.Log == t.Log.ID() {
		return *head
	}
	return Head{}
}

// Anchor records in the event log that the trail has come this far.
func (t *Trail) Anchor(ctx context.Context, head Head) error {
	if head.Number <= t.anchor().Number || head.Log != t.Log.ID() {
		return nil
	}
	return t.anchors().Update(ctx, anchorKey, func(last *Head) (*Head, error) {
		if last != nil && last.Log == head.Log && last.Number >= head.Number {
			return last, nil
		}
		return &head, nil
	})
}

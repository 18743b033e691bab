// Package eventlog is Metalbus's only store: one JetStream subject for each
// resource, written by compare-and-set and read through a view in memory.
package eventlog

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/quorum"
)

// Stream is the name of the stream that holds events and records.
const Stream = "METALBUS_EVENTS"

const (
	eventPrefix  = "metalbus.events."
	recordPrefix = "metalbus.internal."
	historyDepth = 1000
)

var (
	// ErrConflict means that the subject has moved on: read it and decide again.
	ErrConflict = errors.New("changed by another writer")
	// ErrNotFound means that the resource does not exist, or is deleted.
	ErrNotFound = errors.New("not found")
)

// Options configure Open.
type Options struct {
	// Replicas and MaxBytes are the stream's. Zero is one replica and no limit.
	Replicas int
	MaxBytes int64
	Logger   *zap.Logger
	// Around wraps every write. The crash test uses it to stop a process there.
	Around func(subject string, write func() error) error
	// Stuck, if set, tells when the server would not even answer a write.
	Stuck func(stream string) bool
}

func (o Options) withDefaults() Options {
	if o.Logger == nil {
		o.Logger = zap.NewNop()
	}
	if o.Around == nil {
		o.Around = func(_ string, write func() error) error { return write() }
	}
	if o.Stuck == nil {
		o.Stuck = func(string) bool { return false }
	}
	return o
}

// Log is a handle on the event log and on this process's view of it.
type Log struct {
	*store
	service string
	// The rest is from Declare. The handle that Open gives has none, and may change anything.
	fields                fieldTree
	conditions            []string
	anyCondition, anyHold bool
}

type store struct {
	js      jetstream.JetStream
	stream  jetstream.Stream
	opts    Options
	format  format
	view    *view
	stored  atomic.Pointer[func(stream string, seq uint64)]
	auditor atomic.Pointer[Auditor]
}

// Open creates the stream if need be, checks its format version and loads the
// view, which then follows the log until ctx ends.
func Open(ctx context.Context, js jetstream.JetStream, opts Options) (*Log, error) {
	s := &store{js: js, opts: opts.withDefaults()}
	if err := s.openStream(ctx); err != nil {
		return nil, err
	}
	s.view = newView(s)
	if err := s.view.start(ctx); err != nil {
		return nil, fmt.Errorf("load the event log: %w", err)
	}
	go s.view.followTrims(ctx)
	return &Log{store: s}, nil
}

// As returns a handle whose events name the service as their source. Its saves
// may change only what is then declared.
func (l *Log) As(service string) *Log {
	return (&Log{store: l.store, service: service}).Declare(Writes{})
}

// ID tells this log from any other, and from a restored copy of itself.
func (s *store) ID() string { return s.format.ID }

// AwaitLive blocks while the view has gone silent and is being rebuilt.
func (s *store) AwaitLive(ctx context.Context) error { return s.view.awaitLive(ctx) }

// Live reports whether AwaitLive would return at once.
func (s *store) Live() bool {
	s.view.signals.Lock()
	defer s.view.signals.Unlock()
	return s.view.live
}

// Lag is how long the view's last check took to catch up with the log, or how
// long the one under way has lasted if that is longer.
func (s *store) Lag() time.Duration {
	s.view.signals.Lock()
	defer s.view.signals.Unlock()
	if s.view.behind.IsZero() {
		return s.view.lag
	}
	return max(s.view.lag, time.Since(s.view.behind))
}

// Replaced reports whether AwaitReplaced would return at once.
func (s *store) Replaced() bool {
	s.view.signals.Lock()
	defer s.view.signals.Unlock()
	return s.view.replaced
}

// AwaitReplaced returns ErrReplaced once that is so, or nil when ctx ends.
func (s *store) AwaitReplaced(ctx context.Context) error {
	if s.view.await(ctx, func() bool { return s.view.replaced }) == nil {
		return ErrReplaced
	}
	return nil
}

// Position is the sequence up to which the view is complete.
func (s *store) Position() uint64 { return s.view.position.Load() }

// OnStored has tell called for each write that Append makes or the view is
// sent, in no order. tell may read the view.
func (s *store) OnStored(tell func(stream string, seq uint64)) { s.stored.Store(&tell) }

func (s *store) tellStored(stream string, seq uint64) {
	if tell := s.stored.Load(); tell != nil {
		(*tell)(stream, seq)
	}
}

// Append stores data on subject, in whichever stream has it, if the subject's
// last sequence is still after; 0 means that it is empty. After an error the
// write may or may not have been stored.
func (s *store) Append(ctx context.Context, msg *nats.Msg, after uint64) (uint64, error) {
	var seq uint64
	err := s.opts.Around(msg.Subject, func() error {
		ctx, cancel := quorum.Bound(ctx)
		defer cancel()
		ack, err := s.js.PublishMsg(ctx, msg, jetstream.WithExpectLastSequencePerSubject(after))
		if err == nil {
			seq = ack.Sequence
			s.tellStored(ack.Stream, seq)
		}
		return err
	})
	if isConflict(err) {
		return 0, ErrConflict
	}
	if err != nil {
		return 0, fmt.Errorf("write %s: %w", msg.Subject, err)
	}
	return seq, nil
}

func isConflict(err error) bool {
	const wrongSequence, writeInFlight = 10071, 10164
	var refusal *jetstream.APIError
	return errors.As(err, &refusal) && (refusal.ErrorCode == wrongSequence || refusal.ErrorCode == writeInFlight)
}

// last reads a subject's last message from the stream's leader. An empty
// subject gives sequence 0.
func (s *store) last(ctx context.Context, subject string) (message, error) {
	msg, err := quorum.Last(ctx, s.js, s.stream, subject)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return message{subject: subject}, nil
	}
	if err != nil {
		return message{}, fmt.Errorf("read %s: %w", subject, err)
	}
	return message{subject: subject, seq: msg.Sequence, stored: msg.Time, data: msg.Data}, nil
}

// lastSince is last for a subject that the view has at sequence known. behind
// says that the view is newer than the answer: the leader may be deposed, or
// slower to store a write than the copy that the view follows.
func (s *store) lastSince(ctx context.Context, subject string, known uint64) (msg message, behind bool, err error) {
	if msg, err = s.last(ctx, subject); err != nil || msg.seq != 0 || known == 0 {
		return msg, msg.seq < known, err
	}
	info, err := quorum.Info(ctx, s.js, Stream, jetstream.WithSubjectFilter(subject))
	if err != nil {
		return msg, false, fmt.Errorf("read %s: %w", subject, err)
	}
	return msg, info.State.LastSeq < known || len(info.State.Subjects) > 0, nil
}

// message is one stored message.
type message struct {
	subject string
	seq     uint64
	stored  time.Time
	data    []byte
	// noted is the size of its NoteHeader.
	noted int
}

// Subject returns the subject that stores key's events. Parts may be "*".
func Subject(key resource.Key) string {
	return eventPrefix + key.Tenant + "." + key.Kind + "." + key.Name
}

// Package history reads past events from the log's leader, and tells when some
// are no longer there.
package history

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/quorum"
)

// Reader serves one reading of the log. It is not for concurrent use.
type Reader struct {
	js     jetstream.JetStream
	stream jetstream.Stream
	// End is the log's last sequence when the reader was opened.
	End uint64
}

// Event is a stored event.
type Event struct {
	events.Event
	Seq   uint64
	Bytes int
}

// Open returns a reader. It holds nothing that needs closing.
func Open(ctx context.Context, js jetstream.JetStream) (*Reader, error) {
	stream, err := js.Stream(ctx, eventlog.Stream)
	if err != nil {
		return nil, fmt.Errorf("open the event log: %w", err)
	}
	info := stream.CachedInfo()
	if !quorum.HasQuorum(info.Cluster) {
		if info, err = quorum.Info(ctx, js, eventlog.Stream); err != nil {
			return nil, fmt.Errorf("find the end of the event log: %w", err)
		}
	}
	return &Reader{js: js, stream: stream, End: info.State.LastSeq}, nil
}

// Next returns the first event after a sequence, or nil. Parts of key may be "*".
func (r *Reader) Next(ctx context.Context, key resource.Key, after uint64) (*Event, error) {
	return r.next(ctx, eventlog.Subject(key), after)
}

// ConfirmNone fails if Next found no event only because its server is behind.
func (r *Reader) ConfirmNone(ctx context.Context, key resource.Key, after uint64) error {
	last, err := quorum.Last(ctx, r.js, r.stream, eventlog.Subject(key))
	if err == nil && last.Sequence > after {
		err = quorum.ErrBehind
	}
	if err != nil && !errors.Is(err, jetstream.ErrMsgNotFound) {
		return fmt.Errorf("read the history of %s: %w", key, err)
	}
	return nil
}

func (r *Reader) next(ctx context.Context, subject string, after uint64) (*Event, error) {
	msg, err := r.stream.GetMsg(ctx, after+1, jetstream.WithGetMsgSubject(subject))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read the history of %s: %w", subject, err)
	}
	event := &Event{Seq: msg.Sequence, Bytes: len(msg.Data)}
	if err := json.Unmarshal(msg.Data, &event.Event); err != nil {
		return nil, fmt.Errorf("decode event %d: %w", msg.Sequence, err)
	}
	return event, nil
}

// Evicted reports whether an event of key, later than a sequence, has made room
// for newer ones of its resource. The oldest event that is left names the one
// before it.
func (r *Reader) Evicted(ctx context.Context, key resource.Key, after uint64) (bool, error) {
	info, err := r.stream.Info(ctx)
	if err != nil {
		return false, fmt.Errorf("find the end of the event log: %w", err)
	}
	depth := uint64(info.Config.MaxMsgsPerSubject)
	if info.State.LastSeq <= after+depth {
		return false, nil
	}
	if info, err = r.stream.Info(ctx, jetstream.WithSubjectFilter(eventlog.Subject(key))); err != nil {
		return false, fmt.Errorf("count the events of %s: %w", key, err)
	}
	for subject, count := range info.State.Subjects {
		if count < depth {
			continue
		}
		oldest, err := r.next(ctx, subject, 0)
		if err != nil {
			return false, err
		}
		if oldest == nil {
			continue
		}
		if cursor, err := eventlog.ParseCursor(oldest.Cursor); err != nil || cursor.Seq > after {
			return true, err
		}
	}
	return false, nil
}

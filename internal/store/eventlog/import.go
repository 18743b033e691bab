package eventlog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// ErrImporting means that the store is the target of a restore that has not finished.
var ErrImporting = errors.New("a restore into this store is under way or was interrupted: let it finish, or run `metalbus restore` again")

// ErrEmpty means that the store has no event log.
var ErrEmpty = errors.New("the store holds no installation")

// IsEvent reports whether a subject is that of a resource's events.
func IsEvent(subject string) bool { return strings.HasPrefix(subject, eventPrefix) }

// CheckStore says why this release cannot read the store, and changes nothing.
func CheckStore(ctx context.Context, js jetstream.JetStream) error {
	stream, err := js.Stream(ctx, Stream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return ErrEmpty
	}
	if err != nil {
		return fmt.Errorf("open the stream %s: %w", Stream, err)
	}
	if stream.CachedInfo().Config.RePublish == nil {
		return ErrImporting
	}
	msg, err := (&store{js: js, stream: stream}).last(ctx, formatSubject)
	if err != nil {
		return err
	}
	if msg.seq == 0 && stream.CachedInfo().State.Msgs == 0 {
		return ErrEmpty
	}
	f, err := decodeFormat(msg)
	if err != nil {
		return err
	}
	return f.check()
}

// Import fills a new log with another's messages. The log has an identity of
// its own, so that the other's cursors have expired. Until Finish it does not
// republish, which is also how Open knows to refuse it.
type Import struct {
	store *store
	// seq is that of the last message, and last that of each resource's.
	seq  uint64
	last map[string]uint64
}

// BeginImport creates the log.
func BeginImport(ctx context.Context, js jetstream.JetStream, opts Options) (*Import, error) {
	s := &store{js: js, opts: opts.withDefaults()}
	config := s.streamConfig()
	config.RePublish = nil
	var err error
	if s.stream, err = js.CreateStream(ctx, config); err != nil {
		return nil, fmt.Errorf("create the stream %s: %w", Stream, err)
	}
	s.format, err = s.readFormat(ctx)
	return &Import{store: s, seq: 1, last: map[string]uint64{}}, err
}

// Adapt takes the other log's messages in order, and returns what to publish
// in that order, or nil. An event's cursor is made one of this log.
func (i *Import) Adapt(msg *nats.Msg) (*nats.Msg, error) {
	if msg.Subject == formatSubject || isUpkeep(msg.Subject) {
		return nil, nil
	}
	i.seq++
	if !IsEvent(msg.Subject) {
		return msg, nil
	}
	var event struct {
		Cursor string `json:"cursor"`
	}
	if err := json.Unmarshal(msg.Data, &event); err != nil {
		return nil, fmt.Errorf("decode an event on %s: %w", msg.Subject, err)
	}
	cursor, err := ParseCursor(event.Cursor)
	if err != nil {
		return nil, fmt.Errorf("an event on %s: %w", msg.Subject, err)
	}
	before, known := i.last[msg.Subject]
	if !known && cursor.Seq != 0 {
		before = i.seq - 1 // there were earlier events, which a reader may have missed
	}
	cursor.Log, cursor.Seq, i.last[msg.Subject] = i.store.ID(), before, i.seq
	// The resource cannot hold its own event's cursor, so this is the attribute.
	msg.Data = []byte(strings.Replace(string(msg.Data), event.Cursor, cursor.String(), 1))
	return msg, nil
}

// Finish stores one last record, and lets the log be opened.
func (i *Import) Finish(ctx context.Context, family, key string, record any) error {
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	if _, err := i.store.js.Publish(ctx, recordPrefix+family+"."+key, data, jetstream.WithExpectLastSequence(i.seq)); err != nil {
		return fmt.Errorf("end the log, which nothing else may write to during a restore: %w", err)
	}
	if _, err := i.store.js.UpdateStream(ctx, i.store.streamConfig()); err != nil {
		return fmt.Errorf("update the stream %s: %w", Stream, err)
	}
	return nil
}

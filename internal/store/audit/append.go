package audit

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/quorum"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	// batchBytes is about the most notes that share a write.
	batchBytes = 256 << 10
	// mostSkew is how far ahead the last entry may be and still date the next.
	// Beyond it a clock was wrong, and the trail follows the one that was put right.
	mostSkew = time.Minute
)

// Collect implements eventlog.Auditor.
func (t *Trail) Collect(ctx context.Context, through uint64) error {
	if t.collected.Load() >= through {
		return nil
	}
	// Mostly the accounting service has, in a process of its own, and no write is needed.
	if head, err := t.Head(ctx); err != nil || head.Log == t.Log.ID() && head.Through >= through {
		return err
	}
	err := t.Append(ctx, nil)
	switch {
	case t.collected.Load() >= through:
		return nil
	case err == nil:
		return fmt.Errorf("collect the audit trail: %w", quorum.ErrBehind)
	}
	return err
}

// Collected is a sequence of the log up to which the trail has every note.
func (t *Trail) Collected() uint64 { return t.collected.Load() }

// Append enters the notes that wait in the log, and then, in one write, the
// entries that more gives for the trail as it is. more may be nil, may set the
// head's Checkpoint, and runs again if another writer came between.
func (t *Trail) Append(ctx context.Context, more func(*Head) ([]events.AuditEntry, error)) error {
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
	case <-ctx.Done():
		return fmt.Errorf("write the audit trail: %w", ctx.Err())
	}
	for {
		switch err := t.appendOnce(ctx, more); {
		case err == nil:
			return nil
		case !errors.Is(err, eventlog.ErrConflict):
			return fmt.Errorf("write the audit trail: %w", err)
		}
	}
}

func (t *Trail) appendOnce(ctx context.Context, more func(*Head) ([]events.AuditEntry, error)) error {
	e, err := t.readEnd(ctx)
	if err != nil {
		return err
	}
	if e.Log != t.Log.ID() {
		var news []events.AuditEntry
		if e.Log != "" {
			news = []events.AuditEntry{{Type: events.AuditRestored, Time: e.Time, Message: "the installation was restored from a backup, and what came after that is missing here"}}
		}
		e.Log, e.Through = t.Log.ID(), 0
		if err := t.write(ctx, e, news); err != nil {
			return err
		}
	}
	if err := t.collect(ctx, e); err != nil || more == nil {
		return err
	}
	entries, err := more(&e.Head)
	if err != nil {
		return err
	}
	return t.write(ctx, e, entries)
}

// collect enters the notes up to the log's end, many in a write.
func (t *Trail) collect(ctx context.Context, e *end) error {
	e.Through = max(e.Through, t.collected.Load())
	t.collected.Store(e.Through)
	info, err := quorum.Info(ctx, t.JS, eventlog.Stream)
	if err != nil {
		return err
	}
	e.now = earlier(t.Now(), info.TimeStamp)
	var (
		batch []events.AuditEntry
		size  int
	)
	flush := func(through uint64) error {
		e.Through = max(e.Through, through)
		err := t.write(ctx, e, batch)
		if batch, size = nil, 0; err == nil {
			t.collected.Store(e.Through)
		}
		return err
	}
	err = t.notes.run(ctx, e.Through, info.State.LastSeq, func(m message) error {
		note := m.header.Get(eventlog.NoteHeader)
		if note == "" {
			return nil
		}
		for _, entry := range decodeNote(note, m.seq) {
			entry.Time = earlier(cmp.Or(entry.Time, m.stored), m.stored)
			batch = append(batch, entry)
		}
		if size += len(note); size < batchBytes {
			return nil
		}
		return flush(m.seq)
	})
	if err != nil {
		return err
	}
	return flush(info.State.LastSeq)
}

// decodeNote does not fail, since one damaged note would stop the trail for good.
func decodeNote(note string, seq uint64) (entries []events.AuditEntry) {
	data, err := base64.StdEncoding.DecodeString(note)
	if err != nil || json.Unmarshal(data, &entries) != nil {
		return []events.AuditEntry{{Type: events.AuditDamaged, Message: fmt.Sprintf("the note on event %d cannot be read", seq)}}
	}
	return entries
}

// write stores entries after e, in one message, and moves e on. Their times
// never go back, so that a reader can search by time.
func (t *Trail) write(ctx context.Context, e *end, entries []events.AuditEntry) (err error) {
	if len(entries) == 0 {
		return nil
	}
	msg := &nats.Msg{Subject: Subject, Header: nats.Header{previousHeader: {e.Hash}}}
	for _, entry := range entries {
		entry.Time = cmp.Or(entry.Time, e.now)
		if entry.Time.Before(e.Time) && e.Time.Before(e.now.Add(mostSkew)) {
			entry.Time = e.Time
		}
		entry.Number, entry.Tenant = e.Number+1, cmp.Or(entry.Tenant, api.Fleet)
		text, err := json.Marshal(entry)
		if err != nil {
			return err
		}
		open := text[:len(text)-len("}")]
		e.Number, e.Hash, e.Time = entry.Number, hashOf(e.Hash, open), entry.Time
		msg.Data = fmt.Appendf(msg.Data, "%s%s%s\"}\n", open, hashMember, e.Hash)
	}
	head, err := json.Marshal(e.Head)
	if err != nil {
		return err
	}
	msg.Header.Set(headHeader, string(head))
	e.seq, err = t.Log.Append(ctx, msg, e.seq)
	return err
}

// hashMember begins the last member of each stored entry.
const hashMember = `,"hash":"`

// hashOf takes an entry's JSON up to where its hash goes.
func hashOf(previous string, open []byte) string {
	sum := sha256.New()
	sum.Write([]byte(previous))
	sum.Write(open)
	sum.Write([]byte("}"))
	return hex.EncodeToString(sum.Sum(nil))
}

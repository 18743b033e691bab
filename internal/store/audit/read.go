package audit

import (
	"bytes"
	"context"
	"errors"
	"iter"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/store/quorum"
)

// ErrWentBack means that the stream ends before a place that was read.
var ErrWentBack = errors.New("the audit trail's stream was replaced")

// Batch is one message of the trail.
type Batch struct {
	Seq  uint64
	Head Head
	// previous is the hash of the entry before its first.
	previous string
	data     []byte
}

// Lines gives the batch's entries as they are stored.
func (b Batch) Lines() iter.Seq[[]byte] { return bytes.Lines(b.data) }

// Read visits the messages after a sequence, up to the present end, or until visit gives ErrEnough.
func (t *Trail) Read(ctx context.Context, after uint64, visit func(Batch) error) error {
	info, err := t.info(ctx)
	if err != nil {
		return err
	}
	if after > info.State.LastSeq {
		return ErrWentBack
	}
	return t.entries.run(ctx, after, info.State.LastSeq, func(m message) error {
		return visit(Batch{Seq: m.seq, Head: headOf(m.header), previous: m.header.Get(previousHeader), data: m.data})
	})
}

// Head gives the trail's present state.
func (t *Trail) Head(ctx context.Context) (Head, error) {
	e, err := t.readEnd(ctx)
	if err != nil {
		return Head{}, err
	}
	return e.Head, nil
}

// seek gives the last message whose head has not reached something, or zero values.
func (t *Trail) seek(ctx context.Context, reached func(Head) bool) (seq uint64, head Head, err error) {
	info, err := t.info(ctx)
	if err != nil {
		return 0, head, err
	}
	for low, high := max(info.State.FirstSeq, 1), info.State.LastSeq; low <= high; {
		middle := low + (high-low)/2
		switch m, err := t.entries.next(ctx, middle-1); {
		case err != nil:
			return 0, head, err
		case m == nil || reached(headOf(m.header)):
			high = middle - 1
		default:
			seq, head, low = m.seq, headOf(m.header), m.seq+1
		}
	}
	return seq, head, nil
}

// before gives the sequence to read after, to begin with the message that holds an entry.
func (t *Trail) before(ctx context.Context, number uint64) (uint64, error) {
	seq, _, err := t.seek(ctx, func(h Head) bool { return h.Number >= number })
	return seq, err
}

// Expire removes the entries before a checkpoint. It says so in the trail first,
// which is how a check tells this from a removal that it must report.
func (t *Trail) Expire(ctx context.Context, checkpoint uint64) error {
	err := t.Append(ctx, func(*Head) ([]events.AuditEntry, error) {
		return []events.AuditEntry{{Type: events.AuditExpired, Through: checkpoint - 1}}, nil
	})
	if err != nil {
		return err
	}
	through, err := t.before(ctx, checkpoint)
	// To NATS, a purge below 1 is one of the whole stream.
	if err != nil || through == 0 {
		return err
	}
	ctx, cancel := quorum.Bound(ctx)
	defer cancel()
	return t.Log.Around(Subject, func() error { return t.entries.stream.Purge(ctx, jetstream.WithPurgeSequence(through+1)) })
}

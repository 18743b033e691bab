package tenantstreams

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/metalbus/metalbus/internal/store/quorum"
)

// mostPerPurge keeps a message of marks small.
const mostPerPurge = 4096

// Trimmer keeps one tenant's outcomes within an age and a size. To refuse new
// ones would stop the tenant's deletions too, so the oldest make room. It keeps a
// mark of each for the rest of the retention period, or a late repeat of its
// request would take effect again. It is not for concurrent use.
type Trimmer struct {
	JS        jetstream.JetStream
	Tenant    string
	MostBytes int64
	Retention time.Duration
	// CheckLease stops a replica whose successor would not learn of its marks.
	CheckLease func() error
	// Tally is told of the marks that are added, and before a purge.
	Tally interface {
		Added(ctx context.Context, messages int) error
		Trim(ctx context.Context, below uint64) error
	}

	// marks are those in the stream, in its order.
	marks []marks
}

// Trimmed reports whether the outcome with that key was purged early. It knows
// only what Trim has read or done.
func (t *Trimmer) Trimmed(key string) bool {
	mark, now := markOf(key), time.Now()
	return slices.ContainsFunc(t.marks, func(m marks) bool { return now.Sub(m.newest) < t.Retention && m.has(mark) })
}

// Rate is how many requests a second the tenant can be allowed, if its marks
// have begun to fill the stream. They take up to a quarter of it unhindered, and
// at this rate another quarter lasts until those have expired.
func (t *Trimmer) Rate() (perSecond float64, limited bool) {
	quarter := t.MostBytes / 4
	return float64(quarter) / markBytes / t.Retention.Seconds(), t.markBytes(time.Now().Add(-t.Retention)) > quarter
}

func (t *Trimmer) markBytes(since time.Time) (sum int64) {
	for _, m := range t.marks {
		if m.newest.After(since) {
			sum += m.bytes()
		}
	}
	return sum
}

// Trim purges what has expired, and more until an eighth of the size is free.
func (t *Trimmer) Trim(ctx context.Context) error {
	for expired := time.Now().Add(-t.Retention); ; {
		held, err := t.load(ctx)
		if err != nil {
			return fmt.Errorf("measure the outcomes of tenant %s: %w", t.Tenant, err)
		}
		// The operator's requests are not slowed, so marks could leave outcomes no room.
		marked := t.markBytes(time.Time{})
		room := max(t.MostBytes-t.MostBytes/8-marked, t.MostBytes/4)
		excess := int64(held.Bytes) - marked - room
		old, err := t.oldest(ctx, held, excess, expired)
		if err == nil && old.through == 0 {
			return nil
		}
		if err == nil {
			err = t.purge(ctx, old, expired)
		}
		if err != nil {
			return fmt.Errorf("purge the oldest outcomes of tenant %s: %w", t.Tenant, err)
		}
	}
}

// load brings t.marks in line with the stream.
func (t *Trimmer) load(ctx context.Context) (held jetstream.StreamState, err error) {
	subject := MarksSubject(t.Tenant)
	info, err := quorum.Info(ctx, t.JS, OutcomeStream(t.Tenant), jetstream.WithSubjectFilter(subject))
	if err != nil {
		return held, err
	}
	t.marks = slices.DeleteFunc(t.marks, func(m marks) bool { return m.seq < info.State.FirstSeq })
	for uint64(len(t.marks)) < info.State.Subjects[subject] {
		var after uint64
		if len(t.marks) > 0 {
			after = t.marks[len(t.marks)-1].seq
		}
		msg, err := t.next(ctx, subject, after)
		if err != nil {
			return held, err
		}
		t.marks = append(t.marks, decodeMarks(msg))
	}
	return info.State, nil
}

func (t *Trimmer) next(ctx context.Context, subject string, after uint64) (*jetstream.RawStreamMsg, error) {
	ctx, cancel := quorum.Bound(ctx)
	defer cancel()
	return nextOn(ctx, t.JS.Conn(), OutcomeStream(t.Tenant), subject, after)
}

// front is the oldest messages of the stream, up to a sequence.
type front struct {
	through uint64
	// outcomes has the marks of the outcomes among them, and earlier the marks themselves.
	outcomes marks
	earlier  []marks
}

// oldest reads what has expired, and more until it has excess bytes of outcomes.
func (t *Trimmer) oldest(ctx context.Context, held jetstream.StreamState, excess int64, expired time.Time) (f front, _ error) {
	if held.Msgs == 0 || excess <= 0 && held.FirstTime.After(expired) {
		return f, nil
	}
	for f.through < held.LastSeq && len(f.outcomes.keys) < mostPerPurge {
		msg, err := t.next(ctx, ">", f.through)
		if err != nil || excess <= 0 && msg.Time.After(expired) {
			return f, err
		}
		f.through = msg.Sequence
		if key, isOutcome := strings.CutPrefix(msg.Subject, OutcomeSubject(t.Tenant, "")); isOutcome {
			f.outcomes.keys, f.outcomes.newest = append(f.outcomes.keys, markOf(key)), msg.Time
			excess -= int64(len(msg.Subject) + len(msg.Data))
		} else {
			f.earlier = append(f.earlier, decodeMarks(msg))
		}
	}
	return f, nil
}

// purge removes the front of the stream, once its marks are stored at the end.
func (t *Trimmer) purge(ctx context.Context, f front, expired time.Time) error {
	if err := t.CheckLease(); err != nil {
		return err
	}
	keep := slices.DeleteFunc(append(f.earlier, f.outcomes), func(m marks) bool { return !m.newest.After(expired) })
	for _, m := range keep {
		if err := t.store(ctx, m); err != nil {
			return err
		}
	}
	if err := errors.Join(t.Tally.Added(ctx, len(keep)), t.Tally.Trim(ctx, f.through+1)); err != nil {
		return err
	}
	ctx, cancel := quorum.Bound(ctx)
	defer cancel()
	stream, err := t.JS.Stream(ctx, OutcomeStream(t.Tenant))
	if err != nil {
		return err
	}
	return stream.Purge(ctx, jetstream.WithPurgeSequence(f.through+1))
}

func (t *Trimmer) store(ctx context.Context, m marks) error {
	ctx, cancel := quorum.Bound(ctx)
	defer cancel()
	_, err := t.JS.Publish(ctx, MarksSubject(t.Tenant), m.encode())
	return err
}

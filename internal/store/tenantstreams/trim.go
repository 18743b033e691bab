package tenantstreams

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/metalbus/metalbus/internal/store/quorum"
)

// mostPerPurge keeps a message of marks small.
const mostPerPurge = 4096

// Trimmer keeps one tenant's outcomes within a size. To refuse new ones would
// stop the tenant's deletions too, so it purges the oldest. It keeps a mark of
// each for the rest of the retention period, or a late repeat of its request
// would take effect again. It is not for concurrent use.
type Trimmer struct {
	JS        jetstream.JetStream
	Tenant    string
	MostBytes int64
	Retention time.Duration
	// CheckLease stops a replica whose successor would not learn of its marks.
	CheckLease func() error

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

// Trim purges until an eighth of the size is free.
func (t *Trimmer) Trim(ctx context.Context) error {
	for {
		held, err := t.load(ctx)
		if err != nil {
			return fmt.Errorf("measure the outcomes of tenant %s: %w", t.Tenant, err)
		}
		// The operator's requests are not slowed, so marks could leave outcomes no room.
		marked := t.markBytes(time.Time{})
		room := max(t.MostBytes-t.MostBytes/8-marked, t.MostBytes/4)
		excess := int64(held.Bytes) - marked - room
		if excess <= 0 {
			return nil
		}
		if err := t.purge(ctx, held, excess); err != nil {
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

// purge removes at least excess bytes of outcomes from the front of the stream. It
// first stores their marks at its end, with any earlier marks that lie among them.
func (t *Trimmer) purge(ctx context.Context, held jetstream.StreamState, excess int64) error {
	var (
		fresh   marks
		keep    []marks
		through = held.FirstSeq - 1
	)
	for excess > 0 && len(fresh.keys) < mostPerPurge && through < held.LastSeq {
		msg, err := t.next(ctx, ">", through)
		if err != nil {
			return err
		}
		through = msg.Sequence
		if key, isOutcome := strings.CutPrefix(msg.Subject, OutcomeSubject(t.Tenant, "")); isOutcome {
			fresh.keys, fresh.newest = append(fresh.keys, markOf(key)), msg.Time
			excess -= int64(len(msg.Subject) + len(msg.Data))
		} else {
			keep = append(keep, decodeMarks(msg))
		}
	}
	if err := t.CheckLease(); err != nil {
		return err
	}
	for _, m := range append(keep, fresh) {
		if time.Since(m.newest) < t.Retention {
			if err := t.store(ctx, m); err != nil {
				return err
			}
		}
	}
	ctx, cancel := quorum.Bound(ctx)
	defer cancel()
	stream, err := t.JS.Stream(ctx, OutcomeStream(t.Tenant))
	if err != nil {
		return err
	}
	return stream.Purge(ctx, jetstream.WithPurgeSequence(through+1))
}

func (t *Trimmer) store(ctx context.Context, m marks) error {
	ctx, cancel := quorum.Bound(ctx)
	defer cancel()
	_, err := t.JS.Publish(ctx, MarksSubject(t.Tenant), m.encode())
	return err
}

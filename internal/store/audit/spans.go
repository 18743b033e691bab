package audit

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/metalbus/metalbus/events"
)

// ErrNotBegun means that the trail has no checkpoint, so it may lack what was under way before it.
var ErrNotBegun = errors.New("the accounting service has not run yet")

type period struct {
	from, to time.Time
	// mentions saves work: entries without this text are passed over.
	mentions string
}

// coverage says how far spans can be trusted.
type coverage struct {
	// completeFrom is set if the trail begins after the period does.
	completeFrom time.Time
	damaged      bool
}

// spans visits the part of each holding that lies in a period. It reads from the
// last checkpoint before that, so its work does not grow with the trail's age.
func (t *Trail) spans(ctx context.Context, p period, visit func(begun *events.AuditEntry, from, to time.Time) error) (c coverage, err error) {
	after, earlier, err := t.seek(ctx, func(h Head) bool { return !h.Time.Before(p.from) })
	if err == nil {
		after, err = t.before(ctx, earlier.Checkpoint)
	}
	if err != nil {
		return c, err
	}
	var (
		open  = Holdings{}
		chain Chain
		// whole is true once a checkpoint has been read to its end.
		whole bool
	)
	clip := func(begun *events.AuditEntry, ended time.Time) error {
		from, to := latest(p.from, cmp.Or(begun.Since, begun.Time)), earliest(p.to, ended)
		if begun.Meter != nil {
			to = earliest(to, begun.Meter.ExpiresAt)
		}
		if !from.Before(to) {
			return nil
		}
		return visit(begun, from, to)
	}
	err = t.Read(ctx, after, func(b Batch) error {
		for line := range b.Lines() {
			if after == 0 && c.completeFrom.IsZero() {
				c.completeFrom = cmp.Or(Decode(line), &events.AuditEntry{}).Time
			}
			if whole && TypeOf(line) == events.AuditCheckpoint || !bytes.Contains(line, []byte(p.mentions)) {
				continue
			}
			e := HoldingEntry(line)
			if e == nil || e.Type == events.AuditUsageRelabelled && !e.Time.Before(p.to) {
				continue
			}
			begun := open.Apply(e)
			if begun == nil && e.Type == events.AuditUsageStopped && b.Head.Checkpoint == 0 {
				begun = e // it began before the trail, and ended before the first checkpoint
			}
			if begun != nil {
				if err := clip(begun, e.Time); err != nil {
					return err
				}
			}
		}
		chain.Follow(b)
		if whole = whole || b.Head.Checkpoint >= max(chain.First, 1); whole && t.passed(b.Head, p.to) {
			return ErrEnough
		}
		return nil
	})
	if err != nil {
		return c, err
	}
	for _, begun := range open {
		if err := clip(begun, p.to); err != nil {
			return c, err
		}
	}
	if !c.completeFrom.After(p.from) {
		c.completeFrom = time.Time{}
	}
	if c.damaged = len(chain.Problems) > 0; !whole {
		return c, ErrNotBegun
	}
	return c, nil
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// earliest takes a zero b for no bound.
func earliest(a, b time.Time) time.Time {
	if b.Before(a) && !b.IsZero() {
		return b
	}
	return a
}

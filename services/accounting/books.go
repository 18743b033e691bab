package accounting

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/audit"
)

const (
	// The trail expires from checkpoint to checkpoint, so it has at least this many.
	leastCheckpoints = 50
	// A busy trail has more, as long as they take about a tenth of it.
	leastEntries, entriesPerHolding = 10_000, 10
	// partBytes is about the most that the service writes at once.
	partBytes = 128 << 10
)

// Books are what the trail adds up to. They are not for concurrent use.
type Books struct {
	trail     *audit.Trail
	retention time.Duration
	// resized is told the name of each tenant whose part grows or shrinks.
	resized func(tenant string)

	chain    audit.Chain
	problems []string
	head     audit.Head
	// holdings are followed from the entry start, which began the last checkpoint.
	holdings audit.Holdings
	start    uint64
	// stretches lie between checkpoints, oldest first.
	stretches []stretch
	// damages has the time at which each problem was put on record.
	damages map[string]time.Time
}

type stretch struct {
	// checkpoint begins it, and was whole at the time.
	checkpoint uint64
	time       time.Time
	bytes      map[tenantID]int64
}

type tenantID struct{ name, uid string }

// OpenBooks gives books that have read nothing yet.
func OpenBooks(ctx context.Context, trail *audit.Trail, retention time.Duration, resized func(tenant string)) (*Books, error) {
	head, err := trail.Head(ctx)
	if err != nil {
		return nil, err
	}
	return &Books{
		trail: trail, retention: retention, resized: resized, holdings: audit.Holdings{}, start: head.Checkpoint,
		stretches: []stretch{{bytes: map[tenantID]int64{}}}, damages: map[string]time.Time{},
	}, nil
}

// Follow reads and checks what is new in the trail, which at first is all of it.
func (b *Books) Follow(ctx context.Context) error {
	found, err := b.trail.Check(ctx, &b.chain, func(batch audit.Batch) error {
		b.take(batch)
		return nil
	})
	if err == nil {
		b.problems = found.Problems
	}
	return err
}

func (b *Books) take(batch audit.Batch) {
	if b.head = batch.Head; b.head.Checkpoint > b.last().checkpoint && b.head.Checkpoint >= b.chain.First {
		b.stretches = append(b.stretches, stretch{checkpoint: b.head.Checkpoint, time: b.head.Time, bytes: map[tenantID]int64{}})
	}
	for line := range batch.Lines() {
		if name, uid := audit.TenantOf(line); uid != "" {
			b.last().bytes[tenantID{name, uid}] += int64(len(line))
			b.resized(name)
		}
		if audit.TypeOf(line) == events.AuditDamaged {
			if e := audit.Decode(line); e != nil {
				b.damages[e.Message] = e.Time
			}
		}
		if b.head.Number >= b.start {
			if e := audit.HoldingEntry(line); e != nil {
				b.holdings.Apply(e)
			}
		}
	}
}

func (b *Books) last() stretch { return b.stretches[len(b.stretches)-1] }

func (b *Books) bytesOf(tenant tenantID) (sum int64) {
	for _, s := range b.stretches {
		sum += s.bytes[tenant]
	}
	return sum
}

// amend appends what decide gives, for books that have read all before it.
func (b *Books) amend(ctx context.Context, decide func(*audit.Head) ([]events.AuditEntry, error)) error {
	err := b.trail.Append(ctx, func(head *audit.Head) ([]events.AuditEntry, error) {
		if err := b.Follow(ctx); err != nil {
			return nil, err
		}
		return decide(head)
	})
	if err != nil {
		return err
	}
	return b.Follow(ctx)
}

// CheckpointIfDue repeats in the trail the entries that began what is still under
// way. Each part is true where it stands, so other entries may come between them.
func (b *Books) CheckpointIfDue(ctx context.Context) error {
	last := b.last()
	if b.trail.Now().Sub(last.time) < max(b.retention/leastCheckpoints, time.Second) &&
		b.head.Number-last.checkpoint < uint64(max(leastEntries, entriesPerHolding*len(b.holdings))) {
		return nil
	}
	var (
		first      uint64
		left, rest []resource.Key
	)
	for begun := false; !begun || len(left) > 0; begun, left = true, rest {
		err := b.amend(ctx, func(head *audit.Head) ([]events.AuditEntry, error) {
			if !begun {
				first, left = head.Number+1, slices.Collect(maps.Keys(b.holdings))
			}
			part, size := events.AuditEntry{Type: events.AuditCheckpoint}, 0
			for rest = left; len(rest) > 0 && size < partBytes; rest = rest[1:] {
				if open := b.holdings[rest[0]]; open != nil {
					text, err := json.Marshal(open)
					if err != nil {
						return nil, err
					}
					part.Carried, size = append(part.Carried, text), size+len(text)
				}
			}
			if len(rest) == 0 {
				head.Checkpoint = first
			}
			return []events.AuditEntry{part}, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// expire removes all before the last checkpoint that is older than the retention.
// So the trail always begins with what was under way, however long ago that began.
func (b *Books) expire(ctx context.Context, checkLease func() error) error {
	keep, cutoff := 0, b.trail.Now().Add(-b.retention)
	for keep+1 < len(b.stretches) && b.stretches[keep+1].time.Before(cutoff) {
		keep++
	}
	checkpoint := b.stretches[keep].checkpoint
	if checkpoint <= b.chain.First {
		return nil
	}
	if err := checkLease(); err != nil {
		return err
	}
	if err := b.trail.Expire(ctx, checkpoint); err != nil {
		return err
	}
	for _, s := range b.stretches[:keep] {
		for tenant := range s.bytes {
			b.resized(tenant.name)
		}
	}
	b.stretches, b.chain.First = b.stretches[keep:], checkpoint
	return b.Follow(ctx)
}

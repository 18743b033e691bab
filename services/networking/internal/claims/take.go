package claims

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
)

var (
	// ErrClosed means that the resource is being deleted, or is gone.
	ErrClosed = errors.New("it is being deleted")
	// ErrFull means that no item is free. The reader is woken when one is.
	ErrFull = errors.New("nothing is free")
)

// TakenError means that another has the item. The reader is woken when it is free.
type TakenError struct{ By Party }

func (e *TakenError) Error() string { return "it is held by " + e.By.Key().String() }

// Range is the items to choose from.
type Range struct {
	Size int
	Item func(i int) string
	// Skip names items that are free and still not to be given out, such as one
	// that was claimed when the range was wider. It must not use the book.
	Skip func(item string) bool
}

// cursor spares TakeAny a search of a range that is nearly full. It goes through
// the range once, and from then on has the items that were freed, oldest first.
type cursor struct {
	next, size int
	freed      []string
}

// Take stores c, unless it is there already, and with it the holder's uses.
func (b *Book) Take(ctx context.Context, r *eventlog.Reader, c Claim, uses ...Party) error {
	b.mu.Lock()
	other, taken := b.items[c.Of.UID][c.Item]
	switch {
	case b.stored(c):
		b.mu.Unlock()
		return nil
	case taken:
		r.Await(itemTopic{c.Of.UID, c.Item})
		b.mu.Unlock()
		return &TakenError{By: other.Holder}
	}
	put(b.items, c.Of.UID, c.Item, c)
	b.mu.Unlock()
	return b.store(ctx, &record{c, uses})
}

// TakeAny is Take with a free item of from.
func (b *Book) TakeAny(ctx context.Context, r *eventlog.Reader, c Claim, from Range, uses ...Party) error {
	if c.Item = b.pick(r, c, from); c.Item == "" {
		return ErrFull
	}
	return b.store(ctx, &record{c, uses})
}

func (b *Book) pick(r *eventlog.Reader, c Claim, from Range) string {
	b.mu.Lock()
	defer b.mu.Unlock()
	taken, at := b.items[c.Of.UID], cmp.Or(b.cursors[c.Of.UID], &cursor{size: from.Size})
	for passed := 0; passed < from.Size && len(taken) < from.Size; {
		if at.next >= from.Size && len(at.freed) > 0 {
			c.Item, at.freed = at.freed[0], at.freed[1:]
		} else {
			c.Item, at.next, passed = from.Item(at.next%from.Size), at.next+1, passed+1
		}
		if _, used := taken[c.Item]; !used && !from.Skip(c.Item) {
			put(b.items, c.Of.UID, c.Item, c)
			b.cursors[c.Of.UID] = at
			return c.Item
		}
	}
	r.Await(freedTopic(c.Of.UID))
	return ""
}

// store writes a record. Whoever removes a resource sees its deletion first and
// counts its claims afterwards; this counts first and looks for a deletion
// afterwards. So one of the two always notices the other.
func (b *Book) store(ctx context.Context, next *record) error {
	all := next.claims()
	defer b.countWhileWritten(all)()
	if slices.ContainsFunc(all, func(c Claim) bool { return c.Of.Kind != "" && closed(b.log.Peek(c.Of.Key()), c.Of) }) {
		return ErrClosed
	}
	err := b.update(ctx, next.key(), func(stored *record) (*record, error) {
		if stored != nil && stored.Claim != next.Claim {
			return nil, eventlog.ErrConflict
		}
		return next, nil
	})
	if err != nil || next.Of.Kind == "" {
		return err
	}
	for _, c := range all {
		// The view may not have had the deletion yet.
		entry, err := b.log.Read(ctx, c.Of.Key())
		if err != nil {
			return err
		}
		if closed(entry, c.Of) {
			return cmp.Or(b.Release(ctx, next.Claim), ErrClosed)
		}
	}
	return nil
}

// countWhileWritten lists the claims. done unlists those that were not stored.
func (b *Book) countWhileWritten(all []Claim) (done func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, c := range all {
		put(b.items, c.Of.UID, c.Item, c)
	}
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		for _, c := range all {
			if !b.stored(c) && b.items[c.Of.UID][c.Item] == c {
				b.free(c)
			}
		}
	}
}

func closed(e *eventlog.Entry, of Party) bool {
	uid, _, _ := strings.Cut(of.UID, "+")
	return !e.Exists() || e.Object.Head().Metadata.UID != uid || resource.Deleting(e.Object)
}

// update returns once the book shows the write, or Settle knows that it failed.
func (b *Book) update(ctx context.Context, key string, change func(*record) (*record, error)) error {
	err := b.records.Update(ctx, key, change)
	if err != nil {
		b.failed.Add(1)
	}
	return err
}

// Settle returns once the book shows the outcome of each write that failed. A
// holder that retries then finds the claim that it made, and takes no second one.
func (b *Book) Settle(ctx context.Context) error {
	failed := b.failed.Load()
	if failed == b.settled.Load() {
		return nil
	}
	if err := b.log.Sync(ctx); err != nil {
		return err
	}
	b.settled.Store(failed)
	return nil
}

// Release removes each claim that its holder still has, with the uses that it carries.
func (b *Book) Release(ctx context.Context, claims ...Claim) error {
	for _, c := range claims {
		b.mu.Lock()
		sources := slices.Clone(b.sources[c.key()])
		b.mu.Unlock()
		if len(sources) == 0 {
			sources = []string{c.key()} // the book may not show it yet
		}
		for _, source := range sources {
			if source != c.key() && slices.ContainsFunc(claims, func(other Claim) bool { return other.key() == source }) {
				continue
			}
			err := b.update(ctx, source, func(stored *record) (*record, error) {
				if stored == nil || stored.Holder.UID != c.Holder.UID {
					return stored, nil
				}
				if source == c.key() {
					return nil, nil
				}
				stored.Uses = slices.DeleteFunc(stored.Uses, func(used Party) bool { return used == c.Of })
				return stored, nil
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// ReleaseAlone removes a claim, once the uses that it carries have records of their own.
func (b *Book) ReleaseAlone(ctx context.Context, c Claim) error {
	if carrier := b.records.Get(c.key()); carrier != nil && carrier.Claim == c {
		for _, use := range carrier.claims()[1:] {
			if err := b.update(ctx, use.key(), func(*record) (*record, error) { return &record{Claim: use}, nil }); err != nil {
				return err
			}
		}
	}
	return b.Release(ctx, c)
}

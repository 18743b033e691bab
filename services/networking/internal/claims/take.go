package claims

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
)

var (
	// ErrClosed means that the resource is being deleted, or is gone.
	ErrClosed = errors.New("it is being deleted")
	// ErrFull means that no item is free. The holder is woken when one is.
	ErrFull = errors.New("nothing is free")
)

// TakenError means that another has the item. The holder is woken when it is free.
type TakenError struct{ By Party }

func (e *TakenError) Error() string { return "it is held by " + e.By.Key().String() }

// Range is the items to choose from.
type Range struct {
	Size int
	Item func(i int) string
	// Skip names items that are free and still not to be given out. It must not
	// use the book.
	Skip func(item string) bool
}

// Take stores c, unless it is there already.
func (b *Book) Take(ctx context.Context, c Claim) error {
	b.mu.Lock()
	_, stored := b.held[c.Holder.UID][c.key()]
	other, taken := b.items[c.Of.UID][c.Item]
	switch {
	case stored && other == c:
		b.mu.Unlock()
		return nil
	case taken:
		b.board.Await(c.Holder.Key(), ItemTopic(c.Of.UID, c.Item))
		b.mu.Unlock()
		return &TakenError{By: other.Holder}
	}
	put(b.items, c.Of.UID, c.Item, c)
	b.mu.Unlock()
	return b.store(ctx, c)
}

// TakeAny stores c with a free item of r, and returns it. It goes on from the
// last item that it gave, so a run of calls passes over each item once.
func (b *Book) TakeAny(ctx context.Context, c Claim, r Range) (Claim, error) {
	c, found := b.pick(c, r)
	if !found {
		return c, ErrFull
	}
	return c, b.store(ctx, c)
}

func (b *Book) pick(c Claim, r Range) (Claim, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	taken, start := b.items[c.Of.UID], b.cursors[c.Of.UID]
	for n := 0; n < r.Size && len(taken) < r.Size; n++ {
		i := (start + n) % r.Size
		c.Item = r.Item(i)
		if _, used := taken[c.Item]; !used && (r.Skip == nil || !r.Skip(c.Item)) {
			put(b.items, c.Of.UID, c.Item, c)
			b.cursors[c.Of.UID] = i + 1
			return c, true
		}
	}
	b.board.Await(c.Holder.Key(), freedTopic(c.Of.UID))
	return c, false
}

// store writes a claim that is already counted in items. Whoever removes c.Of
// sees its deletion first and counts afterwards; this counts first and looks
// for a deletion afterwards. So one of the two always notices the other.
func (b *Book) store(ctx context.Context, c Claim) error {
	defer b.unlist(c)
	if c.Of.Kind != "" && closed(b.log.Peek(c.Of.Key()), c.Of) {
		return ErrClosed
	}
	err := b.records.Update(ctx, c.key(), func(stored *Claim) (*Claim, error) {
		if stored != nil && *stored != c {
			return nil, eventlog.ErrConflict
		}
		return &c, nil
	})
	if err == nil {
		err = b.awaitShown(ctx, c, true)
	}
	if err != nil {
		b.failed.Add(1)
		return err
	}
	if c.Of.Kind == "" {
		return nil
	}
	// The view may not have had the deletion yet.
	entry, err := b.log.Read(ctx, c.Of.Key())
	if err != nil || !closed(entry, c.Of) {
		return err
	}
	if err := b.Release(ctx, c); err != nil {
		return err
	}
	return ErrClosed
}

// awaitShown lets a writer read its own write: the view can have a record a
// moment before it has told the book.
func (b *Book) awaitShown(ctx context.Context, c Claim, want bool) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		b.mu.Lock()
		_, stored := b.held[c.Holder.UID][c.key()]
		moved := b.moved
		b.mu.Unlock()
		if stored == want {
			return nil
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return fmt.Errorf("wait for the claim %s: %w", c.key(), ctx.Err())
		}
	}
}

func (b *Book) unlist(c Claim) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, stored := b.held[c.Holder.UID][c.key()]; !stored && b.items[c.Of.UID][c.Item] == c {
		b.free(c)
	}
}

func closed(e *eventlog.Entry, of Party) bool {
	return !e.Exists() || e.Object.Head().Metadata.UID != of.UID || resource.Deleting(e.Object)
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

// Release removes each claim that its holder still has.
func (b *Book) Release(ctx context.Context, claims ...Claim) error {
	for _, c := range claims {
		err := b.records.Update(ctx, c.key(), func(stored *Claim) (*Claim, error) {
			if stored != nil && stored.Holder.UID == c.Holder.UID {
				return nil, nil
			}
			return stored, nil
		})
		if err == nil {
			err = b.awaitShown(ctx, c, false)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

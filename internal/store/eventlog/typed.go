package eventlog

import (
	"context"
	"errors"
	"fmt"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// The functions here hide tombstones. What they return is shared with the
// view, and must not be changed.

func live[T api.Object](e *Entry) (o T, ok bool) {
	if e.Exists() {
		o, ok = e.Object.(T)
	}
	return o, ok
}

func kindOf[T api.Object]() api.Kind {
	var none T
	return api.KindOf(none)
}

// Get returns a resource from the view.
func Get[T api.Object](l *Log, tenant, name string) (T, bool) {
	return live[T](l.Peek(resource.KeyFor[T](tenant, name)))
}

// Fetch returns a resource from the stream's leader, or ErrNotFound.
func Fetch[T api.Object](ctx context.Context, l *Log, tenant, name string) (o T, err error) {
	entry, err := l.Read(ctx, resource.KeyFor[T](tenant, name))
	if err != nil {
		return o, err
	}
	o, ok := live[T](entry)
	if !ok {
		return o, fmt.Errorf("%s: %w", entry.Key, ErrNotFound)
	}
	return o, nil
}

// List returns every tenant's resources of one kind from the view, in no order.
func List[T api.Object](l *Log) []T {
	var all []T
	for _, e := range l.Entries(kindOf[T]()) {
		if o, ok := live[T](e); ok {
			all = append(all, o)
		}
	}
	return all
}

// Watch calls changed for each resource that exists, and then for each change
// until ctx ends. old is nil for a new resource, and now for a deleted one.
// Events in quick succession may arrive as one change. changed may read the
// view and wake loops; it must not block or write.
func Watch[T api.Object](ctx context.Context, l *Log, changed func(old, now T)) {
	l.WatchEntries(ctx, kindOf[T](), func(before, after *Entry) {
		var none T
		old, was := live[T](before)
		now, is := live[T](after)
		if was && is && old.Head().Metadata.UID != now.Head().Metadata.UID {
			changed(old, none)
			old = none
		}
		if was || is {
			changed(old, now)
		}
	})
}

// WatchEntries is Watch for any kind, with tombstones and empty entries.
func (s *store) WatchEntries(ctx context.Context, kind api.Kind, changed func(old, now *Entry)) {
	s.view.watch(ctx, &watcher{kind: kind.Token(), onEntry: changed})
}

// Update applies change to a copy of the resource and saves it as the event
// that change names. change runs again whenever it saw a stale resource, also
// if it changed nothing or gave an error, so it must check the uid where that
// matters and do no I/O. Update returns the resource as it now is.
func Update[T api.Object](ctx context.Context, l *Log, tenant, name string, change func(T) (events.What, error)) (T, error) {
	key := resource.KeyFor[T](tenant, name)
	entry, err := l.Commit(ctx, key, func(prev *Entry) (api.Object, events.What, error) {
		if !prev.Exists() {
			return nil, "", fmt.Errorf("%s: %w", key, ErrNotFound)
		}
		o := prev.Copy()
		what, err := change(o.(T))
		return o, what, err
	})
	if err != nil {
		var none T
		return none, err
	}
	return entry.Object.(T), nil
}

// Commit is Update for any kind and any state of the subject. decide returns
// the next state, or nil to write nothing.
func (l *Log) Commit(ctx context.Context, key resource.Key, decide func(prev *Entry) (api.Object, events.What, error)) (*Entry, error) {
	prev, confirmed := l.Peek(key), false
	for {
		next, what, verdict := decide(prev)
		conflict := false
		if verdict == nil && next != nil {
			saved, err := l.Save(ctx, prev, next, what)
			if conflict = errors.Is(err, ErrConflict); !conflict && (err != nil || saved != prev) {
				return saved, err
			}
		}
		if confirmed && !conflict {
			return prev, verdict
		}
		if now := l.Newer(prev); now != nil && !confirmed {
			prev = now
			continue
		}
		current, err := l.Read(ctx, key)
		if err != nil {
			return nil, err
		}
		if current.Seq == prev.Seq && !conflict {
			return prev, verdict
		}
		prev, confirmed = current, true
	}
}

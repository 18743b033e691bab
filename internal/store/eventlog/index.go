package eventlog

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// Index finds the view's resources by some property, without a scan.
type Index[T api.Object] struct {
	mu     sync.RWMutex
	groups map[string]map[resource.Key]T
}

// NewIndex files each resource under the terms that it gives, until ctx ends.
// Where T is api.Object, that is those of every kind. Make it before the watchers
// and loops that read it.
func NewIndex[T api.Object](ctx context.Context, l *Log, terms func(T) []string) *Index[T] {
	index := &Index[T]{groups: map[string]map[resource.Key]T{}}
	file := func(before, after *Entry) {
		index.mu.Lock()
		defer index.mu.Unlock()
		if old, ok := live[T](before); ok {
			for _, term := range terms(old) {
				defer l.Fire(indexTerm{index, term})
				if delete(index.groups[term], before.Key); len(index.groups[term]) == 0 {
					delete(index.groups, term)
				}
			}
		}
		if now, ok := live[T](after); ok {
			for _, term := range terms(now) {
				defer l.Fire(indexTerm{index, term})
				setIn(index.groups, term, after.Key, now, after.Seq)
			}
		}
	}
	for _, kind := range api.Kinds() {
		if _, isT := kind.New().(T); isT {
			l.WatchEntries(ctx, kind, file)
		}
	}
	return index
}

// Get returns the resources under term, in no order.
func (i *Index[T]) Get(term string) []T {
	i.mu.RLock()
	defer i.mu.RUnlock()
	return slices.Collect(maps.Values(i.groups[term]))
}

// Follow is Get through a reader, which any change of a resource under term wakes.
func (i *Index[T]) Follow(r *Reader, term string) []T {
	r.Await(indexTerm{i, term})
	return i.Get(term)
}

type indexTerm struct {
	index any
	term  string
}

// Count returns how many resources are under term.
func (i *Index[T]) Count(term string) int {
	i.mu.RLock()
	defer i.mu.RUnlock()
	return len(i.groups[term])
}

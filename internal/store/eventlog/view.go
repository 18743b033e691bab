package eventlog

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/control/resource"
)

// view is the last message of every subject. It takes messages from the
// follower, from this process's writes and from leader reads, and keeps the
// higher sequence.
type view struct {
	store *store

	// changes is held while a change is made and watchers are told, so that
	// each sees changes in order. Watchers may still read, under mu.
	changes  sync.Mutex
	watchers []*watcher // told in this order, so an index is ahead of what reads it

	mu        sync.RWMutex
	resources map[string]map[resource.Key]*Entry // by kind
	records   map[string]map[string]message      // by family, then key

	position atomic.Uint64
	follower
	readers
	question endQuestion
}

// A watcher follows the resources of one kind, one family of records, or every
// message that the follower brings, also those that a later one has overtaken.
type watcher struct {
	kind      string
	onEntry   func(old, now *Entry)
	family    string
	onRecord  func(key string, old, now message)
	onMessage func(message)
}

func newView(s *store) *view {
	return &view{
		store:     s,
		resources: map[string]map[resource.Key]*Entry{},
		records:   map[string]map[string]message{},
		readers:   readers{awaiting: map[any]map[*Reader]struct{}{}},
		question:  endQuestion{turn: make(chan struct{}, 1)},
		follower:  follower{moved: make(chan struct{})},
	}
}

func (v *view) entry(key resource.Key) *Entry {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if e := v.resources[key.Kind][key]; e != nil {
		return e
	}
	return &Entry{Key: key}
}

func (v *view) entries(kind string) []*Entry {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return slices.Collect(maps.Values(v.resources[kind]))
}

func (v *view) record(family, key string) message {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.records[family][key]
}

func (v *view) family(family string) map[string]message {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return maps.Clone(v.records[family])
}

// seq is the sequence that the view has for a subject, or 0.
func (v *view) seq(subject string) uint64 {
	if rest, ok := strings.CutPrefix(subject, recordPrefix); ok {
		family, key, _ := strings.Cut(rest, ".")
		return v.record(family, key).seq
	}
	tenant, rest, _ := strings.Cut(strings.TrimPrefix(subject, eventPrefix), ".")
	kind, name, _ := strings.Cut(rest, ".")
	return v.entry(resource.Key{Tenant: tenant, Kind: kind, Name: name}).Seq
}

// told returns once the watchers know of all that the view already shows.
func (v *view) told() {
	v.changes.Lock()
	defer v.changes.Unlock()
}

// put returns once the watchers know of msg, whoever brought it first.
func (v *view) put(msg message) {
	defer v.brought(msg)
	if msg.seq <= v.seq(msg.subject) {
		return
	}
	if strings.HasPrefix(msg.subject, recordPrefix) {
		v.setRecord(msg, func(old message) bool { return old.seq < msg.seq })
		return
	}
	entry, err := decodeEntry(msg)
	if err != nil {
		v.store.opts.Logger.Error("an event cannot be read", zap.Error(err))
	}
	if entry != nil {
		v.putEntry(entry)
	}
}

func (v *view) brought(msg message) {
	v.changes.Lock()
	defer v.changes.Unlock()
	for _, w := range v.watchers {
		if w.onMessage != nil {
			w.onMessage(msg)
		}
	}
}

func (v *view) putEntry(e *Entry) { v.setEntry(e, func(old *Entry) bool { return old.Seq < e.Seq }) }

// forget drops an entry that was purged, unless a newer one has come.
func (v *view) forget(key resource.Key, seq uint64) {
	v.setEntry(&Entry{Key: key}, func(old *Entry) bool { return old.Seq == seq })
}

func (v *view) setEntry(e *Entry, replaces func(old *Entry) bool) {
	v.changes.Lock()
	defer v.changes.Unlock()
	old := v.entry(e.Key)
	if !replaces(old) {
		return
	}
	kept := e.slim()
	v.mu.Lock()
	setIn(v.resources, e.Key.Kind, e.Key, kept, e.Seq)
	v.mu.Unlock()
	for _, w := range v.watchers {
		if w.kind == e.Key.Kind {
			w.onEntry(old, e)
		}
	}
	v.fire(e.Key)
}

func (v *view) setRecord(msg message, replaces func(old message) bool) {
	family, key, _ := strings.Cut(strings.TrimPrefix(msg.subject, recordPrefix), ".")
	v.changes.Lock()
	defer v.changes.Unlock()
	old := v.record(family, key)
	if !replaces(old) {
		return
	}
	v.mu.Lock()
	setIn(v.records, family, key, msg, msg.seq)
	v.mu.Unlock()
	for _, w := range v.watchers {
		if w.family == family {
			w.onRecord(key, old, msg)
		}
	}
	v.fire(msg.subject)
}

// setIn sets groups[group][key], or removes it if seq is 0.
func setIn[K comparable, V any](groups map[string]map[K]V, group string, key K, value V, seq uint64) {
	if seq == 0 {
		delete(groups[group], key)
		return
	}
	if groups[group] == nil {
		groups[group] = map[K]V{}
	}
	groups[group][key] = value
}

// watch tells w of all that is there, and then of each change until ctx ends.
func (v *view) watch(ctx context.Context, w *watcher) {
	v.changes.Lock()
	defer v.changes.Unlock()
	for _, e := range v.entries(w.kind) {
		w.onEntry(&Entry{Key: e.Key}, e)
	}
	for key, msg := range v.family(w.family) {
		w.onRecord(key, message{}, msg)
	}
	v.watchers = append(v.watchers, w)
	context.AfterFunc(ctx, func() {
		v.changes.Lock()
		defer v.changes.Unlock()
		v.watchers = slices.DeleteFunc(v.watchers, func(other *watcher) bool { return other == w })
	})
}

package eventlog

import (
	"sync"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// Reader reads the view for one resource's steps. What it has read wakes them
// once when it changes, and they then read it again.
type Reader struct {
	view   *view
	wake   func()
	topics map[any]struct{} // guarded by readers.lock
}

// readers has who awaits each topic.
type readers struct {
	lock     sync.Mutex
	awaiting map[any]map[*Reader]struct{}
}

// NewReader returns a reader that calls wake, which must not block.
func (s *store) NewReader(wake func()) *Reader {
	return &Reader{view: s.view, wake: wake, topics: map[any]struct{}{}}
}

// Follow is Get through a reader.
func Follow[T api.Object](r *Reader, tenant, name string) (T, bool) {
	return live[T](r.Peek(resource.KeyFor[T](tenant, name)))
}

// Peek is the log's Peek through a reader.
func (r *Reader) Peek(key resource.Key) *Entry {
	r.Await(key)
	return r.view.entry(key)
}

// Await is for what is not in the view: it wakes the reader when topic, which
// is any comparable value, next fires. Call it before reading what topic stands for.
func (r *Reader) Await(topic any) {
	r.view.lock.Lock()
	defer r.view.lock.Unlock()
	r.topics[topic] = struct{}{}
	if r.view.awaiting[topic] == nil {
		r.view.awaiting[topic] = map[*Reader]struct{}{}
	}
	r.view.awaiting[topic][r] = struct{}{}
}

// Forget drops all that the reader awaits.
func (r *Reader) Forget() {
	r.view.lock.Lock()
	defer r.view.lock.Unlock()
	for topic := range r.topics {
		if delete(r.view.awaiting[topic], r); len(r.view.awaiting[topic]) == 0 {
			delete(r.view.awaiting, topic)
		}
	}
	clear(r.topics)
}

// Fire wakes the readers that await topic, whichever service's they are.
func (s *store) Fire(topic any) { s.view.fire(topic) }

func (rs *readers) fire(topic any) {
	rs.lock.Lock()
	defer rs.lock.Unlock()
	for r := range rs.awaiting[topic] {
		delete(r.topics, topic)
		r.wake()
	}
	delete(rs.awaiting, topic)
}

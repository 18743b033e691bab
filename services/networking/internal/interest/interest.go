// Package interest wakes a resource when something that its last pass read has changed.
package interest

import (
	"sync"

	"github.com/metalbus/metalbus/internal/control/resource"
)

// Board holds who waits for which topic.
type Board struct {
	wake func(resource.Key)

	mu      sync.Mutex
	waiters map[string]map[resource.Key]struct{}
	topics  map[resource.Key]map[string]struct{}
}

// New returns a board that wakes with wake, which must not block.
func New(wake func(resource.Key)) *Board {
	return &Board{wake: wake, waiters: map[string]map[resource.Key]struct{}{}, topics: map[resource.Key]map[string]struct{}{}}
}

// Await wakes who once, when topic next fires. Call it before reading what the
// topic stands for.
func (b *Board) Await(who resource.Key, topic string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	add(b.waiters, topic, who)
	add(b.topics, who, topic)
}

// Fire wakes those who await topic.
func (b *Board) Fire(topic string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for who := range b.waiters[topic] {
		remove(b.topics, who, topic)
		b.wake(who)
	}
	delete(b.waiters, topic)
}

// Forget drops the interests of a resource that is gone.
func (b *Board) Forget(who resource.Key) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for topic := range b.topics[who] {
		remove(b.waiters, topic, who)
	}
	delete(b.topics, who)
}

func add[K, V comparable](sets map[K]map[V]struct{}, key K, value V) {
	if sets[key] == nil {
		sets[key] = map[V]struct{}{}
	}
	sets[key][value] = struct{}{}
}

func remove[K, V comparable](sets map[K]map[V]struct{}, key K, value V) {
	if delete(sets[key], value); len(sets[key]) == 0 {
		delete(sets, key)
	}
}

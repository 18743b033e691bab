package networking

import (
	"slices"
	"sync"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// line holds the ExternalIPs that have no address, oldest first.
type line struct {
	mu     sync.Mutex
	byPool map[string][]*api.ExternalIP // by spec.pool
}

func inLine(e *api.ExternalIP) bool {
	return e != nil && e.Status.Address == "" && !resource.Deleting(e)
}

// update reports whether one has left the line.
func (l *line) update(old, now *api.ExternalIP) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch was, is := inLine(old), inLine(now); {
	case is && !was:
		l.byPool[now.Spec.Pool] = slices.Insert(l.byPool[now.Spec.Pool], l.rank(now.Spec.Pool, now), now)
	case was && !is:
		pool, i := old.Spec.Pool, l.rank(old.Spec.Pool, old)
		if l.byPool[pool] = slices.Delete(l.byPool[pool], i, i+1); len(l.byPool[pool]) == 0 {
			delete(l.byPool, pool)
		}
		return true
	}
	return false
}

func (l *line) rank(pool string, e *api.ExternalIP) int {
	i, _ := slices.BinarySearchFunc(l.byPool[pool], e, resource.ByAge)
	return i
}

// ahead counts the older ones that could be served from pool.
func (l *line) ahead(e *api.ExternalIP, pool string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.rank(pool, e) + l.rank("", e)
}

// wakeLine wakes only the oldest for each pool. Once served, it leaves the
// line and so wakes the next.
func (s *networking) wakeLine() {
	s.line.mu.Lock()
	defer s.line.mu.Unlock()
	for _, waiters := range s.line.byPool {
		s.wake(resource.KeyOf(waiters[0]))
	}
}

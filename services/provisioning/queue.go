package provisioning

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/btree"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// queue has the instances of one demand that no free host fits, oldest first.
type queue struct {
	needs   demand
	waiting *btree.BTreeG[*applicant]
	// obstacles counts the hosts of the type by what keeps them from the demand.
	// It is nil until one of the waiting asks.
	obstacles map[string]int
	// wakeDue is true while the waiting have yet to be woken for new counts.
	wakeDue bool
}

func older(a, b *applicant) bool { return resource.ByAge(a.Instance, b.Instance) < 0 }

func (s *scheduler) isQueued(a *applicant) bool {
	return s.queues[a.key] != nil && s.queues[a.key].waiting.Has(a)
}

func (s *scheduler) enqueue(a *applicant) {
	if s.queues[a.key] == nil {
		s.queues[a.key] = &queue{needs: a.needs, waiting: btree.NewG(treeDegree, older)}
	}
	s.queues[a.key].waiting.ReplaceOrInsert(a)
}

func (s *scheduler) dequeue(a *applicant) {
	if q := s.queues[a.key]; q != nil {
		if q.waiting.Delete(a); q.waiting.Len() == 0 {
			delete(s.queues, a.key)
		}
	}
}

func (s *scheduler) oldestFor(h *api.Host) (oldest *applicant) {
	for _, q := range s.queues {
		if first, _ := q.waiting.Min(); (oldest == nil || older(first, oldest)) && q.needs.mismatch(h) == "" {
			oldest = first
		}
	}
	return oldest
}

// obstacleOf is empty for no host, or one of another type. An offered host counts
// as claimed, so that messages do not change as hosts pass by the waiting.
func (q *queue) obstacleOf(c candidate) string {
	if c.Host == nil || c.Status.HostType != q.needs.HostType {
		return ""
	}
	return cmp.Or(q.needs.mismatch(c.Host), c.obstacle, resource.ObstacleClaimed)
}

// recount follows a host's change. Changes in quick succession wake the waiting once.
func (s *scheduler) recount(q *queue, was, is candidate) {
	if q.obstacles == nil || q.obstacleOf(was) == q.obstacleOf(is) {
		return
	}
	q.obstacles[q.obstacleOf(was)]--
	if q.obstacles[q.obstacleOf(is)]++; q.wakeDue {
		return
	}
	q.wakeDue = true
	time.AfterFunc(reconcile.Briefly, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		q.wakeDue = false
		q.waiting.Ascend(func(a *applicant) bool { s.wake(a.Metadata.Tenant, a.Metadata.Name); return true })
	})
}

// shortage is why no host is offered.
type shortage struct {
	message string
	// allTried is true if hosts have failed the instance, and no other will come free by itself.
	allTried bool
}

func (s *scheduler) explain(q *queue) *shortage {
	if q.obstacles == nil {
		q.obstacles = map[string]int{}
		for _, c := range s.hosts {
			q.obstacles[q.obstacleOf(c)]++
		}
	}
	counts, total := q.obstacles, 0
	maps.DeleteFunc(counts, func(obstacle string, n int) bool { return obstacle == "" || n == 0 })
	var parts []string
	for _, obstacle := range slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(counts[b]-counts[a], cmp.Compare(strings.ToLower(a), strings.ToLower(b)))
	}) {
		parts, total = append(parts, fmt.Sprintf("%d %s", counts[obstacle], obstacle)), total+counts[obstacle]
	}
	return &shortage{
		message:  fmt.Sprintf("%d of type %s: %s", total, q.needs.HostType, cmp.Or(strings.Join(parts, ", "), "there is no such host")),
		allTried: counts[obstacleTried] > 0 && counts[resource.ObstacleClaimed]+counts[resource.ObstacleNew]+counts[resource.ObstacleUnerased] == 0,
	}
}

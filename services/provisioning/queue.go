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

// queue has the instances of one demand that cannot be served yet, oldest first.
type queue struct {
	key     string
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

// oldest is nil once the queue is empty.
func (q *queue) oldest() *applicant {
	a, _ := q.waiting.Min()
	return a
}

func (s *scheduler) enqueue(a *applicant) {
	if s.queues[a.key] == nil {
		s.queues[a.key] = &queue{key: a.key, needs: a.needs, waiting: btree.NewG(treeDegree, older)}
		if g := a.needs.group; g != nil {
			g.queues[a.key] = s.queues[a.key]
			delete(s.supplies, g)
		}
	}
	s.queues[a.key].waiting.ReplaceOrInsert(a)
}

func (s *scheduler) dequeue(a *applicant) {
	if q := s.queues[a.key]; q != nil {
		if q.waiting.Delete(a); q.waiting.Len() > 0 {
			return
		}
		if delete(s.queues, a.key); q.needs.group != nil {
			delete(q.needs.group.queues, a.key)
			delete(s.supplies, q.needs.group)
		}
	}
}

// queuesFor gives the queues that the host fits, in the order in which they are served.
func (s *scheduler) queuesFor(h *api.Host) (queues []*queue) {
	for _, q := range s.queues {
		if q.needs.mismatch(h) == "" {
			queues = append(queues, q)
		}
	}
	return byAge(queues)
}

func byAge(queues []*queue) []*queue {
	slices.SortFunc(queues, func(a, b *queue) int {
		return resource.ByAge(a.oldest().placeInLine().Instance, b.oldest().placeInLine().Instance)
	})
	return queues
}

// obstacleOf is empty for no host, or one of another type. An offered host counts
// as claimed, so that messages do not change as hosts pass by the waiting.
func (q *queue) obstacleOf(c candidate) string {
	if c.Host == nil || c.Status.HostType != q.needs.HostType {
		return ""
	}
	otherwise := resource.ObstacleClaimed
	if pool := c.Status.KeptFor; pool != nil && pool.UID != q.needs.Pool {
		otherwise = resource.ObstacleKept
	} else if q.needs.whole() || q.needs.group.undecided() {
		otherwise = obstacleTooFew
	}
	return cmp.Or(q.needs.mismatch(c.Host), c.obstacle, otherwise)
}

// recount follows a host's change.
func (s *scheduler) recount(q *queue, was, is candidate) {
	if q.obstacles != nil && q.obstacleOf(was) != q.obstacleOf(is) {
		q.obstacles[q.obstacleOf(was)]--
		q.obstacles[q.obstacleOf(is)]++
		s.wakeSoon(q)
	}
}

// wakeSoon has the waiting ask again. Changes in quick succession wake them once.
func (s *scheduler) wakeSoon(q *queue) {
	if q.wakeDue {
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
	// awaitsOthers is true, in place of a message, while the rest of the pool is not ready for hosts.
	awaitsOthers bool
}

func (s *scheduler) explain(q *queue) *shortage {
	if q.obstacles == nil {
		q.obstacles = map[string]int{}
		for _, c := range s.hosts {
			q.obstacles[q.obstacleOf(c)]++
		}
	}
	counts := q.obstacles
	maps.DeleteFunc(counts, func(obstacle string, n int) bool { return obstacle == "" || n == 0 })
	var parts []string
	for _, obstacle := range slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(counts[b]-counts[a], cmp.Compare(strings.ToLower(a), strings.ToLower(b)))
	}) {
		parts = append(parts, fmt.Sprintf("%d %s", counts[obstacle], obstacle))
	}
	message := fmt.Sprintf("no host of type %s is free for it: %s", q.needs.HostType, strings.Join(parts, ", "))
	if len(parts) == 0 {
		message = "there is no host of type " + q.needs.HostType + s.otherTypes()
	} else if counts[obstacleTooFew] > 0 {
		message = fmt.Sprintf("too few hosts of type %s are free: %s", q.needs.HostType, strings.Join(parts, ", "))
	}
	coming := 0
	for _, passing := range []string{resource.ObstacleClaimed, resource.ObstacleNew, resource.ObstacleUnerased, resource.ObstacleInspection, resource.ObstacleKept, obstacleTooFew} {
		coming += counts[passing]
	}
	return &shortage{message: q.poolsRule() + message, allTried: counts[obstacleTried] > 0 && coming == 0}
}

// poolsRule says why free hosts may not be enough. It opens a message.
func (q *queue) poolsRule() string {
	together := q.needs.group.placement().Together
	switch {
	case q.needs.whole() && together != "":
		return "its pool takes all its hosts at once, with one " + together + ", or none; "
	case q.needs.whole():
		return "its pool takes all its hosts at once, or none; "
	case q.needs.group.undecided() && together != "":
		return "its pool waits for a " + together + " with enough hosts; "
	}
	return ""
}

// otherTypes ends a message about a type that no host has.
func (s *scheduler) otherTypes() string {
	const most = 20
	if len(s.hostTypes) == 0 {
		return ""
	}
	types := slices.Sorted(maps.Keys(s.hostTypes))
	if len(types) > most {
		types = append(types[:most], "and more")
	}
	return " (there are: " + strings.Join(types, ", ") + ")"
}

func (s *scheduler) countType(h *api.Host, n int) {
	if h != nil && h.Status.HostType != "" {
		if s.hostTypes[h.Status.HostType] += n; s.hostTypes[h.Status.HostType] == 0 {
			delete(s.hostTypes, h.Status.HostType)
		}
	}
}

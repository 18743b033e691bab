package provisioning

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// unownedHosts keeps the hosts without an owner in the order in which they are
// offered, so that an offer costs the same in a fleet of any size.
type unownedHosts struct {
	mu     sync.Mutex
	byType map[string][]*api.Host
}

// offerOrder puts hosts that have failed last, and host-2 before host-10.
func offerOrder(a, b *api.Host) int {
	failed := func(h *api.Host) int {
		if h.Status.LastError != nil && !lastErrorIs(h, reasonImageFailed) {
			return 1
		}
		return 0
	}
	return cmp.Or(failed(a)-failed(b), len(a.Metadata.Name)-len(b.Metadata.Name), cmp.Compare(a.Metadata.Name, b.Metadata.Name))
}

func (u *unownedHosts) follow(old, now *api.Host) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if old != nil && old.Status.Owner == nil {
		hosts := u.byType[old.Status.HostType]
		if at, found := slices.BinarySearchFunc(hosts, old, offerOrder); found {
			u.byType[old.Status.HostType] = slices.Delete(hosts, at, at+1)
		}
	}
	if now != nil && now.Status.Owner == nil {
		hosts := u.byType[now.Status.HostType]
		at, _ := slices.BinarySearchFunc(hosts, now, offerOrder)
		u.byType[now.Status.HostType] = slices.Insert(hosts, at, now)
	}
}

func (u *unownedHosts) ofType(hostType string) []*api.Host {
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.Clone(u.byType[hostType])
}

// stock is the hosts of one type, as one demand sees them in one round.
type stock struct {
	needs      demand
	candidates []*api.Host
	// all gives the owned hosts too, and named is true of one that an instance names.
	all   func(hostType string) []*api.Host
	named func(host string) bool
	// checking is true if a candidate was passed over only for being new.
	checking bool
	refusal  answer
}

// offer hands out the next free host.
func (s *stock) offer(offered map[string]bool) answer {
	for len(s.candidates) > 0 {
		h := s.candidates[0]
		s.candidates = s.candidates[1:]
		obstacle := s.needs.obstacle(h)
		s.checking = s.checking || obstacle == resource.ObstacleNew
		if name := h.Metadata.Name; obstacle == "" && !offered[name] && !s.named(name) {
			offered[name] = true
			return answer{host: api.HostRef{Name: name, ExternalID: h.Status.ExternalID}}
		}
	}
	if s.refusal.reason == "" {
		s.refusal = refuse(s.needs, s.all(s.needs.hostType))
	}
	return s.refusal
}

// refuse says why none of the hosts is offered. An offered or wiping host
// counts as claimed, so that waiters' messages do not change as hosts pass by them.
func refuse(needs demand, hosts []*api.Host) answer {
	if len(hosts) == 0 {
		return answer{reason: reasonNoHost, message: fmt.Sprintf("0 of type %s: there is no such host", needs.hostType)}
	}
	obstacles := map[string]int{}
	for _, h := range hosts {
		obstacles[cmp.Or(needs.obstacle(h), resource.ObstacleClaimed)]++
	}
	var parts []string
	for _, obstacle := range slices.SortedFunc(maps.Keys(obstacles), func(a, b string) int {
		return cmp.Or(obstacles[b]-obstacles[a], cmp.Compare(strings.ToLower(a), strings.ToLower(b)))
	}) {
		parts = append(parts, fmt.Sprintf("%d %s", obstacles[obstacle], obstacle))
	}
	refusal := answer{reason: reasonNoHost, message: fmt.Sprintf("%d of type %s: %s", len(hosts), needs.hostType, strings.Join(parts, ", "))}
	if untried := obstacles[resource.ObstacleClaimed] + obstacles[resource.ObstacleNew] + obstacles[resource.ObstacleUnerased]; untried == 0 && obstacles[obstacleTried] > 0 {
		refusal.reason = reasonAllTried
	}
	return refusal
}

package provisioning

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/metalbus/metalbus/pkg/api"
)

// A pool with allOrNone gets offers for all its waiting members in one decision, so
// no two pools each hold a part. So that small requests cannot starve it, it gathers
// the hosts that come back while it waits. Gathered hosts stay free, and are only
// kept from younger requests, so the oldest pool never waits for a younger one's.

// admission is about the members that wait for their first host.
type admission struct {
	// unasked have not shown that they could use a host, and those aside have shown that they cannot.
	unasked, aside map[*applicant]bool
	// heldBack have an offer, and are told of it once none is unasked.
	heldBack map[*applicant]bool
	// isDue is true while the group waits to be reconsidered, and wasComplete is what was last found then.
	isDue, wasComplete bool
}

type gathering struct {
	// kept has each gathered host's type, and keptOf counts them by type.
	kept     map[string]string
	keptOf   map[string]int
	keptSite string
	lapsesAt time.Time
	lapse    *time.Timer
}

func (g *group) allOrNone() bool { return g != nil && g.pool != nil && g.pool.Spec.AllOrNone }

// whole is true of a demand that is served only with the rest of its pool.
func (d demand) whole() bool { return d.First && d.group.allOrNone() }

// complete is true if every member exists, and none is known to be unable to use a host.
func (g *group) complete() bool {
	for hostType, wanted := range g.wanted {
		if g.size[hostType] < wanted {
			return false
		}
	}
	return len(g.aside) == 0
}

func (a *applicant) awaitsOthers() bool {
	return a.needs.whole() && (a.needs.group.heldBack[a] || a.offer == "" && !a.needs.group.complete())
}

// joinPool lets a spare and a second attempt go alone: the pool has been let in already.
func (s *scheduler) joinPool(a *applicant) {
	if m := s.members[a.Metadata.UID]; m != nil {
		a.needs.group, a.needs.Pool = m.group, m.group.uid
		if a.needs.First = a.Status.Attempts.Serial == 0 && a.Status.Host == nil; a.needs.First {
			m.group.unasked[a] = true
		}
	}
}

func (s *scheduler) leavePool(a *applicant) {
	if s.noteAsked(a); a.needs.whole() {
		s.reconsider(a.needs.group)
	}
	if g := a.needs.group; g != nil {
		delete(g.heldBack, a)
	}
}

func (s *scheduler) noteAside(a *applicant) {
	if g := a.needs.group; a.needs.First {
		if g.unasked[a], g.aside[a] = true, true; g.allOrNone() {
			s.reconsider(g)
		}
	}
}

func (s *scheduler) noteAsked(a *applicant) {
	if g := a.needs.group; g != nil && g.unasked[a] {
		delete(g.aside, a)
		if delete(g.unasked, a); len(g.unasked) == 0 && g.allOrNone() {
			s.reconsider(g)
		}
	}
}

// wholeQueues gives the queues that are served together, the choosiest first.
func (g *group) wholeQueues() []*queue {
	queues := slices.DeleteFunc(slices.Collect(maps.Values(g.queues)), func(q *queue) bool { return !q.needs.whole() })
	slices.SortFunc(queues, func(a, b *queue) int {
		return cmp.Or(len(b.needs.Selector)-len(a.needs.Selector), cmp.Compare(a.key, b.key))
	})
	return queues
}

// lacking counts those who wait together, by host type.
func (g *group) lacking() map[string]int {
	counts := map[string]int{}
	for _, q := range g.wholeQueues() {
		counts[q.needs.HostType] += q.waiting.Len()
	}
	return counts
}

// eldest is the one of those who wait together that gives them all their place in line.
func (g *group) eldest() (eldest *applicant) {
	for _, q := range g.queues {
		if q.needs.whole() && (eldest == nil || older(q.oldest(), eldest)) {
			eldest = q.oldest()
		}
	}
	return eldest
}

// admit makes an offer to every member that waits for its first host, or to none.
func (s *scheduler) admit(g *group) bool {
	if !g.complete() {
		return false
	}
	queues := g.wholeQueues()
	for _, site := range s.sitesFor(g, g.lacking()) {
		if site.short > 0 {
			continue
		}
		hosts, enough := s.pickForAll(queues, site.name)
		if !enough {
			continue
		}
		for _, q := range queues {
			for a := q.oldest(); a != nil; a = q.oldest() {
				s.offer(a, hosts[0])
				g.heldBack[a], hosts = true, hosts[1:]
			}
		}
		return true
	}
	return false
}

func (s *scheduler) pickForAll(queues []*queue, site string) (hosts []string, enough bool) {
	for _, q := range queues {
		picked := s.pick(q.oldest(), site, q.waiting.Len(), hosts)
		if len(picked) < q.waiting.Len() {
			return nil, false
		}
		hosts = append(hosts, picked...)
	}
	return hosts, true
}

// concludeAdmission takes back the offers that nobody was told of if they are no
// longer enough, and lets them out once every member could use its own.
func (s *scheduler) concludeAdmission(g *group) {
	complete := g.complete()
	if complete != g.wasComplete {
		g.wasComplete = complete
		for _, q := range g.wholeQueues() {
			s.wakeSoon(q)
		}
	}
	switch {
	case g.allOrNone() && (!complete || g.eldest() != nil):
		for a := range g.heldBack {
			if host := a.offer; host != "" {
				s.takeBack(a)
				s.serve(a)
				s.wakeSoon(s.queues[a.key])
				s.later(func() { s.review(host) })
			}
		}
	case g.allOrNone() && len(g.unasked) > 0:
		return
	default:
		for a := range g.heldBack {
			if a.offer != "" {
				a.needs.First = false // should this host fail it, it looks for another alone
				a.key = a.needs.key()
				s.wake(a.Metadata.Tenant, a.Metadata.Name)
			}
		}
	}
	clear(g.heldBack)
}

// mayTake is false if the host is kept for a pool that has waited longer.
func (s *scheduler) mayTake(a *applicant, host string) bool {
	keeper := s.kept[host]
	if keeper == nil || keeper == a.needs.group {
		return true
	}
	eldest := keeper.eldest()
	return eldest == nil || older(a.placeInLine(), eldest)
}

func (a *applicant) placeInLine() *applicant {
	if a.needs.whole() {
		return cmp.Or(a.needs.group.eldest(), a)
	}
	return a
}

// couldGather is false for a pool that the site would be too small for even if all others left.
func (s *scheduler) couldGather(g *group, site string) bool {
	lacking := g.lacking()
	return len(lacking) > 0 && g.complete() && s.supplyOf(g).judge(site, g.wanted, lacking).never == 0
}

// gather keeps the host for the pool, if it helps.
func (s *scheduler) gather(g *group, h *api.Host) bool {
	site, hostType := h.Metadata.Labels[g.placement().Together], h.Status.HostType
	if time.Now().Before(s.restsUntil[g.pool.Metadata.Tenant]) || len(g.kept) > 0 && site != g.keptSite ||
		g.keptOf[hostType] >= g.lacking()[hostType] || !s.couldGather(g, site) {
		return false
	}
	s.keep(g, h)
	return true
}

func (s *scheduler) keep(g *group, h *api.Host) {
	name := h.Metadata.Name
	s.stopKeeping(name)
	s.kept[name], g.kept[name], g.keptSite = g, h.Status.HostType, h.Metadata.Labels[g.placement().Together]
	g.keptOf[h.Status.HostType]++
	s.mark(name)
	if g.lapsesAt = time.Now().Add(s.gatherTimeout); g.lapse == nil {
		g.lapse = time.AfterFunc(s.gatherTimeout, func() { s.giveUpGathering(g) })
	} else {
		g.lapse.Reset(s.gatherTimeout)
	}
}

// giveUpGathering ends a wait for hosts that do not come back. The tenant then rests
// for as long, so that its pools cannot keep hosts idle in turns.
func (s *scheduler) giveUpGathering(g *group) {
	s.mu.Lock()
	defer s.unlock()
	if len(g.kept) > 0 && !time.Now().Before(g.lapsesAt) {
		s.restsUntil[g.pool.Metadata.Tenant] = time.Now().Add(s.gatherTimeout)
		s.scatter(g)
	}
}

// scatter frees all the hosts before it hands out any, so that another pool finds them together.
func (s *scheduler) scatter(g *group) {
	for name := range g.kept {
		s.stopKeeping(name)
		s.later(func() { s.review(name) })
	}
}

func (s *scheduler) stopKeeping(name string) {
	if g := s.kept[name]; g != nil {
		g.keptOf[g.kept[name]]--
		delete(s.kept, name)
		if delete(g.kept, name); len(g.kept) == 0 {
			g.lapse.Stop()
		}
		s.mark(name)
	}
}

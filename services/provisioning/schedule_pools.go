package provisioning

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// poolBook is what the scheduler knows of pools.
type poolBook struct {
	// groups go by the pool's uid, and members by their own.
	groups  map[string]*group
	members map[string]*member
	// supplies are kept only for groups that wait for a decision.
	supplies map[*group]*supply
	// kept has who each gathered host is for, and cameBack the hosts that have lost
	// their owner and have not been free since.
	kept     map[string]*group
	cameBack map[string]bool
	// restsUntil is when a tenant whose pool gathered in vain may gather again.
	restsUntil map[string]time.Time
}

func newPoolBook() poolBook {
	return poolBook{
		groups: map[string]*group{}, members: map[string]*member{}, supplies: map[*group]*supply{},
		kept: map[string]*group{}, cameBack: map[string]bool{}, restsUntil: map[string]time.Time{},
	}
}

// group is a pool and its members.
type group struct {
	uid string
	// pool is nil until the view has shown it.
	pool *api.InstancePool
	// wanted, size and seated count by host type: the replicas, the members, and those with a seat.
	wanted, size, seated map[string]int
	queues               map[string]*queue
	// seats has, by its uid, the host that each member is on or is going to.
	seats map[string]string
	// site is the members' value of the label that keeps them together, once there is one.
	site      string
	shortlist shortlist

	admission
	gathering
}

type member struct {
	group          *group
	hostType, host string
}

func isMember(i *api.Instance) bool { return resource.PoolOf(i) != nil && !resource.Deleting(i) }

func (g *group) placement() (none api.Placement) {
	if g == nil || g.pool == nil {
		return none
	}
	return g.pool.Spec.Placement
}

// undecided is true while the next host would also settle where the other members go.
func (g *group) undecided() bool {
	return g != nil && (g.pool == nil || g.placement().Together != "" && g.site == "")
}

func (s *scheduler) groupOf(uid string) *group {
	if s.groups[uid] == nil {
		s.groups[uid] = &group{
			uid: uid, size: map[string]int{}, seated: map[string]int{}, queues: map[string]*queue{}, seats: map[string]string{},
			admission: admission{unasked: map[*applicant]bool{}, aside: map[*applicant]bool{}, heldBack: map[*applicant]bool{}},
			gathering: gathering{kept: map[string]string{}, keptOf: map[string]int{}},
		}
	}
	return s.groups[uid]
}

func (s *scheduler) followPool(old, now *api.InstancePool) {
	if old != nil && now != nil && old.Metadata.Generation == now.Metadata.Generation {
		return
	}
	s.mu.Lock()
	defer s.unlock()
	g := s.groupOf(cmp.Or(now, old).Metadata.UID)
	g.pool, g.wanted = now, map[string]int{}
	for _, set := range cmp.Or(now, old).Spec.HostSets {
		g.wanted[set.HostType] = set.Replicas
	}
	s.setSite(g, s.commonestSite(g))
	s.dropIfGone(g)
}

func (s *scheduler) dropIfGone(g *group) {
	if g.pool == nil && len(g.size) == 0 {
		delete(s.groups, g.uid)
	}
}

// followMember takes nil for an instance that has gone.
func (s *scheduler) followMember(uid string, i *api.Instance) {
	m := s.members[uid]
	switch {
	case isMember(i):
		if m == nil {
			m = &member{group: s.groupOf(i.Metadata.Owner.UID), hostType: i.Spec.HostType}
			s.members[uid] = m
			s.resize(m, 1)
		}
		m.host = cmp.Or(i.Status.NextHost, i.Status.Host, &api.HostRef{}).Name
		s.reseat(uid)
	case m != nil:
		s.seat(uid, "")
		delete(s.members, uid)
		s.resize(m, -1)
		s.dropIfGone(m.group)
	}
}

func (s *scheduler) resize(m *member, by int) {
	if m.group.size[m.hostType] += by; m.group.size[m.hostType] == 0 {
		delete(m.group.size, m.hostType)
	}
	if m.group.allOrNone() {
		s.reconsider(m.group)
	}
}

// reseat follows a change of the instance's offer, or of the hosts that it names.
func (s *scheduler) reseat(uid string) {
	if m := s.members[uid]; m != nil {
		s.seat(uid, cmp.Or(cmp.Or(s.applicants[uid], &applicant{}).offer, m.host))
	}
}

func (s *scheduler) seat(uid, host string) {
	m := s.members[uid]
	g := m.group
	switch was := g.seats[uid]; {
	case was == host:
		return
	case was == "":
		g.seated[m.hostType]++
	case host == "":
		g.seated[m.hostType]--
	}
	if g.seats[uid] = host; host == "" {
		delete(g.seats, uid)
	}
	g.shortlist.advancePast(host)
	if site := s.labelOf(host, g.placement().Together); g.site == "" && site != "" || g.site != "" && len(g.seats) == 0 {
		s.setSite(g, site)
	}
}

func (s *scheduler) labelOf(host, label string) string {
	if h := s.hosts[host].Host; h != nil {
		return h.Metadata.Labels[label]
	}
	return ""
}

// commonestSite needs no record of its own, and follows when the operator renames a rack.
func (s *scheduler) commonestSite(g *group) (site string) {
	counts := map[string]int{}
	for _, host := range g.seats {
		counts[s.labelOf(host, g.placement().Together)]++
	}
	delete(counts, "")
	for _, other := range slices.Sorted(maps.Keys(counts)) {
		if counts[other] > counts[site] {
			site = other
		}
	}
	return site
}

// setSite also forgets all that was worked out from which hosts the members could use.
func (s *scheduler) setSite(g *group, site string) {
	g.site, g.shortlist = site, shortlist{}
	delete(s.supplies, g)
	for _, q := range g.queues {
		q.obstacles = nil
		s.wakeSoon(q)
	}
	s.reconsider(g)
}

// recountPools follows a host's change.
func (s *scheduler) recountPools(name string, was, is candidate) {
	for g, supply := range s.supplies {
		if supply.recount(was, is) && len(g.kept) > 0 {
			s.reconsider(g)
		}
	}
	switch {
	case is.Host == nil:
		delete(s.cameBack, name)
	case was.Host == nil:
	case is.Status.Owner == nil && was.Status.Owner != nil:
		s.cameBack[name] = true
	case is.Status.Owner != nil && !maps.Equal(was.Metadata.Labels, is.Metadata.Labels):
		if m := s.members[is.Status.Owner.UID]; m != nil && m.group.placement() != (api.Placement{}) {
			s.setSite(m.group, s.commonestSite(m.group))
		}
	}
}

// resumePools follows the first sight of the view.
func (s *scheduler) resumePools() {
	for _, g := range s.groups {
		s.setSite(g, s.commonestSite(g))
	}
	for _, h := range s.free.byName {
		if pool := h.Status.KeptFor; pool != nil && s.groups[pool.UID] != nil {
			s.keep(s.groups[pool.UID], h)
		}
	}
}

// reconsider serves all of the group that can be served, once the change in hand is complete.
func (s *scheduler) reconsider(g *group) {
	if !s.started || g.isDue {
		return
	}
	g.isDue = true
	s.later(func() {
		g.isDue = false
		for _, q := range byAge(slices.Collect(maps.Values(g.queues))) {
			for served := true; served && q.oldest() != nil; {
				served = s.try(q)
			}
		}
		s.concludeAdmission(g)
		if len(g.kept) > 0 && !s.couldGather(g, g.keptSite) {
			s.scatter(g)
		}
	})
}

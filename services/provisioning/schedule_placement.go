package provisioning

import (
	"cmp"
	"slices"

	"github.com/metalbus/metalbus/pkg/api"
)

// A site is one value of the label that keeps a pool together, such as one rack.
// Without such a label the whole fleet is one site, with an empty name.

// choose gives the best free host for one instance, or "".
func (s *scheduler) choose(a *applicant) string {
	var hosts []string
	switch g := a.needs.group; {
	case g == nil:
		hosts = s.pick(a, "", 1, nil)
	case g.pool == nil:
	case g.undecided():
		// A site that is too small is no start, while another could hold them all.
		sites := s.sitesFor(g, g.wanted)
		for i := 0; i < len(sites) && sites[i].never == sites[0].never && len(hosts) == 0; i++ {
			hosts = s.pick(a, sites[i].name, 1, nil)
		}
	case g.placement().Spread != "" && a.needs.First:
		hosts = s.shortlistFor(a)
	default:
		hosts = s.pick(a, g.site, 1, nil)
	}
	if len(hosts) == 0 {
		return ""
	}
	return hosts[0]
}

// pick gives up to n free hosts of the site for a's demand, best first. Those in chosen count as its pool's.
func (s *scheduler) pick(a *applicant, site string, n int, chosen []string) (hosts []string) {
	placement, taken := a.needs.group.placement(), map[string]bool{}
	for _, name := range chosen {
		taken[name] = true
	}
	for name := range s.free.fitting(a.needs, placement.Together, site) {
		if !taken[name] && s.mayTake(a, name) {
			if hosts = append(hosts, name); len(hosts) == n && placement.Spread == "" {
				break
			}
		}
	}
	if placement.Spread != "" {
		s.spread(a, hosts, chosen)
	}
	return hosts[:min(n, len(hosts))]
}

// spread orders hosts so that each has the value that the fewest members would have by then.
func (s *scheduler) spread(a *applicant, hosts, chosen []string) {
	g := a.needs.group
	label, members, before := g.placement().Spread, map[string]int{}, make(map[string]int, len(hosts))
	for uid, host := range g.seats {
		if uid != a.Metadata.UID { // a spare takes the place of that host
			members[s.labelOf(host, label)]++
		}
	}
	for _, host := range slices.Concat(chosen, hosts) {
		value := s.labelOf(host, label)
		before[host] = members[value]
		members[value]++
	}
	slices.SortStableFunc(hosts, func(x, y string) int { return before[x] - before[y] })
}

// shortlist has the next hosts for a spread pool's members, which come one by one.
// Without it each would need a look at every free host.
type shortlist struct {
	hosts []string
	// It holds for the demand with this key, while no host has come free.
	key   string
	added int
}

func (l *shortlist) advancePast(host string) {
	if len(l.hosts) > 0 && l.hosts[0] == host {
		l.hosts = l.hosts[1:]
	} else {
		l.hosts = nil
	}
}

func (s *scheduler) shortlistFor(a *applicant) []string {
	g, hostType := a.needs.group, a.needs.HostType
	l := &g.shortlist
	if len(l.hosts) == 0 || l.key != a.key || l.added != s.free.added || s.free.byName[l.hosts[0]] == nil || !s.mayTake(a, l.hosts[0]) {
		*l = shortlist{hosts: s.pick(a, g.site, max(g.wanted[hostType]-g.seated[hostType], 1), nil), key: a.key, added: s.free.added}
	}
	return l.hosts
}

// supply counts the hosts that a group's members could use, by site and host type,
// so that a host that comes free needs no search to tell whether they are enough.
type supply struct {
	label   string
	demands []demand
	sites   map[string]map[string]*stock
}

// stock counts the hosts that are sound, those of them that are free, and those of these that are reserved.
type stock struct{ sound, free, reserved int }

func (s *scheduler) supplyOf(g *group) *supply {
	if s.supplies[g] != nil {
		return s.supplies[g]
	}
	all, waiting := &supply{label: g.placement().Together, sites: map[string]map[string]*stock{}}, map[string]bool{}
	for _, q := range g.queues {
		all.demands, waiting[q.needs.HostType] = append(all.demands, q.needs), true
	}
	for hostType := range g.wanted {
		if !waiting[hostType] { // its members may be yet to come
			needs := demandOf(&api.Instance{Header: g.pool.Header, Spec: g.pool.Spec.Instance})
			needs.HostType, needs.group = hostType, g
			all.demands = append(all.demands, needs)
		}
	}
	for name, c := range s.hosts {
		all.recount(candidate{}, c)
		all.countFree(s.free.byName[name], 1)
	}
	s.supplies[g] = all
	return all
}

// stockOf gives nil for no host, and for one that no member could use.
func (u *supply) stockOf(h *api.Host) *stock {
	if h == nil || !slices.ContainsFunc(u.demands, func(d demand) bool { return d.mismatch(h) == "" }) {
		return nil
	}
	site, hostType := h.Metadata.Labels[u.label], h.Status.HostType
	if u.sites[site] == nil {
		u.sites[site] = map[string]*stock{}
	}
	if u.sites[site][hostType] == nil {
		u.sites[site][hostType] = &stock{}
	}
	return u.sites[site][hostType]
}

// recount follows a host's change, and reports whether a site has lost a sound host by it.
func (u *supply) recount(was, is candidate) bool {
	from, to := u.stockOf(was.Host), u.stockOf(is.Host)
	if from != nil && was.sound {
		from.sound--
	}
	if to != nil && is.sound {
		to.sound++
	}
	return from != nil && was.sound && (to != from || !is.sound)
}

func (u *supply) countFree(h *api.Host, n int) {
	if counts := u.stockOf(h); counts != nil {
		if counts.free += n; h.Status.Reservation != nil {
			counts.reserved += n
		}
	}
}

func (s *scheduler) addFree(h *api.Host) {
	s.free.add(h)
	for _, supply := range s.supplies {
		supply.countFree(h, 1)
	}
}

func (s *scheduler) removeFree(name string) {
	for _, supply := range s.supplies {
		supply.countFree(s.free.byName[name], -1)
	}
	s.free.remove(name)
}

// verdict is how well a site would do.
type verdict struct {
	name string
	// never is how many hosts the pool would lack if all others left, and short how many it lacks now.
	never, short int
	// spare is how many would be left, once the pools that are there have theirs.
	spare    int
	reserved int
}

func (u *supply) judge(site string, wanted, lacking map[string]int) verdict {
	v := verdict{name: site}
	for hostType, n := range lacking {
		counts := cmp.Or(u.sites[site][hostType], &stock{})
		v.never += max(wanted[hostType]-counts.sound, 0)
		v.short += max(n-counts.free, 0)
		v.spare += counts.free - n
		v.reserved += min(n, counts.reserved)
	}
	return v
}

// sitesFor puts first the sites where the lacking fit. Of those it prefers the
// tenant's reserved hosts, and then the tightest fit, which leaves large sites whole.
func (s *scheduler) sitesFor(g *group, lacking map[string]int) (sites []verdict) {
	supply, promised := s.supplyOf(g), map[string]int{}
	if g.undecided() {
		for _, other := range s.groups {
			if other.site != "" && other.placement().Together == supply.label {
				for hostType := range lacking {
					promised[other.site] += max(other.wanted[hostType]-other.seated[hostType], 0)
				}
			}
		}
	}
	for name := range supply.sites {
		v := supply.judge(name, g.wanted, lacking)
		v.spare -= promised[name]
		sites = append(sites, v)
	}
	slices.SortFunc(sites, func(a, b verdict) int {
		return cmp.Or(a.never-b.never, max(a.short, -a.spare)-max(b.short, -b.spare), b.reserved-a.reserved, a.spare-b.spare, cmp.Compare(a.name, b.name))
	})
	return sites
}

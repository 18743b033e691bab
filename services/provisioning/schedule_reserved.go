package provisioning

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// reservationBook has which hosts the reservations hold. The scheduler decides that,
// and each Host is then marked. Until it is, nobody is offered the host.
type reservationBook struct {
	// holdings are in the order in which they get hosts.
	holdings []*holding
	heldBy   map[string]*holding
	// unheld has, by tenant, the hosts in use that no reservation holds.
	unheld map[string]map[string]bool
}

func newReservationBook() reservationBook {
	return reservationBook{heldBy: map[string]*holding{}, unheld: map[string]map[string]bool{}}
}

// holding is a reservation and its hosts.
type holding struct {
	*api.Reservation
	active bool
	// idle are those of hosts that no instance has, names or is offered.
	hosts, idle map[string]bool
	tally
}

// tally counts hosts as the log shows them.
type tally struct{ matching, marked, inUse int }

// particular is true of a reservation of every host that matches.
func (r *holding) particular() bool { return r.Spec.Count == 0 }

func (r *holding) limit() int { return cmp.Or(r.Spec.Count, math.MaxInt) }

func (r *holding) matches(h *api.Host) bool {
	return h != nil && h.Status.HostType == r.Spec.HostType && resource.Matches(r.Spec.HostSelector, h.Metadata.Labels)
}

// suits is false for a host that is broken, or that another tenant has. One that is
// inspected between two instances is neither.
func (r *holding) suits(c candidate) bool {
	if !r.active || !r.matches(c.Host) {
		return false
	}
	return c.obstacle == "" || c.obstacle == resource.ObstacleInspection || c.sound && c.Status.Owner != nil && c.Status.Owner.Tenant == r.Spec.Tenant
}

func (r *holding) marks(h *api.Host) bool {
	return h != nil && h.Status.Reservation != nil && h.Status.Reservation.UID == r.Metadata.UID
}

func (r *holding) count(h *api.Host, n int) {
	if r.particular() && r.matches(h) && !resource.Leaving(h) { // a retired host's record keeps its labels
		r.matching += n
	}
	if r.marks(h) {
		if r.marked += n; h.Status.Owner != nil {
			r.inUse += n
		}
	}
}

func inForce(r *api.Reservation) bool {
	return !resource.Deleting(r) && (r.Spec.StartsAt == nil || !r.Spec.StartsAt.After(time.Now()))
}

func (s *scheduler) holdingOf(uid string) *holding {
	if at := slices.IndexFunc(s.holdings, func(r *holding) bool { return r.Metadata.UID == uid }); at >= 0 {
		return s.holdings[at]
	}
	return nil
}

func (s *scheduler) followReservation(old, now *api.Reservation) {
	if old != nil && now != nil && old.Metadata.Generation == now.Metadata.Generation {
		return
	}
	s.mu.Lock()
	defer s.unlock()
	r := s.holdingOf(cmp.Or(now, old).Metadata.UID)
	if now == nil {
		s.holdings = slices.DeleteFunc(s.holdings, func(other *holding) bool { return other == r })
		s.refit(r, false)
		return
	}
	if r == nil {
		r = &holding{hosts: map[string]bool{}, idle: map[string]bool{}}
		s.holdings = append(s.holdings, r)
	}
	r.Reservation, r.tally = now, tally{}
	for _, c := range s.hosts {
		r.count(c.Host, 1)
	}
	// Those of particular hosts come first, since the others can do with any.
	slices.SortFunc(s.holdings, func(a, b *holding) int {
		return cmp.Or(min(a.Spec.Count, 1)-min(b.Spec.Count, 1), resource.ByAge(a.Reservation, b.Reservation))
	})
	s.refit(r, s.started && inForce(now))
}

// resumeReservations gives each the hosts that are marked for it, before any looks for more.
func (s *scheduler) resumeReservations() {
	for _, r := range s.holdings {
		s.refit(r, inForce(r.Reservation))
	}
	for name, c := range s.hosts {
		if mark := c.Status.Reservation; mark != nil {
			if r := s.holdingOf(mark.UID); r != nil && r.suits(c) {
				s.hold(r, name)
			}
		}
	}
}

// refit follows an edit of the reservation, its start or its end.
func (s *scheduler) refit(r *holding, active bool) {
	r.active = active
	s.wakeReservation(api.Fleet, r.Metadata.Name)
	s.later(func() {
		for name := range r.hosts {
			if !r.suits(s.hosts[name]) {
				s.letGo(name)
			}
		}
		if r.active && r.particular() {
			for name, c := range s.hosts {
				if r.matches(c.Host) {
					s.review(name)
				}
			}
		}
		s.fill(r)
	})
}

func (s *scheduler) recountReservations(was, is candidate) {
	for _, r := range s.holdings {
		before := r.tally
		r.count(was.Host, -1)
		if r.count(is.Host, 1); r.tally != before {
			s.wakeReservation(api.Fleet, r.Metadata.Name)
		}
	}
	if was.Host != nil && was.Status.Owner != nil {
		delete(s.unheld[was.Status.Owner.Tenant], was.Metadata.Name)
	}
}

// reserve decides anew who holds a host that is not on offer.
func (s *scheduler) reserve(name string) {
	c := s.hosts[name]
	if r := s.heldBy[name]; r != nil && !r.suits(c) {
		s.letGo(name)
	}
	for _, r := range s.holdings {
		holder := s.heldBy[name]
		if holder != nil && (holder.particular() || !r.particular()) {
			break
		}
		if s.wants(r, name) {
			s.letGo(name)
			s.hold(r, name)
		}
	}
	s.noteIdle(name)
	if c.Host != nil && c.Status.Owner != nil && s.heldBy[name] == nil {
		tenant := c.Status.Owner.Tenant
		if s.unheld[tenant] == nil {
			s.unheld[tenant] = map[string]bool{}
		}
		s.unheld[tenant][name] = true
	}
}

// wants prefers a host that the tenant uses to an idle one, so that a reservation
// never keeps more from others than the tenant lacks of its count.
func (s *scheduler) wants(r *holding, name string) bool {
	switch c := s.hosts[name]; {
	case !r.suits(c):
		return false
	case c.Status.Owner != nil:
		return len(r.hosts)-len(r.idle) < r.limit()
	}
	return len(r.hosts) < r.limit() && s.named[name] == 0
}

// fill brings the reservation to its count, as far as there are hosts.
func (s *scheduler) fill(r *holding) {
	if !r.active || r.particular() {
		return
	}
	for name := range s.unheld[r.Spec.Tenant] {
		if len(r.hosts)-len(r.idle) >= r.limit() {
			break
		}
		if s.wants(r, name) {
			s.hold(r, name)
		}
	}
	var more []string
	for name := range s.free.fitting(demand{HostType: r.Spec.HostType, Selector: r.Spec.HostSelector}, "", "") {
		if len(r.hosts)+len(more) >= r.limit() {
			break
		}
		more = append(more, name)
	}
	for _, name := range more {
		s.hold(r, name)
	}
	if surplus := len(r.hosts) - r.limit(); surplus > 0 {
		for _, from := range []map[string]bool{r.idle, r.hosts} {
			for name := range from {
				if surplus--; surplus < 0 {
					return
				}
				s.letGo(name)
			}
		}
	}
}

func (s *scheduler) hold(r *holding, name string) {
	s.removeFree(name)
	s.heldBy[name], r.hosts[name] = r, true
	if owner := s.hosts[name].Status.Owner; owner != nil {
		delete(s.unheld[owner.Tenant], name)
	}
	s.noteIdle(name)
	s.afterChange(r, name)
}

func (s *scheduler) letGo(name string) {
	if r := s.heldBy[name]; r != nil {
		s.removeFree(name)
		delete(s.heldBy, name)
		delete(r.hosts, name)
		delete(r.idle, name)
		s.afterChange(r, name)
	}
}

func (s *scheduler) afterChange(r *holding, name string) {
	s.later(func() { s.fill(r); s.review(name); s.mark(name) })
	s.wakeReservation(api.Fleet, r.Metadata.Name)
}

func (s *scheduler) noteIdle(name string) {
	switch r := s.heldBy[name]; {
	case r == nil:
	case !s.unused(name) || s.offers[name] != nil:
		delete(r.idle, name)
	case !r.idle[name]:
		r.idle[name] = true
		s.later(func() { s.fill(r) })
	}
}

func (s *scheduler) markedAsHeld(name string) bool {
	h, r := s.hosts[name].Host, s.heldBy[name]
	return r == nil && h.Status.Reservation == nil || r != nil && r.marks(h)
}

// standing gives a reservation's counts. They are not settled while its hosts are being
// marked, or the scheduler has another generation of it. Either's end wakes it.
func (s *scheduler) standing(of *api.Reservation) (counts tally, active, settled bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.holdingOf(of.Metadata.UID)
	if r == nil || r.Metadata.Generation != of.Metadata.Generation {
		return counts, false, false
	}
	if !r.active && inForce(of) { // a start comes with no event
		s.refit(r, true)
		s.settle()
	}
	return r.tally, r.active, r.marked == len(r.hosts)
}

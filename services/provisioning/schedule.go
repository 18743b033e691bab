package provisioning

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/google/btree"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// namedHosts gives the instance's host and next host. i may be nil.
func namedHosts(i *api.Instance) (names []string) {
	if i != nil && i.Status.Host != nil {
		names = append(names, i.Status.Host.Name)
	}
	if i != nil && i.Status.NextHost != nil {
		names = append(names, i.Status.NextHost.Name)
	}
	return names
}

func needsHost(i *api.Instance) bool {
	if i == nil || leaving(i) || i.Status.NextHost != nil {
		return false
	}
	return i.Status.Host == nil && !givenUp(i) || wantsReplacement(i)
}

// scheduler gives free hosts to reservations, and then to waiting instances, oldest
// first. No queued instance could be served from the free hosts, so an event needs a
// look only at its own host or instance. It only advises: compare-and-set on the
// host makes a claim exclusive. All that it knows it can learn again from the log.
type scheduler struct {
	schedulerSettings

	mu sync.Mutex
	// started is false while the view is being taken in, which comes in no order.
	started bool
	// due is what follows from the change in hand. It is done before the lock is given up.
	due   []func()
	hosts map[string]candidate
	// hostTypes counts the hosts of each.
	hostTypes map[string]int
	// named counts the instances that name each host, and offers has who may name it.
	named  map[string]int
	offers map[string]*applicant
	// free has the hosts with no obstacle that are neither named nor offered.
	free freeHosts
	// applicants go by uid, and queues by the key of their demand.
	applicants map[string]*applicant
	queues     map[string]*queue

	poolBook
	reservationBook
}

type schedulerSettings struct {
	obstacle func(*api.Host) string
	// wake wakes an instance.
	wake, wakeHost, wakeReservation func(tenant, name string)
	gatherTimeout                   time.Duration
}

// candidate is a host, and what keeps it from every instance.
type candidate struct {
	*api.Host
	obstacle string
	// sound is true of a host that is free, or will be once nobody uses it.
	sound bool
}

// applicant is an instance that needs a host. It has an offer, is queued, or
// has stepped aside because it could not use one yet.
type applicant struct {
	*api.Instance
	needs      demand
	key, offer string
}

func newScheduler(settings schedulerSettings) *scheduler {
	return &scheduler{
		schedulerSettings: settings, hosts: map[string]candidate{}, hostTypes: map[string]int{}, named: map[string]int{}, offers: map[string]*applicant{},
		free: freeHosts{byName: map[string]*api.Host{}, listed: btree.NewG(treeDegree, offerOrder)}, applicants: map[string]*applicant{}, queues: map[string]*queue{},
		poolBook: newPoolBook(), reservationBook: newReservationBook(),
	}
}

func (s *scheduler) later(work func()) { s.due = append(s.due, work) }

func (s *scheduler) settle() {
	for len(s.due) > 0 {
		work := s.due[0]
		s.due = s.due[1:]
		work()
	}
}

func (s *scheduler) unlock() {
	s.settle()
	s.mu.Unlock()
}

// start serves those that were waiting already. Pools that have some of their hosts
// come first: the last process may have ended while they took the rest.
func (s *scheduler) start() {
	s.mu.Lock()
	defer s.unlock()
	s.resumeReservations()
	s.resumePools()
	s.settle()
	s.started = true
	var begun, others []*applicant
	for _, a := range slices.SortedFunc(maps.Values(s.applicants), resource.ByAge) {
		if a.needs.whole() && len(a.needs.group.seats) > 0 {
			begun = append(begun, a)
		} else {
			others = append(others, a)
		}
	}
	blocked := map[string]bool{}
	for _, a := range slices.Concat(begun, others) {
		if s.isQueued(a) && !blocked[a.key] {
			blocked[a.key] = !s.try(s.queues[a.key])
		}
	}
	for _, g := range s.groups {
		s.reconsider(g)
	}
}

func (s *scheduler) followInstance(old, now *api.Instance) {
	before, after := namedHosts(old), namedHosts(now)
	if !needsHost(old) && !needsHost(now) && slices.Equal(before, after) && isMember(old) == isMember(now) {
		return
	}
	s.mu.Lock()
	defer s.unlock()
	for _, name := range after {
		s.named[name]++
	}
	for _, name := range before {
		if s.named[name]--; s.named[name] == 0 {
			delete(s.named, name)
		}
	}
	uid := cmp.Or(now, old).Metadata.UID
	s.followMember(uid, now)
	if a := s.applicants[uid]; a != nil && (!needsHost(now) || !a.needs.isOf(now)) {
		delete(s.applicants, uid)
		s.leavePool(a)
		s.withdraw(a)
	}
	for _, name := range slices.Concat(before, after) {
		s.review(name)
	}
	if needsHost(now) && s.applicants[uid] == nil {
		a := &applicant{Instance: now, needs: demandOf(now)}
		s.joinPool(a)
		a.key, s.applicants[uid] = a.needs.key(), a
		s.serve(a)
		s.wake(now.Metadata.Tenant, now.Metadata.Name)
	}
}

func (s *scheduler) followHost(old, now *api.Host) {
	s.mu.Lock()
	defer s.unlock()
	s.setHost(cmp.Or(now, old).Metadata.Name, now)
}

func (s *scheduler) candidateOf(h *api.Host) candidate {
	unowned := *h
	unowned.Status.Owner = nil
	passing := []string{"", resource.ObstacleNew, resource.ObstacleUnerased, resource.ObstacleInspection}
	return candidate{Host: h, obstacle: s.obstacle(h), sound: slices.Contains(passing, s.obstacle(&unowned))}
}

// setHost takes nil for a host that has gone.
func (s *scheduler) setHost(name string, h *api.Host) {
	was := s.hosts[name]
	if delete(s.hosts, name); h != nil {
		s.hosts[name] = s.candidateOf(h)
	}
	is := s.hosts[name]
	if is.obstacle == resource.ObstacleNew { // which ends with no event
		time.AfterFunc(resource.NewFor(h), func() {
			s.mu.Lock()
			defer s.unlock()
			if still := s.hosts[name]; still.obstacle == resource.ObstacleNew {
				s.setHost(name, still.Host)
			}
		})
	}
	for _, q := range s.queues {
		s.recount(q, was, is)
	}
	s.countType(was.Host, -1)
	s.countType(h, 1)
	s.recountReservations(was, is)
	s.recountPools(name, was, is)
	s.review(name)
	s.mark(name)
}

// review follows a change that bears on the host. An offer stands if it can, since
// it may be taken up at any moment.
func (s *scheduler) review(name string) {
	c := s.hosts[name]
	if a := s.offers[name]; a != nil {
		if s.unused(name) && a.needs.mismatch(c.Host) == "" {
			return
		}
		s.takeBack(a)
		s.serve(a)
	}
	s.removeFree(name)
	if s.reserve(name); !s.unused(name) || !s.markedAsHeld(name) {
		s.stopKeeping(name)
		return
	}
	s.addFree(c.Host)
	cameBack := s.cameBack[name]
	if delete(s.cameBack, name); s.started {
		s.handOut(c.Host, cameBack)
	}
}

func (s *scheduler) unused(name string) bool {
	c := s.hosts[name]
	return c.Host != nil && c.obstacle == "" && s.named[name] == 0
}

// handOut gives a free host to the oldest that can use it, now or with more to come.
func (s *scheduler) handOut(h *api.Host, cameBack bool) {
	name := h.Metadata.Name
	for _, q := range s.queuesFor(h) {
		switch a := q.oldest(); {
		case a == nil || !s.mayTake(a, name):
		case !q.needs.whole() && !q.needs.group.undecided():
			s.offer(a, name)
		case s.try(q):
			s.reconsider(q.needs.group)
		case cameBack && q.needs.whole() && s.gather(q.needs.group, h):
			return
		}
		if s.free.byName[name] == nil {
			return
		}
	}
}

// serve gives a an offer, or a place in the queue of its demand.
func (s *scheduler) serve(a *applicant) {
	if s.enqueue(a); a.needs.whole() {
		s.reconsider(a.needs.group)
	} else if q := s.queues[a.key]; s.started && q.oldest() == a {
		s.try(q)
	}
}

// try serves the oldest in the queue, and with it all that must be served together.
func (s *scheduler) try(q *queue) bool {
	if q.needs.whole() {
		return s.admit(q.needs.group)
	}
	a := q.oldest()
	name := s.choose(a)
	if name != "" {
		s.offer(a, name)
	}
	return name != ""
}

func (s *scheduler) offer(a *applicant, host string) {
	s.dequeue(a)
	s.removeFree(host)
	s.stopKeeping(host)
	a.offer, s.offers[host] = host, a
	s.noteIdle(host)
	s.reseat(a.Metadata.UID)
	s.wake(a.Metadata.Tenant, a.Metadata.Name)
}

// takeBack ends a's offer. The host has yet to be reviewed.
func (s *scheduler) takeBack(a *applicant) {
	delete(s.offers, a.offer)
	a.offer = ""
	s.reseat(a.Metadata.UID)
}

// withdraw passes a's offer, if it has one, to the next in line.
func (s *scheduler) withdraw(a *applicant) {
	s.dequeue(a)
	if host := a.offer; host != "" {
		s.takeBack(a)
		s.review(host)
	}
}

// stepAside lets others go first until the instance next asks.
func (s *scheduler) stepAside(i *api.Instance) {
	s.mu.Lock()
	defer s.unlock()
	if a := s.applicants[i.Metadata.UID]; a != nil {
		s.noteAside(a)
		s.withdraw(a)
	}
}

// limit adds to the instance's demand what its network manager cannot do. It keeps
// an offer that still fits.
func (s *scheduler) limit(i *api.Instance, limits resource.LinkLimits) {
	s.mu.Lock()
	defer s.unlock()
	a := s.applicants[i.Metadata.UID]
	if a == nil || a.needs.Limits == limits {
		return
	}
	needs := a.needs
	if needs.Limits = limits; a.offer == "" || byInterfaces(needs, s.hosts[a.offer].Host) != "" {
		s.withdraw(a)
	}
	a.needs, a.key = needs, needs.key()
}

// ask gives the host that is offered to the instance, or why there is none. With
// neither, the scheduler has another revision of the instance, and wakes it for that.
func (s *scheduler) ask(i *api.Instance) (*api.HostRef, *shortage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.applicants[i.Metadata.UID]
	if a == nil || !a.needs.isOf(i) {
		return nil, nil
	}
	if s.noteAsked(a); a.offer == "" && !s.isQueued(a) {
		s.serve(a)
	}
	switch s.settle(); {
	case a.awaitsOthers():
		return nil, &shortage{awaitsOthers: true}
	case a.offer == "":
		return nil, s.explain(s.queues[a.key])
	}
	return &api.HostRef{Name: a.offer, ExternalID: s.hosts[a.offer].Status.ExternalID}, nil
}

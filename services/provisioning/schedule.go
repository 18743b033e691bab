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

// scheduler matches free hosts with waiting instances, oldest first. No queued
// instance ever fits a free host, so an event needs a look only at its own host or
// instance. It only advises: compare-and-set on the host makes a claim exclusive.
type scheduler struct {
	obstacle func(*api.Host) string
	wake     func(tenant, name string)

	mu sync.Mutex
	// started is false while the view is being taken in, which comes in no order.
	started bool
	hosts   map[string]candidate
	// named counts the instances that name each host, and offers has who may name it.
	named  map[string]int
	offers map[string]*applicant
	// free has the hosts with no obstacle that are neither named nor offered.
	free freeHosts
	// applicants go by uid, and queues by the key of their demand.
	applicants map[string]*applicant
	queues     map[string]*queue
}

// candidate is a host, and what keeps it from every instance.
type candidate struct {
	*api.Host
	obstacle string
}

// applicant is an instance that needs a host. It has an offer, is queued, or
// has stepped aside because it could not use one yet.
type applicant struct {
	*api.Instance
	needs      demand
	key, offer string
}

func newScheduler(obstacle func(*api.Host) string, wake func(tenant, name string)) *scheduler {
	return &scheduler{
		obstacle: obstacle, wake: wake, hosts: map[string]candidate{}, named: map[string]int{}, offers: map[string]*applicant{},
		free: freeHosts{map[string]*api.Host{}, btree.NewG(treeDegree, offerOrder)}, applicants: map[string]*applicant{}, queues: map[string]*queue{},
	}
}

// start serves those that were waiting already.
func (s *scheduler) start() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.started = true
	clear(s.queues)
	for _, a := range slices.SortedFunc(maps.Values(s.applicants), resource.ByAge) {
		s.serve(a)
	}
}

func (s *scheduler) followInstance(old, now *api.Instance) {
	before, after := namedHosts(old), namedHosts(now)
	if !needsHost(old) && !needsHost(now) && slices.Equal(before, after) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range after {
		s.named[name]++
	}
	for _, name := range before {
		if s.named[name]--; s.named[name] == 0 {
			delete(s.named, name)
		}
	}
	uid := cmp.Or(now, old).Metadata.UID
	if a := s.applicants[uid]; a != nil && (!needsHost(now) || a.key != demandOf(now).key()) {
		delete(s.applicants, uid)
		s.withdraw(a)
	}
	for _, name := range slices.Concat(before, after) {
		s.review(name)
	}
	if needsHost(now) && s.applicants[uid] == nil {
		needs := demandOf(now)
		s.applicants[uid] = &applicant{Instance: now, needs: needs, key: needs.key()}
		s.serve(s.applicants[uid])
		s.wake(now.Metadata.Tenant, now.Metadata.Name)
	}
}

func (s *scheduler) followHost(old, now *api.Host) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.setHost(cmp.Or(now, old).Metadata.Name, now)
}

// setHost takes nil for a host that has gone.
func (s *scheduler) setHost(name string, h *api.Host) {
	was := s.hosts[name]
	if delete(s.hosts, name); h != nil {
		s.hosts[name] = candidate{h, s.obstacle(h)}
	}
	if s.hosts[name].obstacle == resource.ObstacleNew { // which ends with no event
		time.AfterFunc(resource.NewFor(h), func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.setHost(name, s.hosts[name].Host)
		})
	}
	for _, q := range s.queues {
		s.recount(q, was, s.hosts[name])
	}
	s.review(name)
}

// review follows a change that bears on the host. An offer stands if it can, since
// it may be taken up at any moment.
func (s *scheduler) review(name string) {
	c := s.hosts[name]
	available := c.Host != nil && c.obstacle == "" && s.named[name] == 0
	if a := s.offers[name]; a != nil {
		if available && a.needs.mismatch(c.Host) == "" {
			return
		}
		delete(s.offers, name)
		a.offer = ""
		s.serve(a)
	}
	if s.free.remove(name); !available {
		return
	}
	if a := s.oldestFor(c.Host); a != nil && s.started {
		s.dequeue(a)
		s.offer(a, name)
	} else {
		s.free.add(c.Host)
	}
}

// serve gives a an offer, or a place in the queue of its demand.
func (s *scheduler) serve(a *applicant) {
	if s.started && s.queues[a.key] == nil {
		if name := s.free.first(a.needs); name != "" {
			s.free.remove(name)
			s.offer(a, name)
			return
		}
	}
	s.enqueue(a)
}

func (s *scheduler) offer(a *applicant, host string) {
	a.offer, s.offers[host] = host, a
	s.wake(a.Metadata.Tenant, a.Metadata.Name)
}

// withdraw passes a's offer, if it has one, to the next in line.
func (s *scheduler) withdraw(a *applicant) {
	s.dequeue(a)
	if host := a.offer; host != "" {
		a.offer = ""
		delete(s.offers, host)
		s.review(host)
	}
}

// stepAside lets others go first until the instance next asks.
func (s *scheduler) stepAside(i *api.Instance) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if a := s.applicants[i.Metadata.UID]; a != nil {
		s.withdraw(a)
	}
}

// ask gives the host that is offered to the instance, or why there is none. With
// neither, the scheduler has another revision of the instance, and wakes it for that.
func (s *scheduler) ask(i *api.Instance) (*api.HostRef, *shortage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.applicants[i.Metadata.UID]
	if a == nil || !slices.Equal(a.needs.Tried, demandOf(i).Tried) { // the rest cannot change
		return nil, nil
	}
	if a.offer == "" && !s.isQueued(a) {
		s.serve(a)
	}
	if a.offer == "" {
		return nil, s.explain(s.queues[a.key])
	}
	return &api.HostRef{Name: a.offer, ExternalID: s.hosts[a.offer].Status.ExternalID}, nil
}

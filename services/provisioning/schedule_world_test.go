package provisioning

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// world stands for the log and the loops around a scheduler. Its writes are steps that a test can take one by one.
type world struct {
	t            *testing.T
	s            *scheduler
	hosts        map[string]*api.Host
	instances    map[string]*api.Instance
	pools        map[string]*api.InstancePool
	reservations map[string]*api.Reservation
	// unable has the instances that lack a prerequisite.
	unable map[string]bool
	clock  int64
}

// newWorld has a rack of each size, named a, b and so on. Its hosts are a1, a2 and so on.
func newWorld(t *testing.T, racks ...int) *world {
	w := &world{
		t: t, s: startedScheduler(), hosts: map[string]*api.Host{}, instances: map[string]*api.Instance{},
		pools: map[string]*api.InstancePool{}, reservations: map[string]*api.Reservation{}, unable: map[string]bool{},
	}
	for r, size := range racks {
		for n := range size {
			rack := string(rune('a' + r))
			h := hostWith(fmt.Sprint(rack, n+1), inRack(rack))
			w.hosts[h.Metadata.Name] = h
			w.s.followHost(nil, h)
		}
	}
	return w
}

func (w *world) restart() {
	w.s = unstartedScheduler()
	for _, r := range w.reservations {
		w.s.followReservation(nil, r)
	}
	for _, i := range w.instances {
		w.s.followInstance(nil, i)
	}
	for _, p := range w.pools {
		w.s.followPool(nil, p)
	}
	for _, h := range w.hosts {
		w.s.followHost(nil, h)
	}
	w.s.start()
}

func (w *world) meta(tenant, name string) api.Metadata {
	w.clock++
	return api.Metadata{Tenant: tenant, Name: name, UID: fmt.Sprint(name, "@", w.clock), Generation: 1, CreatedAt: time.Unix(w.clock, 0)}
}

func (w *world) editHost(name string, change func(*api.Host)) {
	old, now := w.hosts[name], *w.hosts[name]
	change(&now)
	w.hosts[name] = &now
	w.s.followHost(old, &now)
}

func (w *world) editInstance(name string, change func(*api.Instance)) {
	old, now := w.instances[name], *w.instances[name]
	change(&now)
	w.instances[name] = &now
	w.s.followInstance(old, &now)
}

func (w *world) add(tenant, name string, owner *api.OwnerRef) {
	i := &api.Instance{Spec: api.InstanceSpec{HostType: "small"}}
	i.Metadata = w.meta(tenant, name)
	i.Metadata.Owner, w.instances[name] = owner, i
	w.s.followInstance(nil, i)
}

func (w *world) remove(name string) {
	w.editInstance(name, func(i *api.Instance) { i.Metadata.Deletion = &api.Deletion{} })
	i := w.instances[name]
	for _, host := range namedHosts(i) {
		if ownedBy(w.hosts[host], i) {
			w.editHost(host, func(h *api.Host) { h.Status.Owner = nil })
		}
	}
	delete(w.instances, name)
	w.s.followInstance(i, nil)
}

// setPool makes or edits a pool, and leaves its members to addMember.
func (w *world) setPool(tenant, name string, size int, spec api.InstancePoolSpec) {
	old, now := w.pools[name], &api.InstancePool{Spec: spec}
	if now.Metadata, now.Spec.HostSets = w.meta(tenant, name), []api.HostSet{{HostType: "small", Replicas: size}}; old != nil {
		now.Metadata = old.Metadata
		now.Metadata.Generation++
	}
	w.pools[name] = now
	w.s.followPool(old, now)
}

func (w *world) addMember(pool string, n int) {
	w.add(w.pools[pool].Metadata.Tenant, fmt.Sprint(pool, "-", n), new(resource.RefOf(w.pools[pool])))
}

func (w *world) addPool(name string, size int, spec api.InstancePoolSpec) {
	w.setPool("demo", name, size, spec)
	for n := range size {
		w.addMember(name, n+1)
	}
	w.rest()
}

func (w *world) reserve(tenant, name string, spec api.ReservationSpec) {
	old, now := w.reservations[name], &api.Reservation{Spec: spec}
	if now.Metadata, now.Spec.Tenant, now.Spec.HostType = w.meta(api.Fleet, name), tenant, "small"; old != nil {
		now.Metadata = old.Metadata
		now.Metadata.Generation++
	}
	w.reservations[name] = now
	w.s.followReservation(old, now)
}

// step makes the next write for one instance or host, and reports whether there was one.
func (w *world) step(name string) bool {
	if h := w.hosts[name]; h != nil {
		marks := w.s.wantedMarks(h)
		if !marks.areOn(h) {
			w.editHost(name, func(h *api.Host) { h.Status.Reservation, h.Status.KeptFor = marks.reservation, marks.keptFor })
		}
		return !marks.areOn(h)
	}
	switch i := w.instances[name]; {
	case i == nil || hasHost(i):
		return false
	case i.Status.NextHost != nil:
		w.claim(i, w.hosts[i.Status.NextHost.Name])
	case w.unable[name]:
		w.s.stepAside(i)
		return false
	default:
		offer, _ := w.s.ask(i)
		if offer == nil {
			return false
		}
		w.editInstance(name, func(i *api.Instance) { i.Status.NextHost = offer })
	}
	return true
}

func (w *world) claim(i *api.Instance, h *api.Host) {
	switch {
	case ownedBy(h, i):
		w.editInstance(i.Metadata.Name, func(i *api.Instance) {
			i.Status.Host, i.Status.NextHost, i.Status.Attempts.Serial = i.Status.NextHost, nil, 1
		})
	case resource.Obstacle(h) == "" && demandOf(i).mismatch(h) == "":
		w.editHost(h.Metadata.Name, func(h *api.Host) { h.Status.Owner = new(resource.OwnerOf(i)) })
	default:
		w.editInstance(i.Metadata.Name, func(i *api.Instance) { i.Status.NextHost = nil })
	}
}

func (w *world) names() []string {
	return slices.Concat(slices.Sorted(maps.Keys(w.hosts)), slices.Sorted(maps.Keys(w.instances)))
}

// rest takes steps until a whole round, and the one after it, has none. A question that writes nothing can let another member go.
func (w *world) rest() {
	for quiet, rounds := 0, 0; quiet < 2; rounds++ {
		require.Less(w.t, rounds, 100, "the scheduler does not come to rest")
		quiet++
		for _, name := range w.names() {
			if w.step(name) {
				quiet = 0
			}
		}
	}
}

// racksOf counts the hosts that a pool's members have or name, by rack.
func (w *world) racksOf(pool string) map[string]int {
	racks := map[string]int{}
	for _, i := range w.instances {
		if cmp.Or(i.Metadata.Owner, &api.OwnerRef{}).Name == pool {
			for _, host := range namedHosts(i) {
				racks[w.hosts[host].Metadata.Labels["rack"]]++
			}
		}
	}
	return racks
}

func (w *world) hostOf(name string) string {
	return cmp.Or(w.instances[name].Status.Host, &api.HostRef{}).Name
}

func (w *world) hostsWhere(holds func(*api.Host) bool) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(w.hosts)) {
		if holds(w.hosts[name]) {
			names = append(names, name)
		}
	}
	return names
}

func (w *world) kept() []string {
	return w.hostsWhere(func(h *api.Host) bool { return h.Status.KeptFor != nil })
}

func (w *world) reservedFor(tenant string) []string {
	return w.hostsWhere(func(h *api.Host) bool { return resource.ReservedFor(h) == tenant })
}

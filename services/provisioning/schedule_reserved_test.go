package provisioning

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

var rackB = api.ReservationSpec{HostSelector: map[string]string{"rack": "b"}}

func TestAReservationCountsWhatItsTenantUsesAndComesBeforeAllWhoWait(t *testing.T) {
	w := newWorld(t, 3)
	w.add("demo", "own", nil)
	w.add("other", "x", nil)
	w.add("other", "y", nil)
	w.add("other", "waiting", nil)
	w.rest()
	w.reserve("demo", "r", api.ReservationSpec{Count: 2})
	w.rest()
	assert.Equal(t, []string{"a1"}, w.reservedFor("demo"))
	w.remove("y")
	w.rest()
	w.restart()
	w.rest()
	assert.Equal(t, []string{"a1", "a3"}, w.reservedFor("demo"))
	assert.Empty(t, w.hostOf("waiting"))
	w.reserve("demo", "r", api.ReservationSpec{Count: 1})
	w.rest()
	assert.Equal(t, "a3", w.hostOf("waiting"), "the idle host goes first")
}

func TestAReservationHoldsNoIdleHostBesideOneThatItsTenantUses(t *testing.T) {
	w := newWorld(t, 2)
	w.reserve("demo", "r", api.ReservationSpec{Count: 1})
	w.rest()
	w.add("demo", "first", nil)
	w.add("demo", "second", nil)
	w.rest()
	w.remove("first")
	w.rest()
	assert.Equal(t, []string{w.hostOf("second")}, w.reservedFor("demo"))
}

func TestParticularHostsAreTakenFromAReservationThatCanDoWithAny(t *testing.T) {
	w := newWorld(t, 1, 1)
	w.editHost("a1", critical)
	w.reserve("other", "any", api.ReservationSpec{Count: 1})
	w.rest()
	w.editHost("a1", func(h *api.Host) { h.Status.Health = "OK" })
	w.reserve("demo", "these", rackB)
	w.rest()
	assert.Equal(t, [][]string{{"a1"}, {"b1"}}, [][]string{w.reservedFor("other"), w.reservedFor("demo")})
}

func TestAReservationOfParticularHostsLacksABrokenOneButNotARetiredOrInspectedOne(t *testing.T) {
	w := newWorld(t, 0, 3)
	w.reserve("demo", "these", rackB)
	w.editHost("b1", critical)
	w.editHost("b2", func(h *api.Host) { h.Status.Stage = api.StageRetired })
	w.s.obstacle = func(*api.Host) string { return resource.ObstacleInspection }
	w.editHost("b3", func(*api.Host) {})
	w.rest()
	counts, _, _ := w.s.standing(w.reservations["these"])
	assert.Equal(t, tally{matching: 2, marked: 1}, counts)
}

func TestATenantUsesItsReservedHostsFirstAlsoForAWholeRack(t *testing.T) {
	w := newWorld(t, 2, 4)
	w.reserve("demo", "r", rackB)
	w.rest()
	w.add("demo", "one", nil)
	w.addPool("p", 2, oneRack)
	assert.Equal(t, "b1", w.hostOf("one"))
	assert.Equal(t, racks{"b": 2}, w.racksOf("p"))
}

func TestAfterAnyEventsNoReservedHostStraysAndNobodyWaitsBesideEnoughHosts(t *testing.T) {
	tenants, shapes := []string{"demo", "other"}, []api.InstancePoolSpec{whole, together, spread, oneRack, {}}
	for seed := range uint64(16) {
		w, random := newWorld(t, 3, 4), rand.New(rand.NewPCG(seed, 0))
		for range 150 {
			n, host := random.IntN(4), w.names()[random.IntN(len(w.hosts))]
			tenant, pool := tenants[n%2], fmt.Sprint("p", n%3)
			switch name := fmt.Sprint("single", n); random.IntN(10) {
			case 0:
				w.editHost(host, func(h *api.Host) { h.Status.Health = []string{"OK", "OK", "Critical"}[random.IntN(3)] })
			case 1:
				w.reserve(tenant, tenant, []api.ReservationSpec{{Count: 1}, {Count: 3}, rackB}[random.IntN(3)])
			case 2:
				if r := w.reservations[tenant]; r != nil {
					delete(w.reservations, tenant)
					w.s.followReservation(r, nil)
				}
			case 3, 4:
				w.toggle(name, func() { w.add(tenant, name, nil) })
			case 5, 6:
				if w.pools[pool] == nil {
					w.setPool(tenant, pool, 3, shapes[random.IntN(len(shapes))])
				}
				for member := range 3 {
					if random.IntN(4) > 0 {
						w.toggle(fmt.Sprint(pool, "-", member), func() { w.addMember(pool, member) })
					}
				}
			case 7:
				w.restart()
			case 8:
				w.rest()
				w.checkRest(seed)
			}
			for range random.IntN(20) {
				names := w.names()
				w.step(names[random.IntN(len(names))])
			}
			for name, h := range w.hosts {
				if tenant := resource.ReservedFor(h); tenant != "" && h.Status.Owner != nil {
					require.Equal(t, tenant, h.Status.Owner.Tenant, "seed %d: %s", seed, name)
				}
			}
		}
	}
}

func (w *world) toggle(name string, add func()) {
	if w.instances[name] == nil {
		add()
	} else {
		w.remove(name)
	}
}

func (w *world) checkRest(seed uint64) {
	free := func(tenant string) []string {
		return w.hostsWhere(func(h *api.Host) bool { return resource.Obstacle(h) == "" && resource.Withheld(h, tenant) == "" })
	}
	for tenant, r := range w.reservations {
		held := len(w.reservedFor(tenant))
		if r.Spec.Count > 0 {
			require.True(w.t, held == r.Spec.Count || held < r.Spec.Count && len(free("")) == 0, "seed %d: %s holds %d", seed, tenant, held)
		} else {
			require.False(w.t, slices.ContainsFunc(free(""), func(host string) bool { return host[0] == 'b' }), "seed %d", seed)
		}
	}
	waiting := map[string]int{}
	for name, i := range w.instances {
		if pool := resource.PoolOf(i); pool != nil && !hasHost(i) {
			waiting[pool.Name]++
		} else if !hasHost(i) {
			require.Empty(w.t, free(i.Metadata.Tenant), "seed %d: %s waits", seed, name)
		}
	}
	for name, p := range w.pools {
		sites, has := racks{}, w.racksOf(name)
		if p.Spec.Placement.Together != "" {
			require.Less(w.t, len(has), 2, "seed %d: %s is apart", seed, name)
		}
		for _, host := range free(p.Metadata.Tenant) {
			if site := w.hosts[host].Metadata.Labels[p.Spec.Placement.Together]; site == "" || len(has) == 0 || has[site] > 0 {
				sites[site]++
			}
		}
		if complete := waiting[name]+has["a"]+has["b"] == 3; complete && waiting[name] > 0 {
			require.Less(w.t, max(sites[""], sites["a"], sites["b"]), waiting[name], "seed %d: %s waits", seed, name)
		}
	}
}

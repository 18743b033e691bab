package crash

import (
	"cmp"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

// race has two pools with allOrNone ask at once for more hosts than there are.
func race(name string, size, hosts int) scenario {
	return scenario{name: name, hosts: hosts, acts: []act{
		{name: "race", do: func(r *rig) { r.race(size) }, adds: tally{deploys: size, boots: size}},
		{name: "end", do: (*rig).endRace, adds: tally{wipes: size}, removes: true},
	}}
}

func (r *rig) race(size int) {
	for _, name := range []string{"left", "right"} {
		pool := site.Named(name, r.pool(size))
		pool.Spec.AllOrNone = true
		r.Apply(pool)
	}
	r.await("one pool to be whole, and the other to wait", func() bool {
		members, pools := list[*api.Instance](r), map[string]bool{}
		for _, i := range members {
			if cmp.Or(i.Status.Host, i.Status.NextHost) != nil {
				pools[i.Metadata.Owner.Name] = true
			}
		}
		require.Less(r.t, len(pools), 2, "both pools have hosts")
		waits := site.Says[*api.Instance](api.ConditionReady, "NoHostAvailable")
		return len(members) == 2*size && every(members, func(i *api.Instance) bool { return pools[i.Metadata.Owner.Name] && atGoal(i) || waits(i) }) &&
			slices.ContainsFunc(list[*api.InstancePool](r), atGoal)
	})
	r.awaitFree(r.scenario.hosts - size)
}

// endRace deletes the loser first, or it would take the winner's hosts.
func (r *rig) endRace() {
	pools := list[*api.InstancePool](r)
	slices.SortFunc(pools, func(a, b *api.InstancePool) int { return b.Status.Ready - a.Status.Ready })
	r.demolish(pools[0], pools[1])
	r.awaitFree(r.scenario.hosts)
}

var rolloutScenario = scenario{name: "rollout", hosts: 2, setUp: []act{{do: resize(2), adds: tally{deploys: 2, boots: 2}}}, acts: []act{
	{name: "roll out", do: rollOut, adds: tally{deploys: 2, boots: 2}},
}}

func rollOut(r *rig) {
	pool, was := r.pool(2), current(r, r.pool(2))
	pool.Spec.Instance.UserData += "\n#" + was.Spec.Instance.UserDataDigest
	pool.Spec.Rollout.Trigger = was.Spec.Rollout.Trigger + 1
	r.build(pool)
	now := current(r, pool).Status
	require.Equal(r.t, api.RolloutDone, now.Rollout.State)
	require.Zero(r.t, now.Outdated)
}

var reservationScenario = scenario{name: "reservation", hosts: 2, acts: []act{
	{name: "reserve", do: reserve},
	{name: "end", do: endReservation},
}}

func reservation() *api.Reservation {
	return site.Named("one", &api.Reservation{Spec: api.ReservationSpec{Tenant: dev.Tenant, HostType: "small", Count: 1}})
}

func (r *rig) reserved() int {
	return len(slices.DeleteFunc(list[*api.Host](r), func(h *api.Host) bool { return h.Status.Reservation == nil }))
}

func reserve(r *rig) {
	r.Admin.Apply(reservation())
	r.await("the reservation", func() bool { return slices.ContainsFunc(list[*api.Reservation](r), atGoal) })
	require.Equal(r.t, 1, r.reserved())
}

func endReservation(r *rig) {
	r.Admin.Delete(reservation())
	r.await("the reservation's end", func() bool { return len(list[*api.Reservation](r)) == 0 })
	require.Zero(r.t, r.reserved())
}

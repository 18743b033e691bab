package provisioning

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

type racks = map[string]int

var (
	whole    = api.InstancePoolSpec{AllOrNone: true}
	together = api.InstancePoolSpec{Placement: api.Placement{Together: "rack"}}
	spread   = api.InstancePoolSpec{Placement: api.Placement{Spread: "rack"}}
	oneRack  = api.InstancePoolSpec{AllOrNone: true, Placement: together.Placement}
)

func TestOfTwoWholePoolsThatRaceOneGetsAllAndTheOtherNoneWithARestartAfterAnyWrite(t *testing.T) {
	const size, writes = 16, 2*16 + 3*16 // each member's creation, and the winners' naming, claim and assignment
	for restartAfter := range writes {
		w, random, made, written := newWorld(t, 24), rand.New(rand.NewPCG(uint64(restartAfter), 0)), map[string]int{}, 0
		w.setPool("demo", "left", size, whole)
		w.setPool("other", "right", size, whole)
		for turns := 0; written < writes; turns++ {
			require.Less(t, turns, 100_000, "neither pool becomes whole")
			pool := []string{"left", "right"}[random.IntN(2)]
			if n := random.IntN(2 * size); n >= size && made[pool] < size {
				made[pool]++
				w.addMember(pool, made[pool])
			} else if !w.step(fmt.Sprint(pool, "-", n+1)) {
				continue
			}
			if written++; written == restartAfter+1 {
				w.restart()
			}
			require.Zero(t, w.racksOf("left")["a"]*w.racksOf("right")["a"], "both have hosts")
		}
		w.rest()
		require.ElementsMatch(t, []int{size, 0}, []int{w.racksOf("left")["a"], w.racksOf("right")["a"]})
		require.Empty(t, w.kept())
	}
}

func TestAWholePoolTakesNothingWhileAMemberIsMissingOrCouldNotUseItsHost(t *testing.T) {
	w := newWorld(t, 3)
	w.setPool("demo", "p", 3, whole)
	w.addMember("p", 1)
	w.addMember("p", 2)
	w.rest()
	assert.Empty(t, w.racksOf("p"))
	w.unable["p-3"] = true
	w.addMember("p", 3)
	w.rest()
	assert.Empty(t, w.racksOf("p"))
	w.add("other", "small", nil)
	w.rest()
	assert.NotEmpty(t, w.hostOf("small"), "it blocks nobody meanwhile")
	w.remove("small")
	w.unable["p-3"] = false
	w.rest()
	assert.Equal(t, racks{"a": 3}, w.racksOf("p"))
}

func TestAWholePoolGrowsByAllOrNone(t *testing.T) {
	w := newWorld(t, 3)
	w.addPool("p", 2, whole)
	w.setPool("demo", "p", 4, whole)
	w.addMember("p", 3)
	w.addMember("p", 4)
	w.rest()
	assert.Equal(t, racks{"a": 2}, w.racksOf("p"))
	_, lack := w.s.ask(w.instances["p-3"])
	assert.Equal(t, "its pool takes all its hosts at once, or none; too few hosts of type small are free: 2 claimed, 1 free", lack.message)
	w.setPool("demo", "p", 4, api.InstancePoolSpec{})
	w.rest()
	assert.Equal(t, racks{"a": 3}, w.racksOf("p"))
}

// churn fills the hosts with small instances, and gives a function that ends the oldest after it has asked for another.
func churn(w *world, n int) (turn func()) {
	for i := range n {
		w.add("other", fmt.Sprint("small-", i), nil)
	}
	w.rest()
	oldest := 0
	return func() {
		w.add("other", fmt.Sprint("small-", oldest+n), nil)
		w.rest()
		w.remove(fmt.Sprint("small-", oldest))
		w.rest()
		oldest++
	}
}

func TestAStreamOfSmallRequestsDoesNotStarveAWholePoolAlsoAcrossRestarts(t *testing.T) {
	w := newWorld(t, 6)
	turn := churn(w, 4)
	w.addPool("p", 5, whole)
	for range 5 {
		require.Empty(t, w.racksOf("p"))
		turn()
		w.restart()
	}
	w.rest()
	assert.Equal(t, racks{"a": 5}, w.racksOf("p"))
	assert.Empty(t, w.kept())
}

func TestAPoolThatCanNeverFitKeepsNoHostFromOthers(t *testing.T) {
	for name, prepare := range map[string]func(*world){
		"too large":            func(w *world) { w.addPool("p", 5, whole) },
		"too large for a rack": func(w *world) { w.addPool("p", 3, oneRack) },
		"with a broken host":   func(w *world) { w.editHost("b2", critical); w.addPool("p", 4, whole) },
		"with a reserved host": func(w *world) { w.reserve("other", "r", api.ReservationSpec{Count: 1}); w.addPool("p", 4, whole) },
	} {
		w := newWorld(t, 2, 2)
		turn := churn(w, 3)
		prepare(w)
		turn()
		turn()
		assert.Empty(t, w.kept(), name)
		assert.NotEmpty(t, w.hostOf("small-4"), name)
	}
}

func TestGatheredHostsAreLetGoWhenNoMoreComeAndTheTenantThenRests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 2)
		w.add("other", "lasting", nil)
		turn := churn(w, 1)
		w.addPool("p", 2, whole)
		w.addPool("q", 2, whole)
		turn()
		assert.Equal(t, []string{"a2"}, w.kept())
		assert.Empty(t, w.hostOf("small-1"))
		<-time.After(time.Hour + time.Second)
		w.rest()
		assert.Equal(t, "a2", w.hostOf("small-1"))
		turn()
		assert.Equal(t, "a2", w.hostOf("small-2"), "neither of the tenant's pools gathers")
		<-time.After(time.Hour)
		turn()
		assert.Equal(t, []string{"a2"}, w.kept())
		w.editHost("a1", critical)
		w.rest()
		assert.Equal(t, "a2", w.hostOf("small-3"), "nor does one that can fit no more")
	})
}

func TestAnOlderPoolTakesWhatAYoungerHasGathered(t *testing.T) {
	w := newWorld(t, 2)
	w.add("other", "x", nil)
	w.add("other", "y", nil)
	w.unable["old-1"] = true
	w.addPool("old", 2, whole)
	w.addPool("young", 2, whole)
	w.remove("x")
	w.rest()
	require.Len(t, w.kept(), 1)
	w.unable["old-1"] = false
	w.rest()
	w.remove("y")
	w.rest()
	assert.Equal(t, racks{"a": 2}, w.racksOf("old"))
}

func TestPlacement(t *testing.T) {
	for name, c := range map[string]struct {
		racks []int
		size  int
		spec  api.InstancePoolSpec
		want  racks
	}{
		"the tightest rack that has room":      {[]int{2, 6, 4}, 3, together, racks{"c": 3}},
		"the same for a whole pool":            {[]int{2, 6, 4}, 3, oneRack, racks{"c": 3}},
		"the largest if none is large enough":  {[]int{2, 3}, 4, together, racks{"b": 3}},
		"or nothing, for a whole pool":         {[]int{2, 3}, 4, oneRack, racks{}},
		"spread evenly":                        {[]int{4, 4, 4}, 6, spread, racks{"a": 2, "b": 2, "c": 2}},
		"or as evenly as the free hosts allow": {[]int{1, 5, 5}, 7, spread, racks{"a": 1, "b": 3, "c": 3}},
		"also at once":                         {[]int{1, 5, 5}, 7, api.InstancePoolSpec{AllOrNone: true, Placement: spread.Placement}, racks{"a": 1, "b": 3, "c": 3}},
		"a host without the label is not used": {[]int{2}, 1, api.InstancePoolSpec{Placement: api.Placement{Spread: "row"}}, racks{}},
	} {
		w := newWorld(t, c.racks...)
		w.addPool("p", c.size, c.spec)
		assert.Equal(t, c.want, w.racksOf("p"), name)
	}
}

func TestPoolsThatAreMadeSideBySideDoNotCrowdOneRack(t *testing.T) {
	w := newWorld(t, 4, 4)
	w.setPool("demo", "p", 3, together)
	w.setPool("demo", "q", 3, together)
	for n := range 3 {
		w.addMember("p", n)
		w.addMember("q", n)
	}
	w.rest()
	assert.Equal(t, []racks{{"a": 3}, {"b": 3}}, []racks{w.racksOf("p"), w.racksOf("q")})
}

func TestASpareAndASecondAttemptKeepThePlacementAfterARestart(t *testing.T) {
	w := newWorld(t, 2, 4, 9)
	w.addPool("p", 3, oneRack)
	w.editHost("b1", func(h *api.Host) { h.Status.Owner = nil })
	w.editInstance("p-1", func(i *api.Instance) {
		i.Status.Host, i.Status.Attempts.Failures = nil, []api.DeployFailure{{Host: "b1", Generation: 1}}
	})
	w.restart()
	w.rest()
	assert.Equal(t, "b4", w.hostOf("p-1"))

	w = newWorld(t, 2, 2, 2)
	w.addPool("q", 3, spread)
	w.restart()
	w.editInstance("q-3", func(i *api.Instance) { i.Spec.ReplaceTrigger = 1 })
	assert.Equal(t, "c2", offerTo(w.s, w.instances["q-3"]))
}

func TestHostsLookedAtForAPlacedPoolGrowWithTheFleetOnlyOnce(t *testing.T) {
	looks, usual := 0, filters
	filters = append([]func(demand, *api.Host) string{func(demand, *api.Host) string { looks++; return "" }}, usual...)
	defer func() { filters = usual }()
	const fleet, size = 1000, 100
	for _, spec := range []api.InstancePoolSpec{spread, together, oneRack} {
		w := newWorld(t, fleet/2, fleet/2)
		looks = 0
		w.addPool("p", size, spec)
		assert.Less(t, looks, 3*fleet+10*size, spec.Placement)
	}
}

func TestANewHostWhoseHealthHasComeIsNotFreedASecondTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 2, 2)
		w.editHost("b2", fresh)
		w.editHost("b2", func(h *api.Host) {
			h.Status.Conditions = []api.Condition{{Type: api.ConditionHealthy, Status: api.True}}
		})
		added := w.s.free.added
		<-time.After(resource.NewFor(w.hosts["b2"]) + time.Second)
		w.s.mu.Lock()
		defer w.s.mu.Unlock()
		assert.Equal(t, added, w.s.free.added, "a host that is added ends every shortlist")
	})
}

package provisioning

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// wanting makes the nth oldest instance, which has failed on the hosts in tried.
func wanting(n int, selector map[string]string, tried ...string) *api.Instance {
	i := &api.Instance{Spec: api.InstanceSpec{HostType: "small", HostSelector: selector}}
	i.Metadata = api.Metadata{Tenant: "demo", Name: fmt.Sprint(n), UID: fmt.Sprint(n), CreatedAt: time.Unix(int64(n), 0)}
	for _, host := range tried {
		i.Status.Attempts.Failures = append(i.Status.Attempts.Failures, api.DeployFailure{Host: host})
	}
	return i
}

func naming(i *api.Instance, host string) *api.Instance {
	next := *i
	next.Status.NextHost = &api.HostRef{Name: host}
	return &next
}

func unstartedScheduler() *scheduler {
	nobody := func(_, _ string) {}
	return newScheduler(schedulerSettings{obstacle: resource.Obstacle, wake: nobody, wakeHost: nobody, wakeReservation: nobody, gatherTimeout: time.Hour})
}

func startedScheduler() *scheduler {
	s := unstartedScheduler()
	s.start()
	return s
}

func offerTo(s *scheduler, i *api.Instance) string {
	if offer, _ := s.ask(i); offer != nil {
		return offer.Name
	}
	return ""
}

func claimed(h *api.Host)  { h.Status.Owner = &api.Owner{} }
func critical(h *api.Host) { h.Status.Health = "Critical" }
func fresh(h *api.Host)    { h.Metadata.CreatedAt = resource.Now() }

func inRack(rack string) func(*api.Host) {
	return func(h *api.Host) { h.Metadata.Labels = map[string]string{"rack": rack} }
}

func TestGoodHostsAreOfferedFirstAndThenTheShortageIsExplained(t *testing.T) {
	failed := func(h *api.Host) { h.Status.LastError = &api.Notice{} }
	for name, c := range map[string]struct {
		hosts  []*api.Host
		offers string
		want   shortage
	}{
		"none at all":                 {nil, "", shortage{message: "there is no host of type small"}},
		"in order":                    {[]*api.Host{hostWith("h-1", failed), hostWith("h-10"), hostWith("h-2")}, "h-2 h-10 h-1", shortage{message: "no host of type small is free for it: 3 claimed"}},
		"obstacles are counted":       {[]*api.Host{hostWith("a", claimed), hostWith("named"), hostWith("c", critical)}, "", shortage{message: "no host of type small is free for it: 2 claimed, 1 Critical"}},
		"an untried host is awaited":  {[]*api.Host{hostWith("tried"), hostWith("b", claimed)}, "", shortage{message: "no host of type small is free for it: 1 claimed, 1 failed this instance"}},
		"an unfit one is not awaited": {[]*api.Host{hostWith("tried"), hostWith("b", critical)}, "", shortage{message: "no host of type small is free for it: 1 Critical, 1 failed this instance", allTried: true}},
	} {
		s := startedScheduler()
		s.followInstance(nil, naming(wanting(99, nil), "named"))
		for _, h := range c.hosts {
			s.followHost(nil, h)
		}
		var offers []string
		for n := range len(c.hosts) + 1 {
			i := wanting(n, nil, "tried")
			s.followInstance(nil, i)
			if offer, lack := s.ask(i); offer != nil {
				offers = append(offers, offer.Name)
			} else {
				assert.Equal(t, c.want, *lack, name)
			}
		}
		assert.Equal(t, c.offers, strings.Join(offers, " "), name)
	}
}

func TestANewHostIsOfferedOnceHealthHasHadItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, i, h := startedScheduler(), wanting(1, nil), hostWith("h", fresh)
		s.followHost(nil, h)
		s.followInstance(nil, i)
		_, lack := s.ask(i)
		assert.Equal(t, "no host of type small is free for it: 1 being checked", lack.message)
		<-time.After(resource.NewFor(h) + time.Second)
		assert.Equal(t, "h", offerTo(s, i))
	})
}

func TestTheOldestIsServedFirstWhateverItAsksForAndAfterARestart(t *testing.T) {
	s := unstartedScheduler()
	all := []*api.Instance{wanting(0, nil), wanting(1, map[string]string{"rack": "a"}), wanting(2, nil), wanting(3, nil)}
	offers := func() (hosts []string) {
		for _, i := range all[1:] {
			hosts = append(hosts, offerTo(s, i))
		}
		return hosts
	}
	s.followHost(nil, hostWith("h1", inRack("a")))
	for _, i := range slices.Backward(all) {
		s.followInstance(nil, i)
	}
	s.start()
	assert.Equal(t, []string{"", "", ""}, offers())
	s.stepAside(all[0])
	assert.Equal(t, []string{"h1", "", ""}, offers())
	assert.Empty(t, offerTo(s, all[0]), "an offer that is out stands")
	s.followHost(nil, hostWith("h2"))
	assert.Equal(t, "h2", offerTo(s, all[0]), "one that stepped aside keeps its age")
}

func TestHostsLookedAtForEachInstanceDoNotGrowWithTheFleet(t *testing.T) {
	looks, usual := 0, filters
	filters = slices.Concat([]func(demand, *api.Host) string{func(demand, *api.Host) string { looks++; return "" }}, usual)
	defer func() { filters = usual }()
	const size = 1000
	s := startedScheduler()
	for n := range 2 * size {
		s.followHost(nil, hostWith(fmt.Sprint("h", n), inRack([]string{"a", "b"}[n/size])))
	}
	// Half of them are served at once, and the others as the same hosts come back.
	for n := range 2 * size {
		s.followInstance(nil, wanting(n, map[string]string{"rack": "b"}))
	}
	for n := range 2 * size {
		i := wanting(n, map[string]string{"rack": "b"})
		host := offerTo(s, i)
		require.NotEmpty(t, host)
		s.followInstance(i, naming(i, host))
		s.followHost(nil, hostWith(host, inRack("b"), claimed))
		s.followInstance(naming(i, host), nil)
		s.followHost(nil, hostWith(host, inRack("b")))
	}
	assert.Less(t, looks, 10*2*size)
}

func TestAfterAnyEventsOffersFitAndNobodyWaitsBesideAFreeHost(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	s, hosts, instances := startedScheduler(), map[string]*api.Host{}, map[int]*api.Instance{}
	anyHost := func() string { return fmt.Sprint("h", random.IntN(6)) }
	for range 5000 {
		n, name, rack := random.IntN(6), anyHost(), []string{"a", "b"}[random.IntN(2)]
		if random.IntN(2) == 0 {
			now := []*api.Host{nil, hostWith(name, claimed), hostWith(name, critical), hostWith(name, inRack(rack)), hostWith(name, inRack(rack))}[random.IntN(5)]
			if old := hosts[name]; old != nil || now != nil {
				s.followHost(old, now)
			}
			hosts[name] = now
		} else {
			selector := []map[string]string{nil, {"rack": "a"}}[n%2]
			now := []*api.Instance{nil, wanting(n, selector), wanting(n, selector, name), naming(wanting(n, selector), name)}[random.IntN(4)]
			if old := instances[n]; old != nil || now != nil {
				s.followInstance(old, now)
			}
			instances[n] = now
		}
		maps.DeleteFunc(hosts, func(_ string, h *api.Host) bool { return h == nil })

		free := maps.Clone(hosts)
		for _, i := range instances {
			for _, name := range namedHosts(i) {
				delete(free, name)
			}
		}
		fits := func(i *api.Instance, h *api.Host) bool {
			return h != nil && demandOf(i).mismatch(h) == "" && resource.Obstacle(h) == ""
		}
		var waiting []*api.Instance
		for _, i := range instances {
			if !needsHost(i) {
				continue
			}
			if offer, lack := s.ask(i); offer != nil {
				require.True(t, fits(i, free[offer.Name]))
				delete(free, offer.Name)
			} else {
				waiting = append(waiting, i)
				s.mu.Lock()
				counted := s.explain(&queue{needs: demandOf(i)})
				s.mu.Unlock()
				require.Equal(t, counted, lack, "the running counts are those of a fresh count")
			}
		}
		for _, i := range waiting {
			for _, h := range free {
				require.False(t, fits(i, h))
			}
		}
	}
}

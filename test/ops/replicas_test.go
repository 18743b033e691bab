package ops

import (
	"fmt"
	"net/http"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/daemon"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

// bareSite is NATS and a rack, with every service left to other processes.
func bareSite(t *testing.T, hosts int, leaseTTL time.Duration) (s *site.Site, configFile string) {
	s = site.Start(t, dev.Options{
		Hosts: hosts, Without: daemon.Services(), Configure: func(c *config.Config) { c.NATS.LeaseTTL = api.Duration(leaseTTL) },
	})
	return s, filepath.Join(s.Dir, "metalbus.yaml")
}

// The kills are counted in events, so they fall among the work on a machine of any speed.
func TestKillingEachActiveReplicaAmong100CreationsLosesAndRepeatsNothing(t *testing.T) {
	const total, pooled, eventsBetweenKills = 100, 20, 80
	s, configFile := bareSite(t, total, 2*time.Second)
	var active []*site.Replica
	for _, name := range daemon.Services() {
		r := site.SpawnServe(t, configFile, name)
		eventually(t, name+" works", func() bool { return r.Holds(name) })
		active = append(active, r)
	}
	standby := site.SpawnServe(t, configFile)

	_, cursor, err := s.Client.List(s.Ctx(), api.KindOf(&api.Instance{}), client.ListOptions{})
	require.NoError(t, err)
	objects := []api.Object{site.Named("pool", &api.InstancePool{Spec: api.InstancePoolSpec{
		HostSets: []api.HostSet{{HostType: "small", Replicas: pooled}}, Instance: api.InstanceSpec{Image: new(site.Image)},
	}})}
	for n := range total - pooled {
		objects = append(objects, site.Instance(fmt.Sprint("i-", n), func(spec *api.InstanceSpec) { spec.AutoExternalIP = n%10 == 0 }))
	}
	var requests sync.WaitGroup
	defer requests.Wait()
	for _, o := range objects {
		requests.Go(func() {
			outcome, err := s.Client.Apply(s.Ctx(), o)
			assert.NoError(t, err)
			assert.Equal(t, events.ResultCreated, outcome.Result)
		})
	}
	seen := 0
	for _, err := range s.Client.Watch(s.Ctx(), client.Filter{Kind: api.KindOf(&api.Instance{}), Cursor: cursor}) {
		require.NoError(t, err)
		if seen++; seen%eventsBetweenKills == eventsBetweenKills/4 {
			active[0].Kill()
			if active = active[1:]; len(active) == 0 {
				break
			}
		}
	}

	all := site.AwaitAll(s.User, func(all map[string]*api.Instance) bool {
		return site.Count(all, site.In[*api.Instance](api.PhaseReady)) >= total
	})
	assert.Len(t, all, total)
	for name, i := range all {
		counts := map[events.What]int{}
		for _, what := range s.Milestones(i) {
			counts[what]++
		}
		for _, what := range []events.What{events.Created, events.HostAssigned, events.Provisioned, events.PoweredOn, events.Ready} {
			assert.Equal(t, 1, counts[what], "%s of %s", what, name)
		}
		shown := s.Show(i.Status.Host.Name)
		assert.Equal(t, [3]int{1, 1, 0}, [3]int{shown.Deploys, shown.Boots, shown.Wipes}, name)
	}
	eventually(t, "the standby has every lease", func() bool { return int(standby.Metric("lease_held")) == len(daemon.Services()) })
}

// No lease expires while the test runs, so only a release can hand over.
func TestShutdownHandsOverAtOnceToAStandbyThatWasReady(t *testing.T) {
	t.Parallel()
	s, configFile := bareSite(t, 2, time.Hour)
	first := site.SpawnServe(t, configFile)
	s.Up(site.Instance("before"))
	eventually(t, "the first has every lease", func() bool { return int(first.Metric("lease_held")) == len(daemon.Services()) })
	second := site.SpawnServe(t, configFile)
	assert.Equal(t, http.StatusOK, second.Status("/readyz"))
	assert.Zero(t, second.Metric("lease_held"))
	assert.Zero(t, second.Metric("instances"), "only the holder counts them")

	first.Signal(syscall.SIGTERM)
	eventually(t, "the second has every lease", func() bool { return int(second.Metric("lease_held")) == len(daemon.Services()) })
	s.Up(site.Instance("after"))
	assert.NotContains(t, first.Output(), `"level":"warn"`)
	eventually(t, "the second counts", func() bool { return second.Metric(`instances{phase="Ready"}`) == 2 })
}

package fleet

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/sim/control"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

// large is the built program, which at this size costs far less than a site
// under the race detector. Some of its services are a process that can be killed.
type large struct {
	*site.DevProcess
	t           *testing.T
	user, admin *site.User
	rack        *control.Client
	apart       []string
	services    *site.Process
}

func startLarge(t *testing.T, hosts int, apart ...string) *large {
	t.Parallel()
	flags := []string{"--hosts", fmt.Sprint(hosts), "--instant", "--no-packets"}
	for _, name := range apart {
		flags = append(flags, "--without", name)
	}
	l := &large{DevProcess: site.SpawnDev(t, t.TempDir(), flags...), t: t, apart: apart}
	l.user, l.admin, l.rack = site.Login(t, l.Tenant), site.Login(t, l.Operator), control.NewClient(l.SimURL)
	l.restart()
	return l
}

func (l *large) restart() {
	if l.services != nil {
		l.services.Kill()
	}
	l.services = site.Spawn(l.t, site.Binary(l.t), append([]string{"serve", "--config", l.ConfigFile}, l.apart...)...)
}

func play[In any](l *large, call control.Call[In, control.None], in In) {
	_, err := call.Do(l.user.Ctx(), l.rack, in)
	require.NoError(l.t, err)
}

func hostsOf(all instances) (names []string) {
	for _, i := range all {
		names = append(names, i.Status.Host.Name)
	}
	slices.Sort(names)
	return names
}

func TestBrakeHoldsFortyOfAHundredAndLetsFiveThroughWhileServicesAreKilled(t *testing.T) {
	l := startLarge(t, 105, "health-watcher", "remediation", "provisioning")
	l.user.Reach(l.user.Apply(pool(100, replaceable)))
	used := hostsOf(site.AwaitAll(l.user, func(all instances) bool {
		return site.Count(all, site.Says[*api.Instance](api.ConditionHealthy, "Healthy")) == 100
	}))
	l.admin.Reach(l.admin.Apply(policy(api.StrategyReplace, func(p *api.HealthPolicySpec) {
		p.MaxUnhealthy = &api.CountOrPercent{Value: 10, Percent: true}
	})))
	critical := site.Says[*api.Instance](api.ConditionHealthy, "CriticalError")
	asked := func(i *api.Instance) bool { return i.Status.Remediation != nil }

	play(l, control.SetHealth, control.Health{Hosts: used[:40], Value: "Critical"})
	site.AwaitAll(l.user, func(all instances) bool { return site.Count(all, critical) > 0 })
	l.restart()
	all := site.AwaitAll(l.user, func(all instances) bool {
		return site.Count(all, remedy("TooManyUnhealthy")) == 40 || site.Count(all, asked) > 0
	})
	require.Zero(t, site.Count(all, asked))
	braked := site.Await(l.admin, "replace", func(p *api.HealthPolicy) bool { return p.Status.Unhealthy == 40 })
	assert.Equal(t, api.False, braked.Status.Condition(api.ConditionRemediationAllowed).Status)
	assert.Contains(t, complaints(t, l.Dir), "40 of 100 instances are unhealthy")

	// The count falls one by one too, past five that are about to recover.
	play(l, control.SetHealth, control.Health{Hosts: used[5:40], Value: "OK"})
	site.AwaitAll(l.user, func(all instances) bool { return site.Count(all, asked) > 0 })
	l.restart()
	all = site.AwaitAll(l.user, func(all instances) bool {
		return site.Count(all, ready) == 100 && site.Count(all, critical) == 0 && site.Count(all, remedy("Recovered")) == 5
	})
	assert.Equal(t, 5, site.Count(all, asked))
	assert.Subset(t, hostsOf(all), used[5:])
	for _, host := range used[:5] {
		hostIn(l.admin, host, api.PhaseQuarantined)
	}
	site.Check(t, l.ConfigFile, l.SimURL)
}

func TestPoolGoesToFiftyAndTenAndAwayPastFailingHosts(t *testing.T) {
	l := startLarge(t, 56, "pools", "janitor")
	l.user.Reach(l.user.Apply(pool(0)))
	for _, host := range []string{"host-2", "host-9", "host-30"} {
		play(l, control.Fail, control.Fault{Host: host, Fault: hardware.FailDeploy})
	}
	outcome := l.user.Apply(pool(50))
	site.AwaitAll(l.user, func(all instances) bool { return len(all) > 0 })
	l.restart()
	assert.True(t, poolCounts(50, 50, 0)(l.user.Reach(outcome).(*api.InstancePool)))
	members := slices.SortedFunc(maps.Values(site.AwaitAll(l.user, func(all instances) bool { return len(all) == 50 })),
		func(a, b *api.Instance) int { return a.Metadata.CreatedAt.Compare(b.Metadata.CreatedAt) })
	for _, n := range []int{0, 20, 49} {
		play(l, control.Fail, control.Fault{Host: members[n].Status.Host.Name, Fault: hardware.FailWipe})
	}

	operate(t, l.Dir, "scale", "workers", "10", "--wait")
	left := site.AwaitAll(l.user, func(all instances) bool { return len(all) == 10 })
	for _, oldest := range members[:10] {
		assert.Contains(t, left, oldest.Metadata.Name)
	}
	l.user.Down(pool(0))
	awaitNames(l.user)
	site.AwaitAll(l.admin, func(all hosts) bool {
		return site.Count(all, site.In[*api.Host](api.PhaseQuarantined)) == 6 && site.Count(all, site.In[*api.Host](api.PhaseAvailable)) == 50
	})
	site.Check(t, l.ConfigFile, l.SimURL)
}

package e2e

import (
	"fmt"
	"net/http"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/internal/sim/ironicapi"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

type instances = map[string]*api.Instance

func TestFiftyRequestsForTwentyHostsAreServedOldestFirst(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 20})
	var requests sync.WaitGroup
	for n := range 50 {
		requests.Go(func() {
			_, err := s.Client.Apply(s.Ctx(), site.Instance(fmt.Sprint("i-", n)))
			assert.NoError(t, err)
		})
	}
	requests.Wait()
	settled := func(waiting int) instances {
		return site.AwaitAll(s.User, func(all instances) bool {
			return len(all) == 20+waiting && site.Count(all, ready) == 20 && site.Count(all, waitsFor("NoHostAvailable")) == waiting
		})
	}
	for waiting := 30; waiting > 26; waiting-- {
		all, hosts := settled(waiting), map[string]bool{}
		var running, oldest *api.Instance
		for _, i := range all {
			if ready(i) {
				running, hosts[i.Status.Host.Name] = i, true
			} else if oldest == nil || i.Metadata.CreatedAt.Before(oldest.Metadata.CreatedAt) {
				oldest = i
			}
		}
		require.Len(t, hosts, 20)
		assert.Equal(t, "no host of type small is free for it: 20 claimed", oldest.Status.Condition(api.ConditionHostAssigned).Message)
		s.Down(running)
		assert.Equal(t, running.Status.Host, settled(waiting - 1)[oldest.Metadata.Name].Status.Host)
	}
}

func TestWaitingInstanceSaysWhatStandsInTheWay(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 5})
	s.Up(site.Instance("a"))
	s.Up(site.Instance("b"))
	require.NoError(t, s.Rack.SetHealth("Critical", "host-3"))
	s.Admin.Apply(site.Named("host-4", &api.Host{Spec: api.HostSpec{Cordoned: new(true)}}))
	s.Ironic(http.MethodPut, "nodes/host-5/maintenance", `{"reason": "fan"}`)
	hostIn(s, "host-5", api.PhaseUnavailable)
	site.Await(s.Admin, "host-3", func(h *api.Host) bool { return h.Status.Health == "Critical" })

	s.Apply(site.Instance("gpu", func(spec *api.InstanceSpec) {
		spec.NetworkAttachments = []api.NetworkAttachment{{Subnet: "default", Interface: "ib0"}}
	}))
	outcome := s.Apply(site.Instance("c"))
	for name, want := range map[string]string{
		"c":   "no host of type small is free for it: 2 claimed, 1 cordoned, 1 Critical, 1 in maintenance",
		"gpu": "no host of type small is free for it: 5 without interface ib0",
	} {
		assert.Equal(t, want, site.Await(s.User, name, waitsFor("NoHostAvailable")).Status.Condition(api.ConditionReady).Message)
	}
	require.NoError(t, s.Rack.SetHealth("OK", "host-3"))
	assert.Equal(t, "host-3", s.Reach(outcome).(*api.Instance).Status.Host.Name)
}

func TestDeploysAtOnceAreBounded(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 4, Configure: func(c *config.Config) { c.Provisioning.MaxDeploys = 2 }})
	var releases []func()
	for _, host := range s.Rack.Hosts() {
		_, release := s.Rack.Hold(host, ironicapi.MidDeploy)
		releases = append(releases, release)
		s.Apply(site.Instance("on-" + host))
	}
	site.AwaitAll(s.User, func(all instances) bool {
		return site.Count(all, waitsFor("WritingImage")) == 2 && site.Count(all, waitsFor("DeployQueued")) == 2
	})
	for _, release := range releases {
		release()
	}
	site.AwaitAll(s.User, func(all instances) bool { return site.Count(all, ready) == 4 })
}

func TestHostThatFailsWhereAnotherSucceedsIsWipedAndQuarantined(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 2})
	require.NoError(t, s.Rack.Fail("host-1", hardware.FailDeploy))
	web := s.Up(site.Instance("web"))
	assert.Equal(t, "host-2", web.Status.Host.Name)
	assert.Contains(t, s.Milestones(web), events.DeployFailed)
	assert.Equal(t, "DeployFailed", hostIn(s, "host-1", api.PhaseQuarantined).Status.Quarantine.Reason)
	assert.Equal(t, [3]int{1, 0, 1}, counts(s, "host-1"))

	recoverHost(s, "host-1")
	assert.Equal(t, [3]int{1, 0, 2}, counts(s, "host-1"))
}

func recoverHost(s *site.Site, name string) {
	host := site.Get[*api.Host](s.Admin, name)
	host.Spec.RecoverTrigger++
	s.Admin.Apply(host)
	hostIn(s, name, api.PhaseAvailable)
}

func TestFailedWipeKeepsHostOutOfInventoryAndEndsTheDeletion(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	web := s.Up(site.Instance("web"))
	require.NoError(t, s.Rack.Fail("host-1", hardware.FailWipe))
	s.Down(web)
	assert.NotContains(t, s.Milestones(web), events.Wiped)
	assert.Equal(t, "WipeFailed", hostIn(s, "host-1", api.PhaseQuarantined).Status.Quarantine.Reason)
	outcome := s.Apply(site.Instance("next"))
	assert.Contains(t, site.Await(s.User, "next", waitsFor("NoHostAvailable")).Status.Condition(api.ConditionReady).Message, "1 quarantined")

	host := site.Get[*api.Host](s.Admin, "host-1")
	host.Spec.RecoverTrigger = 1
	s.Admin.Apply(host)
	site.Await(s.Admin, "host-1", site.Says[*api.Host](api.ConditionRecovered, "WipeFailed"))

	require.NoError(t, s.Rack.Fail("host-1", hardware.FailNone))
	host = site.Get[*api.Host](s.Admin, "host-1")
	host.Spec.RecoverTrigger = 2
	s.Admin.Apply(host)
	s.Reach(outcome)
	assert.Equal(t, [3]int{2, 2, 1}, counts(s, "host-1"))
}

func TestNothingPowersOrWipesAHostInMaintenance(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	web := s.Up(site.Instance("web"))
	s.Ironic(http.MethodPut, "nodes/host-1/maintenance", `{"reason": "fan"}`)
	assert.True(t, ready(site.Await(s.User, "web", site.Says[*api.Instance](api.ConditionHostManageable, "Maintenance"))))
	deletion := s.Delete(web)
	site.Await(s.User, "web", waitsFor("Maintenance"))
	assert.Equal(t, api.PowerOn, s.Show("host-1").Power)
	s.Ironic(http.MethodDelete, "nodes/host-1/maintenance", "")
	s.Reach(deletion)
}

func TestPowerThatFailsIsOneEventAndHoldsTheDeletion(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	web := s.Up(site.Instance("web"))
	require.NoError(t, s.Rack.Fail("host-1", hardware.FailPower))
	deletion := s.Delete(web)
	stuck := site.Await(s.User, "web", waitsFor("PowerFailed"))
	powerCalls := func() (n int) {
		for request, count := range s.Rack.Requests() {
			if request.Path == "/v1/nodes/{node}/states/power" {
				n += count
			}
		}
		return n
	}
	tried := powerCalls()
	require.Eventually(t, func() bool { return powerCalls() >= tried+2 }, site.Patience, 1e7)
	assert.Equal(t, stuck.Metadata.Revision, site.Get[*api.Instance](s.User, "web").Metadata.Revision)
	assert.Zero(t, s.Show("host-1").Wipes)
	assert.Contains(t, site.Get[*api.Host](s.Admin, "host-1").Status.LastError.Message, "Failed to change power state")
	require.NoError(t, s.Rack.Fail("host-1", hardware.FailNone))
	s.Reach(deletion)
	assert.Nil(t, site.Get[*api.Host](s.Admin, "host-1").Status.LastError)
}

func TestPowerChangedBehindOurBackIsRestored(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	before := s.Up(site.Instance("web"))
	s.Ironic(http.MethodPut, "nodes/host-1/states/power", `{"target": "power off"}`)
	require.Eventually(t, func() bool { return s.Show("host-1").Boots == 2 }, site.Patience, 1e7)
	assert.Equal(t, before.Status.Boot.Serial+1, site.Await(s.User, "web", ready).Status.Boot.Serial)
}

func TestHostThatSomeoneElseTookIsNeverChanged(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 2})
	const rival = `[{"op": "add", "path": "/instance_uuid", "value": "00000000-0000-4000-8000-00000000000%d"}]`
	s.Ironic(http.MethodPatch, "nodes/host-1", fmt.Sprintf(rival, 1))
	web := s.Up(site.Instance("web"))
	require.Equal(t, "host-2", web.Status.Host.Name)

	s.Ironic(http.MethodPatch, "nodes/host-2", `[{"op": "remove", "path": "/instance_uuid"}]`)
	s.Ironic(http.MethodPatch, "nodes/host-2", fmt.Sprintf(rival, 2))
	s.Down(web)
	assert.Equal(t, [3]int{0, 0, 0}, counts(s, "host-1"))
	assert.Equal(t, [3]int{1, 1, 0}, counts(s, "host-2"))
	assert.Equal(t, api.PowerOn, s.Show("host-2").Power)
	assert.Empty(t, s.Rack.Machines()[1].Ports[0].Subnet, "it must have left the tenant's network")
	hostIn(s, "host-2", api.PhaseQuarantined)
}

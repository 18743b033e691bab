package e2e

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/internal/sim/ironicapi"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

// keyed is the instance web, with a key that a rescue system can let in.
func keyed(changes ...func(*api.InstanceSpec)) *api.Instance {
	web := site.Instance("web", changes...)
	web.Spec.SSHKeys = []string{site.SSHKey}
	return web
}

func inRescue(spec *api.InstanceSpec)    { spec.Rescue = new(true) }
func outOfRescue(spec *api.InstanceSpec) { spec.Rescue = new(false) }
func started(spec *api.InstanceSpec)     { spec.RunStrategy = api.RunAlways }

func theMachine(s *site.Site) hardware.Machine { return s.Rack.Machines()[0] }

// failureOf is how the wait for a request that was accepted ends.
func failureOf(s *site.Site, i *api.Instance) error {
	_, err := s.Client.Wait(s.Ctx(), client.GoalOf(s.Apply(i)))
	return err
}

func TestRescueKeepsDisksAndAddressesThroughARestartAndAStop(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	s.Apply(site.Named("static", &api.Subnet{Spec: api.SubnetSpec{VirtualNetwork: "default", IPv4CIDR: "10.0.64.0/24", DHCP: new(false)}}))
	up := func(changes ...func(*api.InstanceSpec)) *api.Instance {
		return s.Up(keyed(append(changes, func(spec *api.InstanceSpec) {
			spec.AutoExternalIP, spec.DeletionProtection = true, new(true)
			spec.NetworkAttachments = []api.NetworkAttachment{{Subnet: "default", Interface: "eth0"}, {Subnet: "static", Interface: "eth1", Primary: true}}
		})...))
	}
	before, disk := up(), theMachine(s).Disk
	for n, step := range []struct {
		change        func(*api.InstanceSpec)
		phase         api.Phase
		running       hardware.Software
		ramdisks, own int
	}{
		{inRescue, api.PhaseRescue, hardware.Rescue, 2, 1},
		{func(*api.InstanceSpec) {}, api.PhaseRescue, hardware.Rescue, 2, 1},
		{func(spec *api.InstanceSpec) { spec.RestartTrigger = 1 }, api.PhaseRescue, hardware.Rescue, 3, 1},
		{halted, api.PhaseStopped, "", 3, 1},
		{started, api.PhaseRescue, hardware.Rescue, 4, 1},
		{halted, api.PhaseStopped, "", 4, 1},
		{outOfRescue, api.PhaseStopped, "", 4, 1},
		{started, api.PhaseReady, hardware.System, 4, 2},
	} {
		web, m := up(step.change), theMachine(s)
		require.Equal(t, []any{step.phase, step.running, step.ramdisks, step.own}, []any{web.Status.Phase, m.Running, m.AgentBoots, m.Boots}, "step %d", n)
		if step.running != "" {
			assert.Equal(t, []string{before.Status.PrimaryAddress, before.Status.ExternalAddress}, []string{web.Status.PrimaryAddress, web.Status.ExternalAddress})
		}
	}
	m := theMachine(s)
	assert.Equal(t, []any{disk, 1, 0}, []any{m.Disk, m.Deploys, m.Wipes})
	assert.Contains(t, m.RescueArguments, "metalbus.keys="+site.SSHKeyFingerprint+" ")
	assert.NotContains(t, string(s.Ironic("GET", "nodes/host-1", "")), "metalbus.keys")
	assert.False(t, slices.ContainsFunc(s.Rack.Journal(), func(a *hardware.Action) bool {
		return a.Kind == hardware.PowerOff && !a.Graceful && slices.ContainsFunc(a.Places, func(p hardware.Place) bool { return p.Subnet != "" })
	}), "a system's power was cut")
	assert.Len(t, slices.DeleteFunc(s.Milestones(before), func(what events.What) bool { return what != events.Rescued }), 3)
}

func TestRescueIsNeverRepairedAndMeetsAReinstallOnlyAtItsEnd(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	refused := func(i *api.Instance, why string) {
		_, err := s.Client.Apply(s.Ctx(), i)
		require.ErrorContains(t, err, why)
	}
	reinstalled := func(spec *api.InstanceSpec) { spec.ReinstallTrigger = 1 }
	refused(keyed(inRescue), "nothing to rescue")
	s.Up(keyed())
	refused(keyed(inRescue, reinstalled), "during a rescue")
	s.Up(keyed(inRescue))
	refused(keyed(reinstalled), "during a rescue")
	refused(keyed(func(spec *api.InstanceSpec) { spec.ReplaceTrigger = 1 }), "during a rescue")

	policy := site.Named("repair", &api.HealthPolicy{Spec: api.HealthPolicySpec{Strategy: api.StrategyReboot}})
	s.Admin.Apply(policy)
	require.NoError(t, s.Rack.SetHealth("Critical", "host-1"))
	site.Await(s.User, "web", site.Says[*api.Instance](api.ConditionRemediated, "InRescue"))
	s.Admin.Down(policy)
	require.NoError(t, s.Rack.SetHealth("OK", "host-1"))

	// A maintenance ends the rescue system, and its end starts another.
	s.Admin.Apply(site.Maintenance("host-1", nil))
	hostIn(s, "host-1", api.PhaseMaintenance)
	assert.Empty(t, theMachine(s).Running)
	_, err := s.Admin.Client.ApplyJSON(s.Ctx(), api.KindOf(&api.Host{}), "host-1", []byte(`{"spec": {"maintenance": null}}`))
	require.NoError(t, err)
	site.Await(s.User, "web", site.In[*api.Instance](api.PhaseRescue))

	web := s.Up(keyed(outOfRescue, reinstalled))
	m := theMachine(s)
	assert.Equal(t, []any{api.PhaseReady, 2, 4}, []any{web.Status.Phase, m.Deploys, m.AgentBoots})
}

func TestRescueThatTheBackEndCannotDoLeavesTheSystemRunning(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	s.Ironic("PATCH", "nodes/host-1", `[{"op": "add", "path": "/rescue_interface", "value": "no-rescue"}]`)
	s.Up(keyed())
	actions := len(s.Rack.Journal())
	require.ErrorContains(t, failureOf(s, keyed(inRescue)), "has not set this host up")
	assert.Contains(t, site.Get[*api.Host](s.Admin, "host-1").Status.LastError.Message, "does not support rescue")
	findings, _, err := s.Admin.Client.Findings(s.Ctx())
	require.NoError(t, err)
	assert.True(t, slices.ContainsFunc(findings, func(f events.Finding) bool { return f.Reason == "RescueRefused" }), findings)
	assert.Empty(t, s.Up(keyed(outOfRescue)).Status.Condition(api.ConditionRescued).Status)

	mistyped := func(spec *api.InstanceSpec) {
		spec.ReinstallTrigger, spec.Image.URL = 1, "http://127.0.0.1:9/broken.qcow2"
	}
	require.ErrorContains(t, failureOf(s, keyed(mistyped)), "old system is kept")
	require.ErrorContains(t, failureOf(s, keyed(mistyped, inRescue)), "the last reinstall failed")
	assert.Len(t, s.Rack.Journal(), actions)
}

func TestWhatTheOperatorDoesNotOfferIsRefusedWithTheReason(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1, Configure: func(c *config.Config) { c.Provisioning.Rescue = false }})
	s.Up(keyed())
	_, err := s.Client.Apply(s.Ctx(), keyed(inRescue))
	require.ErrorContains(t, err, "provisioning.rescue")
	_, err = s.Client.Console(s.Ctx(), events.QueryConsole, "web", events.ConsoleCall{})
	require.ErrorContains(t, err, "provisioning.serialConsole")
}

func TestRescueThatDoesNotBootEndsOffAndCanBeRepeatedEndedOrDeleted(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1, Configure: func(c *config.Config) {
		var settings map[string]any
		require.NoError(t, json.Unmarshal(c.Backend.Settings, &settings))
		settings["callbackTimeout"] = "300ms"
		c.Backend.Settings, _ = json.Marshal(settings)
	}})
	s.Up(keyed())
	require.NoError(t, s.Rack.Fail("host-1", hardware.FailPXE))
	require.ErrorContains(t, failureOf(s, keyed(inRescue)), "did not start")
	assert.Empty(t, theMachine(s).Running, "the firmware fell through to the tenant's disk")
	assert.Equal(t, api.PhaseReady, s.Up(keyed(outOfRescue)).Status.Phase)

	require.ErrorContains(t, failureOf(s, keyed(inRescue)), "did not start")
	require.NoError(t, s.Rack.Fail("host-1", hardware.FailNone))
	assert.Equal(t, api.PhaseRescue, s.Up(keyed(func(spec *api.InstanceSpec) { spec.RestartTrigger = 1 })).Status.Phase)
	assert.Nil(t, site.Get[*api.Host](s.Admin, "host-1").Status.LastError)
	s.Down(keyed())
	assert.NotNil(t, hostIn(s, "host-1", api.PhaseAvailable).Status.LastWipe)
}

func TestRescueThatIsStillBootingCanBeEndedOrDeleted(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	s.Up(keyed())
	for _, end := range []func(){
		func() { assert.Equal(t, api.PhaseReady, s.Up(keyed(outOfRescue)).Status.Phase) },
		func() { s.Down(keyed()) },
	} {
		reached, release := s.Rack.Hold("host-1", ironicapi.MidRescue)
		s.Apply(keyed(inRescue))
		<-reached
		end()
		release()
	}
	hostIn(s, "host-1", api.PhaseAvailable)
	assert.Equal(t, 1, theMachine(s).Wipes)
}

package fleet

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/findings"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/internal/sim/ironicapi"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

// withSpares has host-1 in the back end, and host-2 onwards only in the rack.
func withSpares(t *testing.T, spares int) *site.Site {
	t.Parallel()
	return site.Start(t, dev.Options{Hosts: 1, Spares: spares, Configure: func(c *config.Config) {
		c.Provisioning.PollInterval = api.Duration(20 * time.Millisecond)
	}})
}

func offered(h *api.Host) bool {
	return resource.Obstacle(h) == "" && h.Status.IsTrue(api.ConditionEnrolled)
}

func enrolmentSays(reason string) func(*api.Host) bool {
	return site.Says[*api.Host](api.ConditionEnrolled, reason)
}

func journalOf(s *site.Site, host string) (kinds []hardware.Kind) {
	for _, a := range s.Rack.Journal() {
		if a.Host == host {
			kinds = append(kinds, a.Kind)
		}
	}
	return kinds
}

func overIPMI(s *site.Site, machine string) func(*api.HostSpec) {
	m := s.Machine(machine)
	return func(spec *api.HostSpec) { spec.BMC.Address = fmt.Sprint("ipmi://127.0.0.1:", m.IPMIPort()) }
}

func onType(hostType string) func(*api.InstanceSpec) {
	return func(spec *api.InstanceSpec) { spec.HostType = hostType }
}

func ofNewType(spec *api.HostSpec) { spec.HostType = "new" }

func TestEachKindOfBMCIsWiredInspectedErasedAndOffered(t *testing.T) {
	s := withSpares(t, 4)
	for machine, change := range map[string]func(*api.HostSpec){
		"host-2": func(*api.HostSpec) {},
		"host-3": func(spec *api.HostSpec) {
			spec.BMC.Address = strings.Replace(spec.BMC.Address, "redfish+", "redfish-virtualmedia+", 1)
		},
		"host-4": overIPMI(s, "host-4"),
	} {
		s.Enrol(machine, change)
		h := site.Await(s.Admin, machine, offered)
		assert.Equal(t, []hardware.Kind{hardware.Move, hardware.PowerOn, hardware.PowerOff, hardware.PowerOn, hardware.Wipe, hardware.PowerOff}, journalOf(s, machine))
		assert.Len(t, h.Status.LastWipe.Disks, 2)
		assert.Subset(t, s.Admin.Milestones(h), []events.What{events.Created, events.Registered, events.Inspected, events.Wiped, events.Enrolled})
		assert.Regexp(t, `"pxe_enabled":true`, string(s.Ironic("GET", "ports/detail?node="+h.Status.ExternalID, "")))
		assert.Equal(t, events.ResultUnchanged, s.Admin.Apply(s.Spare(machine, change)).Result)
	}
	assert.Contains(t, string(s.Ironic("GET", "nodes/"+site.Get[*api.Host](s.Admin, "host-3").Status.ExternalID, "")), "redfish-virtual-media")

	// The BMC tells the ports, and the switches their cables.
	s.Enrol("host-5", ofNewType, func(spec *api.HostSpec) { spec.Ports = nil })
	site.Await(s.Admin, "host-5", offered)
	require.NoError(t, records.AwaitComparison(s.Ctx(), s.Daemon.Log))
	assert.Equal(t, "host-5", s.Up(site.Instance("web", onType("new"))).Status.Host.Name)
}

func TestAWrongPasswordIsNamedAndANewOneIsPassedOn(t *testing.T) {
	s := withSpares(t, 2)
	const wrong, changed = "wrong-secret", "changed-secret"
	for machine, change := range map[string]func(*api.HostSpec){"host-2": func(*api.HostSpec) {}, "host-3": overIPMI(s, "host-3")} {
		s.Admin.Apply(s.Spare(machine, change))
		site.Await(s.Admin, machine, enrolmentSays("SecretMissing"))
		s.Admin.Apply(site.BMCLogin(machine, wrong))
		h := site.Await(s.Admin, machine, enrolmentSays("WrongPassword"))
		assert.Equal(t, "WrongPassword", findings.Of(h)[0].Reason)
		assert.Empty(t, journalOf(s, machine))

		right := s.Machine(machine).Password
		s.Admin.Apply(site.BMCLogin(machine, right))
		site.Await(s.Admin, machine, offered)

		require.NoError(t, s.Rack.SetPassword(machine, changed))
		require.NoError(t, records.AwaitComparison(s.Ctx(), s.Daemon.Log))
		lost := site.Await(s.Admin, machine, site.In[*api.Host](api.PhaseUnavailable))
		s.Admin.Apply(site.BMCLogin(machine, changed))
		site.Await(s.Admin, machine, func(h *api.Host) bool { return h.Status.Enrolment.LoginDigest != lost.Status.Enrolment.LoginDigest })
		require.NoError(t, records.AwaitComparison(s.Ctx(), s.Daemon.Log))
		site.Await(s.Admin, machine, offered)

		history, err := json.Marshal(s.Admin.History(h))
		require.NoError(t, err)
		assert.NotRegexp(t, wrong+"|"+changed+"|"+right, string(history))
	}

	// A mistake in the Secret does not replace the login that works.
	s.Admin.Apply(site.BMCLogin("host-2", wrong))
	site.Await(s.Admin, "host-2", enrolmentSays("WrongPassword"))
	require.NoError(t, records.AwaitComparison(s.Ctx(), s.Daemon.Log))
	assert.Equal(t, api.PhaseAvailable, site.Get[*api.Host](s.Admin, "host-2").Status.Phase)
}

func TestAServerThatIsKnownAlreadyIsNeverTouchedByAnEnrolment(t *testing.T) {
	s := withSpares(t, 1)
	s.Up(site.Instance("web"))
	s.Admin.Apply(site.BMCLogin("host-1", "any"))
	before := journalOf(s, "host-1")
	refused := func(name string, changes ...func(*api.HostSpec)) {
		h := site.Named(name, s.Spare("host-1", changes...))
		_, err := s.Admin.Client.Wait(s.Ctx(), client.GoalOf(s.Admin.Apply(h)))
		require.ErrorContains(t, err, "of host host-1", name)
		s.Admin.Down(h)
	}
	noPorts := func(spec *api.HostSpec) { spec.Ports = nil }
	refused("same-bmc", noPorts)
	refused("by-name", func(spec *api.HostSpec) {
		spec.BMC.Address = strings.Replace(spec.BMC.Address, "127.0.0.1", "LOCALHOST", 1) + "/"
		spec.Ports = []api.HostPort{{MAC: "02:00:00:00:00:01"}}
	})
	refused("same-mac", overIPMI(s, "host-1"), func(spec *api.HostSpec) { spec.Ports = []api.HostPort{{MAC: strings.ToUpper(spec.Ports[2].MAC)}} })
	refused("same-cable", overIPMI(s, "host-1"), func(spec *api.HostSpec) { spec.Ports = spec.Ports[:1]; spec.Ports[0].MAC = "02:00:00:00:00:01" })

	s.Admin.Apply(s.Spare("host-1"))
	site.Await(s.Admin, "host-1", enrolmentSays("AlreadyKnown"))

	// Only the record is left, without an address: the BMC's own list of cards has to tell.
	_, err := s.Admin.Client.ApplyJSON(s.Ctx(), api.KindOf(&api.Host{}), "host-1", []byte(`{"spec": {"bmc": {"address": "ipmi://127.0.0.2", "credentialsSecret": "bmc-host-1"}}}`))
	require.NoError(t, err)
	require.NoError(t, s.Rack.EmptyIronic())
	s.Unchecked = true
	refused("lost-database", noPorts)
	assert.Equal(t, before, journalOf(s, "host-1"))

	// Of two Hosts for one new server, one enrols it.
	s.Admin.Apply(site.BMCLogin("host-2", s.Machine("host-2").Password), s.Spare("host-2"), site.Named("twin", s.Spare("host-2")))
	site.AwaitAll(s.Admin, func(all map[string]*api.Host) bool {
		return site.Count(all, offered) == 1 && site.Count(all, enrolmentSays("Duplicate")) == 1
	})
	assert.Equal(t, 1, s.Show("host-2").Wipes)
}

func TestANewServerUnderTheNameOfAFoundHostIsNotTakenForIt(t *testing.T) {
	s := withSpares(t, 1)
	noPorts := func(spec *api.HostSpec) { spec.Ports = nil }
	s.Admin.Apply(site.BMCLogin("host-2", s.Machine("host-2").Password), site.Named("host-1", s.Spare("host-2", noPorts)))
	h := site.Await(s.Admin, "host-1", func(h *api.Host) bool { return h.Status.Condition(api.ConditionEnrolled).Status != "" })
	assert.Contains(t, h.Status.Condition(api.ConditionEnrolled).Message, "another server's BMC")
	s.Admin.Apply(site.BMCLogin("host-1", "any"), s.Spare("host-1", noPorts))
	site.Await(s.Admin, "host-1", enrolmentSays("AlreadyKnown"))
}

func TestAdoptNeverBecomesEraseNotEvenWhileTheEnrolmentIsStuck(t *testing.T) {
	s := withSpares(t, 1)
	s.Admin.Apply(site.BMCLogin("host-2", "wrong"), s.Spare("host-2", func(spec *api.HostSpec) { spec.Enrol = api.EnrolAdopt }))
	site.Await(s.Admin, "host-2", enrolmentSays("WrongPassword"))
	_, err := s.Admin.Client.Apply(s.Ctx(), s.Spare("host-2"))
	assert.True(t, client.HasCode(err, events.CodeImmutable), "%v", err)
}

func TestAServerThatIsToBeAdoptedIsLeftRunningUntilTheOperatorSaysOtherwise(t *testing.T) {
	s := withSpares(t, 2)
	toAdopt := func(spec *api.HostSpec) { spec.Enrol = api.EnrolAdopt }
	for _, machine := range []string{"host-2", "host-3"} {
		require.NoError(t, s.Rack.PressPower(machine))
		s.Enrol(machine, toAdopt, ofNewType)
	}
	_, err := s.Admin.Client.Apply(s.Ctx(), s.Spare("host-2"))
	require.True(t, client.HasCode(err, events.CodeImmutable), "%v", err)
	s.Admin.Apply(site.Retirement("host-2"))
	site.Await(s.Admin, "host-2", site.Says[*api.Host](api.ConditionRetired, "AwaitingAdoption"))
	s.Apply(site.Instance("web", onType("new")))
	site.Await(s.User, "web", site.Says[*api.Instance](api.ConditionReady, "NoHostAvailable"))
	require.NoError(t, records.AwaitComparison(s.Ctx(), s.Daemon.Log))
	withdrawn := site.Get[*api.Host](s.Admin, "host-3")
	s.Admin.Down(withdrawn)
	assert.NotContains(t, string(s.Ironic("GET", "nodes", "")), withdrawn.Status.ExternalID)
	for _, machine := range []string{"host-2", "host-3"} {
		assert.Equal(t, []hardware.Kind{hardware.PowerOn, hardware.Boot}, journalOf(s, machine))
	}

	s.Admin.Apply(site.Named("host-2", &api.Host{Spec: api.HostSpec{RecoverTrigger: 1}}))
	site.Await(s.Admin, "host-2", site.In[*api.Host](api.PhaseRetired))
	assert.Equal(t, 1, s.Show("host-2").Wipes)
}

func TestAHostIsInspectedAfterItsTenantAndADiskThatMissedTheWipeIsErased(t *testing.T) {
	s := withSpares(t, 1)
	s.Enrol("host-2", ofNewType)
	web := s.Up(site.Instance("web", onType("new")))
	require.NoError(t, s.Rack.SetPart("host-2", "disk-2", hardware.PartMissing))
	reached, release := s.Rack.Hold("host-2", ironicapi.MidInspection)
	s.Down(web) // which does not wait for the inspection
	<-reached
	assert.NotEmpty(t, resource.Obstacle(site.Get[*api.Host](s.Admin, "host-2")))
	release()
	h := site.Await(s.Admin, "host-2", site.In[*api.Host](api.PhaseUnavailable))
	assert.Equal(t, []string{"/dev/sda (SIM-A)"}, h.Status.LastWipe.Disks)
	assert.Equal(t, 2, s.Show("host-2").Wipes)

	require.NoError(t, s.Rack.SetPart("host-2", "disk-2", hardware.PartOK))
	m := s.Machine("host-2")
	require.NotEmpty(t, m.Remains())
	s.Admin.Apply(site.Named("host-2", &api.Host{Spec: api.HostSpec{InspectTrigger: 1}}))
	h = site.Await(s.Admin, "host-2", offered)
	m = s.Machine("host-2")
	assert.Empty(t, m.Remains())
	assert.Len(t, h.Status.LastWipe.Disks, 2)
}

func TestAFailedInspectionErasesNothingAndEndsWithTheHostOff(t *testing.T) {
	s := withSpares(t, 1)
	// The server boots from a port that is not the stated one.
	s.Admin.Apply(site.BMCLogin("host-2", s.Machine("host-2").Password), s.Spare("host-2", func(spec *api.HostSpec) { spec.Ports[1].Provisioning = true }))
	h := site.Await(s.Admin, "host-2", site.In[*api.Host](api.PhaseQuarantined))
	assert.Equal(t, resource.ReasonInspectionFailed, h.Status.Quarantine.Reason)
	assert.Equal(t, api.PowerOff, s.Show("host-2").Power)
	assert.Zero(t, s.Show("host-2").Wipes)

	s.Admin.Apply(s.Spare("host-2"))
	site.Await(s.Admin, "host-2", func(now *api.Host) bool { return now.Status.Enrolment.Digest != h.Status.Enrolment.Digest })
	require.NoError(t, records.AwaitComparison(s.Ctx(), s.Daemon.Log))
	s.Admin.Apply(site.Named("host-2", &api.Host{Spec: api.HostSpec{RecoverTrigger: 1}}))
	assert.Len(t, site.Await(s.Admin, "host-2", offered).Status.LastWipe.Disks, 2)
}

func TestARetirementWaitsForTheTenantAndKeepsTheProof(t *testing.T) {
	s := withSpares(t, 0)
	web := s.Up(site.Instance("web"))
	require.NoError(t, s.Rack.SetHealth("Critical", "host-1"))
	site.Await(s.Admin, "host-1", func(h *api.Host) bool { return h.Status.Health == "Critical" })
	asked := s.Admin.Apply(site.Retirement("host-1"))
	h := site.Await(s.Admin, "host-1", site.Says[*api.Host](api.ConditionRetired, "AwaitingTenant"))
	_, err := s.Admin.Client.Delete(s.Ctx(), api.KindOf(h), "host-1", events.DeletionRequest{})
	require.True(t, client.HasCode(err, events.CodeForbidden), "%v", err)
	assert.Zero(t, s.Show("host-1").Wipes)

	s.Apply(site.Instance("next"))
	s.Down(web)
	s.Admin.Reach(asked)
	require.NoError(t, records.AwaitComparison(s.Ctx(), s.Daemon.Log))
	h = site.Get[*api.Host](s.Admin, "host-1")
	assert.Equal(t, api.PhaseRetired, h.Status.Phase)
	assert.Equal(t, []string{"deploy.erase_devices"}, h.Status.LastWipe.Steps)
	assert.Equal(t, 1, s.Show("host-1").Wipes, "the tenant's wipe is the last")
	assert.JSONEq(t, `{"nodes": []}`, string(s.Ironic("GET", "nodes", "")))
	assert.Empty(t, findings.Of(h))
	assert.Nil(t, site.Get[*api.Instance](s.User, "next").Status.Host)
	assert.False(t, slices.Contains(s.Admin.Milestones(h), events.Vanished))
}

func TestAnAddressThatIsTakenBackOrMistypedErasesNoServer(t *testing.T) {
	s := withSpares(t, 3)
	s.Enrol("host-2")
	s.Admin.Apply(site.BMCLogin("host-3", s.Machine("host-3").Password), site.BMCLogin("host-4", s.Machine("host-4").Password))
	s.Admin.Apply(site.Named("host-2", &api.Host{Spec: api.HostSpec{BMC: s.Spare("host-4").Spec.BMC}}))
	refused := site.Await(s.Admin, "host-2", enrolmentSays("Duplicate"))
	assert.Contains(t, string(s.Ironic("GET", "nodes/"+refused.Status.ExternalID, "")), "Systems/host-2")

	// The correction cannot be passed on, since its Secret is missing.
	reached, release := s.Rack.Hold("host-3", ironicapi.MidInspection)
	s.Admin.Apply(s.Spare("host-3"))
	<-reached
	s.Admin.Apply(s.Spare("host-3", func(spec *api.HostSpec) {
		spec.BMC.Address, spec.BMC.CredentialsSecret = "ipmi://127.0.0.1:6000", "later"
	}))
	release()
	site.Await(s.Admin, "host-3", func(h *api.Host) bool { return h.Status.Owner == nil && enrolmentSays("SecretMissing")(h) })
	assert.Zero(t, s.Show("host-3").Wipes)
	assert.Empty(t, journalOf(s, "host-4"))
}

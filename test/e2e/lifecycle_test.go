package e2e

import (
	"encoding/json"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/internal/sim/ironicapi"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

func counts(s *site.Site, host string) [3]int {
	shown := s.Show(host)
	return [3]int{shown.Deploys, shown.Boots, shown.Wipes}
}

func TestInstanceGoesUpAndDownInOrder(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	const trace, userData = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01", "#cloud-config\r\npassword: grüezi\r\n"
	outcome, err := s.Client.Apply(s.Ctx(), site.Instance("web", func(spec *api.InstanceSpec) { spec.UserData = userData }),
		client.WithID("42"), client.WithTraceParent(trace))
	require.NoError(t, err)
	web := s.Reach(outcome).(*api.Instance)

	assert.True(t, netip.MustParsePrefix("10.0.0.0/18").Contains(netip.MustParseAddr(web.Status.PrimaryAddress)))
	var drive struct {
		UserData string                          `json:"user_data"`
		MetaData struct{ Hostname, UUID string } `json:"meta_data"`
	}
	require.NoError(t, json.Unmarshal(s.Show("host-1").ConfigDrive, &drive))
	assert.Equal(t, []string{userData, "web", web.Metadata.UID}, []string{drive.UserData, drive.MetaData.Hostname, drive.MetaData.UUID})
	for _, event := range s.History(web) {
		assert.Equal(t, []string{"42", trace}, []string{event.CorrelationID, event.TraceParent})
		assert.NotContains(t, string(event.Data), "password")
	}

	s.Down(web)
	assert.Equal(t, []events.What{
		events.Created, events.HostAssigned, events.Provisioned, events.NetworkAttached, events.PoweredOn, events.AddressDiscovered, events.Ready,
		events.Deleting, events.PoweredOff, events.NetworkDetached, events.Wiped, events.Deleted,
	}, s.Milestones(web))
	host := site.Get[*api.Host](s.Admin, "host-1")
	assert.Equal(t, api.PhaseAvailable, host.Status.Phase)
	assert.Equal(t, web.Metadata.UID, host.Status.LastWipe.Owner.UID)
	require.NotEmpty(t, host.Status.LastWipe.Steps)
	wiped := s.History(web)[slices.IndexFunc(s.History(web), func(e events.Event) bool { return e.What() == events.Wiped })]
	for _, evidence := range slices.Concat(host.Status.LastWipe.Steps, host.Status.LastWipe.Disks) {
		assert.Contains(t, string(wiped.Data), evidence)
	}
	assert.Equal(t, []events.What{events.Discovered, events.Claimed, events.Wiped, events.Released}, s.Admin.Milestones(host))
	assert.Equal(t, [3]int{1, 1, 1}, counts(s, "host-1"))
}

func TestNoopBootsWithoutAnImageAndIsWipedToo(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	i := s.Up(site.Instance("bare", func(spec *api.InstanceSpec) { spec.Image, spec.Template = nil, api.TemplateNoop }))
	assert.NotEmpty(t, i.Status.PrimaryAddress)
	s.Down(i)
	assert.Equal(t, [3]int{0, 1, 1}, counts(s, "host-1"))
}

func TestPowerFollowsTheRunStrategyAndEachRaisedTrigger(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	with := func(run api.RunStrategy, restart int64) *api.Instance {
		return s.Up(site.Instance("web", func(spec *api.InstanceSpec) { spec.RunStrategy, spec.RestartTrigger = run, restart }))
	}
	for _, step := range []struct {
		run     api.RunStrategy
		restart int64
		phase   api.Phase
		boots   int
	}{
		{api.RunHalted, 3, api.PhaseStopped, 0},
		{api.RunAlways, 3, api.PhaseReady, 1},
		{"", 4, api.PhaseReady, 2},
		{"", 1, api.PhaseReady, 2},
		{api.RunHalted, 4, api.PhaseStopped, 2},
		{"", 5, api.PhaseStopped, 2},
		{api.RunAlways, 5, api.PhaseReady, 3},
	} {
		i := with(step.run, step.restart)
		assert.Equal(t, step.phase, i.Status.Phase, step)
		assert.Equal(t, i.Spec.RestartTrigger, i.Status.RestartTrigger, step)
		assert.Equal(t, [3]int{1, step.boots, 0}, counts(s, "host-1"), step)
	}
}

func TestReinstallKeepsHostAndAddressAndWipesNothing(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 2})
	before := s.Up(site.Instance("web"))
	next := site.Instance("web", func(spec *api.InstanceSpec) { spec.Image.URL += ".new" })
	_, err := s.Client.Apply(s.Ctx(), next)
	require.ErrorContains(t, err, "reinstallTrigger")

	next.Spec.ReinstallTrigger = 1
	after := s.Up(next)
	assert.Equal(t, before.Status.Host, after.Status.Host)
	assert.Equal(t, before.Status.PrimaryAddress, after.Status.PrimaryAddress)
	assert.Equal(t, [3]int{2, 2, 0}, counts(s, "host-1"))
	assert.Equal(t, next.Spec.Image.URL, s.Rack.Machines()[0].Disk.Image)
	assert.Equal(t, []events.What{
		events.Updated, events.PoweredOff, events.NetworkDetached, events.Provisioned, events.NetworkAttached, events.PoweredOn, events.AddressDiscovered, events.Ready,
	}, s.Milestones(after)[7:])
}

func TestDeletionInTheMiddleOfADeployEndsWiped(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	reached, release := s.Rack.Hold("host-1", ironicapi.MidDeploy)
	defer release()
	web := site.Instance("web")
	s.Apply(web)
	<-reached
	s.Down(web)
	assert.Equal(t, [3]int{1, 0, 1}, counts(s, "host-1"))
}

func TestDeletionOvertakesAnAttachThatNobodyAnswers(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1, Without: []string{"networking"}})
	stop := s.Serve("networking")
	s.Down(s.Up(site.Instance("first")))
	stop()
	web := site.Instance("web")
	s.Apply(web)
	site.Await(s.User, "web", waitsFor("Attaching"))
	site.Await(s.Admin, "host-1", func(h *api.Host) bool { return h.Status.Wiring.Mode == api.WiringAttached })
	deletion := s.Delete(web)
	site.Await(s.User, "web", waitsFor("Detaching"))
	assert.Equal(t, 1, s.Show("host-1").Wipes, "an old echo must not confirm this detach")
	s.Serve("networking")
	s.Reach(deletion)
	assert.Equal(t, [3]int{2, 1, 2}, counts(s, "host-1"))
}

func TestAttachBeforeImagingKeepsTheProvisioningPortUntilTheImageIsWritten(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	s.Admin.Apply(site.Named("early", &api.NetworkClass{Spec: api.NetworkClassSpec{FabricManager: "linux", AttachBeforeImaging: true}}))
	s.Apply(
		site.Named("net", &api.VirtualNetwork{Spec: api.VirtualNetworkSpec{IPv4CIDR: "10.5.0.0/16", NetworkClass: "early"}}),
		site.Named("sub", &api.Subnet{Spec: api.SubnetSpec{VirtualNetwork: "net", IPv4CIDR: "10.5.0.0/24"}}))
	web := s.Up(site.Instance("web", func(spec *api.InstanceSpec) { spec.NetworkAttachments = []api.NetworkAttachment{{Subnet: "sub"}} }))
	assert.Equal(t, "eth1", web.Status.NetworkAttachments[0].Interface)
	places := map[hardware.Kind][]hardware.Place{}
	for _, action := range s.Rack.Journal() {
		places[action.Kind] = action.Places
	}
	assert.True(t, places[hardware.Deploy][0].Provisioning)
	assert.NotEmpty(t, places[hardware.Deploy][1].Subnet)
	assert.Equal(t, []hardware.Place{{}, places[hardware.Deploy][1], {}}, places[hardware.Boot])
	s.Down(web)
}

func TestSubnetWithoutDHCPPutsTheAddressOnTheConfigDrive(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	outcome := s.Apply(site.Instance("web", func(spec *api.InstanceSpec) {
		spec.NetworkAttachments = []api.NetworkAttachment{{Subnet: "static", Address: "10.0.200.9"}}
	}))
	waiting := site.Await(s.User, "web", waitsFor("NetworkMissing"))
	assert.Contains(t, waiting.Status.Condition(api.ConditionReady).Message, `"static" does not exist`)
	assert.Nil(t, waiting.Status.Host)

	s.Apply(site.Named("static", &api.Subnet{Spec: api.SubnetSpec{VirtualNetwork: "default", IPv4CIDR: "10.0.200.0/24", DHCP: new(false)}}))
	assert.Equal(t, "10.0.200.9", s.Reach(outcome).(*api.Instance).Status.PrimaryAddress)
	drive := string(s.Show("host-1").ConfigDrive)
	for _, want := range []string{`"ip_address":"10.0.200.9"`, `"netmask":"255.255.255.0"`, `"gateway":"10.0.200.1"`} {
		assert.Contains(t, drive, want)
	}
}

func TestAutomaticAddressGoesBeforeThePowerDoes(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	byHand := site.Named("mine", &api.ExternalIP{Spec: api.ExternalIPSpec{Pool: "default"}})
	s.Apply(byHand)
	web := s.Up(site.Instance("web", func(spec *api.InstanceSpec) { spec.AutoExternalIP = true }))
	assert.NotEmpty(t, web.Status.ExternalAddress)
	s.Down(web)
	var order []string
	for event, err := range s.Client.Replay(s.Ctx(), client.Filter{}) {
		require.NoError(t, err)
		if event.What() == events.Deleted || event.What() == events.PoweredOff || event.What() == events.Deleting {
			order = append(order, event.Kind()+" "+string(event.What()))
		}
	}
	assert.Equal(t, []string{
		"instance deleting", "externalipattachment deleting", "externalipattachment deleted",
		"externalip deleting", "externalip deleted", "instance powered-off", "instance deleted",
	}, order)
	assert.Equal(t, api.PhaseReady, site.Get[*api.ExternalIP](s.User, "mine").Status.Phase)
}

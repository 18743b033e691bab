//go:build real

package metal3

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers/hosts/metal3"
	"github.com/metalbus/metalbus/internal/drivers/hosts/metal3/metal3test"
	"github.com/metalbus/metalbus/internal/drivers/networks/netris/netristest"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

func TestAServerIsEnrolledUsedAndRetiredOnMetal3(t *testing.T) {
	t.Parallel()
	const mac = "02:00:00:00:01:00"
	r := &rack{cluster: metal3test.New(t), netris: netristest.Start(t, 1)}
	r.host = r.cluster.Rack("host-1", "right", api.Interface{Name: "eth0", MAC: mac, SwitchName: "leaf1", SwitchPort: "host-1-p0"})
	r.host.OnBoot(func() { _, _ = r.netris.Lease("host-1", "eth0", mac) })
	r.host.OnInspection(func() { assert.Equal(t, netristest.ProvisioningVNet, r.vnet()) })
	r.cluster.Enrol("other", api.Interface{Name: "eth0", MAC: "02:00:00:00:02:00"}).RivalClaim()
	r.serve(t, metal3.Accept{ImageStartsAtOnce: true, MetadataOnlyCleaning: true}, service.Provisioning)
	r.Serve(service.Provisioning) // with it, the site would wait for a host
	server := func(name string, enrol api.Enrol, mac string) *api.Host {
		return site.Named(name, &api.Host{Spec: api.HostSpec{
			Enrol: enrol, HostType: "small", BMC: &api.BMC{Address: "ipmi://127.0.0.1:6230", CredentialsSecret: "bmc-host-1"},
			Ports: []api.HostPort{{MAC: mac, Name: "eth0", Switch: "leaf1", SwitchPort: "host-1-p0"}},
		}})
	}
	says := func(reason string) {
		site.Await(r.Admin, "host-1", site.Says[*api.Host](api.ConditionEnrolled, reason))
	}
	offered := func(inspections int64) *api.Host {
		return site.Await(r.Admin, "host-1", func(h *api.Host) bool { return resource.Obstacle(h) == "" && h.Status.Inspection.Serial == inspections })
	}

	site.Await(r.Admin, "other", site.In[*api.Host](api.PhaseUnavailable))
	r.Admin.Apply(site.BMCLogin("host-1", "wrong"))
	twin := server("twin", api.EnrolErase, "02:00:00:00:02:00")
	_, err := r.Admin.Client.Wait(r.Ctx(), client.GoalOf(r.Admin.Apply(twin)))
	require.ErrorContains(t, err, "02:00:00:00:02:00 of host other")
	r.Admin.Down(twin)
	r.Admin.Apply(server("host-1", api.EnrolAdopt, mac))
	says("RegistrationRefused")
	assert.False(t, r.host.Exists())
	r.Admin.Down(server("host-1", api.EnrolAdopt, mac))

	r.Admin.Apply(server("host-1", api.EnrolErase, mac))
	says("WrongPassword")
	r.host.Break(metal3test.FailInspection)
	r.Admin.Apply(site.BMCLogin("host-1", "right"))
	says("Quarantined")
	assert.False(t, r.host.Machine().On)
	r.host.Mend()
	r.Admin.Apply(site.Named("host-1", &api.Host{Spec: api.HostSpec{RecoverTrigger: 1}}))
	says("Enrolled")
	assert.True(t, offered(1).Status.LastWipe.Unproven)
	assert.Len(t, r.cluster.Secrets(), 1, "the wrong login is gone")
	assert.Equal(t, 8, site.Get[*api.Hardware](r.Admin, "host-1").Status.CPUs.Count)

	r.Down(r.Up(site.Instance("web")))
	offered(2)
	h := r.Admin.Reach(r.Admin.Apply(site.Retirement("host-1"))).(*api.Host)
	assert.Equal(t, []string{"metal3.deprovision"}, h.Status.LastWipe.Steps)
	assert.False(t, r.host.Exists())
}

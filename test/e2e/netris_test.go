package e2e

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/drivers/networks/netris/netristest"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func TestALifeCycleOnNetris(t *testing.T) {
	t.Parallel()
	fabric := netristest.Start(t, 1)
	fabric.SetQuirks(netristest.Quirks{NotModified: 31, SettleReads: 1})
	s := site.Start(t, dev.Options{Hosts: 1, Configure: func(c *config.Config) {
		c.NetworkManagers = []config.NetworkManager{fabric.Manager("netris")}
		c.Networking.LeasePollInterval = api.Duration(50 * time.Millisecond)
	}})
	subnet := site.Await(s.User, "default", site.In[*api.Subnet](api.PhaseReady))
	network, before := site.Get[*api.VirtualNetwork](s.User, "default"), fabric.Objects()

	s.Apply(site.Instance("web", func(spec *api.InstanceSpec) { spec.AutoExternalIP = true }))
	port := site.Await(s.User, "web", site.Says[*api.Instance](api.ConditionIPDiscoveryComplete, "WaitingForLease")).Status.NetworkAttachments[0]
	assert.Equal(t, "metalbus-"+subnet.Metadata.UID, fabric.VNetOf("host-1", "eth0"))
	assert.Equal(t, "Edge", port.Enforcement)
	fabric.ExpireLogins()
	address, err := fabric.Lease("host-1", "eth0", port.MAC)
	require.NoError(t, err)
	web := site.Await(s.User, "web", ready)
	assert.Equal(t, address.String(), web.Status.PrimaryAddress)
	assert.Contains(t, fabric.Translations(), "DNAT "+web.Status.ExternalAddress+"/32 "+address.String()+"/32")
	out := netristest.Packet{Protocol: "tcp", From: netip.AddrPortFrom(address, 40000), To: netip.MustParseAddrPort("192.0.2.1:443")}
	require.Eventually(t, func() bool { return fabric.Permits("metalbus-"+network.Metadata.UID, out) }, site.Patience, 10*time.Millisecond)

	// Netris shows nothing new when the host asks for its address again.
	web = s.Up(site.Instance("web", func(spec *api.InstanceSpec) { spec.AutoExternalIP, spec.ReinstallTrigger = true, 1 }))
	assert.Equal(t, address.String(), web.Status.PrimaryAddress)
	assert.Equal(t, 2, s.Show("host-1").Deploys)

	s.Down(web)
	assert.Equal(t, netristest.ProvisioningVNet, fabric.VNetOf("host-1", "eth0"))
	assert.Equal(t, before, fabric.Objects())
}

//go:build real && linux

package packets

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/daemon"
	"github.com/metalbus/metalbus/internal/drivers/networks/ovn/ovntest"
	"github.com/metalbus/metalbus/internal/sim/cabling"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func TestAnInstanceOnOVNIsHeardAfterEachStartAndOutlastsItsGatewayAndTheServices(t *testing.T) {
	t.Parallel()
	r := start(t, dev.Options{Switch: "ovs", Hosts: 1, Without: daemon.Services()})
	machines := ovntest.Start(t, r.cables, ovntest.Gateway1, ovntest.Gateway2, ovntest.Witness)
	site.UseOVN(t, r.Config, machines.Settings)
	r.Config.HTTP.Listen, r.Config.API.HTTP.Listen = "", ""
	r.Config.Networking.LeasePollInterval = api.Duration(100 * time.Millisecond)
	stop := r.Serve(daemon.Services()...)
	site.Await(r.User, "default", site.In[*api.Subnet](api.PhaseReady))
	empty := machines.Facts()

	web := site.Instance("web", external)
	ready := r.Up(web)
	host := hostOf(ready)
	assert.Equal(t, "Unconfirmed", ready.Status.Condition(api.ConditionIPDiscoveryComplete).Reason, "OVN does not say who has asked")
	assert.Equal(t, ready.Status.NetworkAttachments[0].ReservedAddress, ready.Status.PrimaryAddress)

	// A simulated system starts at once, and is silent from then on.
	web.Spec.RestartTrigger++
	r.Apply(web)
	require.Eventually(t, func() bool {
		_ = r.cables.Renew(host) // It may be off.
		now := site.Get[*api.Instance](r.User, "web").Status
		return now.Boot.Serial > ready.Status.Boot.Serial && now.AliveIn == now.Boot.Serial
	}, site.Patience, 100*time.Millisecond)
	address := site.Await(r.User, "web", func(i *api.Instance) bool { return i.Status.IsTrue(api.ConditionExternalAddressReady) }).Status.ExternalAddress
	r.serve(outside, 80)
	out := way(host, outside, cabling.OutsideAddress)
	assert.Equal(t, address, r.reaches(out))

	stop()
	machines.Kill(machines.Active())
	assert.Equal(t, address, r.reaches(out))

	r.Serve(daemon.Services()...)
	r.Down(web)
	assert.Equal(t, empty, machines.Facts())
	require.Eventually(t, func() bool {
		found, _, err := r.Admin.Client.Findings(r.Ctx())
		return err == nil && slices.ContainsFunc(found, func(f events.Finding) bool { return f.Reason == "GatewayDown" })
	}, site.Patience, 100*time.Millisecond)
}

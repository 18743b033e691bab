//go:build real

package metal3

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backendtest"
	"github.com/metalbus/metalbus/internal/drivers/hosts/metal3"
	"github.com/metalbus/metalbus/internal/drivers/hosts/metal3/metal3test"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

var acceptImages = metal3.Accept{ImageStartsAtOnce: true, MetadataOnlyCleaning: true}

func TestAHostThatClusterAPIHasBookedForReuseGoesToNoTenant(t *testing.T) {
	t.Parallel()
	r := newRack(t)
	r.host.Patch(`{"metadata": {"labels": {"infrastructure.cluster.x-k8s.io/node-reuse": "md-storage"}}}`)
	booked := r.host.Record()
	r.serve(t, acceptImages)
	site.Await(r.Admin, "host-1", site.In[*api.Host](api.PhaseUnavailable))
	r.Apply(site.Instance("web"))
	site.Await(r.User, "web", site.Says[*api.Instance](api.ConditionReady, "NoHostAvailable"))
	require.Equal(t, booked, r.host.Record())
}

func TestServersWhoseBMCsShowOneMACAreAllUsable(t *testing.T) {
	t.Parallel()
	// The first name tells that the card is on USB, and the second does not.
	for _, card := range []string{"usb0", "eth9"} {
		r := newRack(t, api.Interface{Name: "eth0", MAC: "52:54:00:00:00:01"}, api.Interface{Name: card, MAC: "be:3a:f2:b6:05:9f"})
		r.netris.AddServer("host-2", "eth0")
		second := r.cluster.Enrol("host-2", api.Interface{Name: "eth0", MAC: "52:54:00:00:00:02"}, r.host.Interfaces[1])
		second.Patch(`{"metadata": {"labels": {"metalbus.io/host-type": "large"}}}`)
		r.serve(t, acceptImages)
		web := r.Up(site.Instance("web"))
		// A change of the other host shows that the inventory has been read since.
		second.Patch(`{"metadata": {"labels": {"metalbus.io/rack": "r2"}}}`)
		other := site.Await(r.Admin, "host-2", func(h *api.Host) bool { return h.Metadata.Labels["metalbus.io/rack"] == "r2" })
		require.Equal(t, api.PhaseAvailable, other.Status.Phase, card)
		require.Equal(t, card != "usb0", len(other.Status.Interfaces) == 2, other.Status.Interfaces)
		r.Down(web)
		site.AwaitAll(r.Admin, func(all map[string]*api.Host) bool {
			return site.Count(all, site.In[*api.Host](api.PhaseAvailable)) == 2
		})
	}
}

func TestAnInstanceWhoseBareMetalHostIsDeletedIsNotReady(t *testing.T) {
	t.Parallel()
	r := start(t, acceptImages)
	r.Up(site.Instance("web"))
	down := func(reason string) {
		site.Await(r.User, "web", func(i *api.Instance) bool {
			return i.Status.Condition(api.ConditionHostManageable).Reason == reason && !i.Status.IsTrue(api.ConditionReady) && i.Status.Power != api.PowerOn
		})
	}
	r.host.Freeze(in("deprovisioning"))
	r.host.Delete()
	down("Altered")
	r.host.Freeze(nil)
	down("Missing")
}

func TestAReinstallFromAWrongURLBringsTheOldSystemBack(t *testing.T) {
	t.Parallel()
	r := start(t, acceptImages)
	web := site.Instance("web")
	r.Up(web)
	tenants := r.vnet()
	r.newBoots()
	r.host.Break(metal3test.RefuseImage)
	web.Spec.ReinstallTrigger = 1
	r.Apply(web)
	backendtest.Poll(t, "for the old system to start", func() bool { return r.host.Machine().Boots == 3 })
	require.Equal(t, []string{tenants}, r.newBoots())
	deploys, wipes := r.host.Counts()
	require.Equal(t, [2]int{1, 0}, [2]int{deploys, wipes})
	r.host.Mend()
	r.Down(web)
	site.Await(r.Admin, "host-1", site.In[*api.Host](api.PhaseAvailable))
	require.Equal(t, 1, r.host.Machine().Wipes)
}

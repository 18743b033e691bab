package networking

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
)

var free = []string{"provisioning", "isolated", "isolated"}

func TestWhichHostsAreTouched(t *testing.T) {
	home, isolated := &api.Wiring{Epoch: 2, Mode: api.WiringProvisioning}, &api.Wiring{Epoch: 2, Mode: api.WiringIsolated}
	for _, c := range []struct {
		phase   api.Phase
		asked   *api.Wiring
		echoed  bool
		touched bool
	}{
		{api.PhaseAvailable, nil, false, true},
		{api.PhaseClaimed, nil, false, true},
		{api.PhaseWiping, nil, false, false},
		{api.PhaseUnavailable, nil, false, false},
		{api.PhaseQuarantined, nil, false, false},
		{api.PhaseAvailable, home, true, true},
		{api.PhaseUnavailable, home, false, true},
		{api.PhaseUnavailable, home, true, false},
		{api.PhaseQuarantined, home, true, false},
		{api.PhaseQuarantined, isolated, true, true},
	} {
		h := &api.Host{Status: api.HostStatus{Status: api.Status{Phase: c.phase}, Wiring: c.asked}}
		if c.echoed {
			h.Status.Wired = &api.Wired{Epoch: c.asked.Epoch, Mode: c.asked.Mode}
		}
		_, touched := wanted(h)
		assert.Equal(t, c.touched, touched, "%+v", c)
	}
}

func TestEachModePutsThePortsInTheirPlaces(t *testing.T) {
	w := newWorld(t)
	w.subnet("back", "main", "10.0.1.0/24")
	w.hosted("web", on("main"), api.NetworkAttachment{Subnet: "back", Primary: true})
	because[*api.Host](w, "web", api.ConditionWired, "Provisioning")
	assert.Equal(t, free, places(w.fabric, "web"))

	assert.False(t, w.move("web", api.WiringImaging).Status.IsTrue(attachments))
	assert.Equal(t, []string{"provisioning", "10.0.1.0/24", "isolated"}, places(w.fabric, "web"))
	assert.True(t, w.move("web", api.WiringAttached).Status.IsTrue(attachments))
	assert.Equal(t, []string{"10.0.0.0/24", "10.0.1.0/24", "isolated"}, places(w.fabric, "web"))
	assert.False(t, w.port("web", 0).Untagged().Primary)
	assert.True(t, w.port("web", 1).Untagged().Primary)
	assert.False(t, w.move("web", api.WiringIsolated).Status.IsTrue(attachments))
	assert.Equal(t, []string{"isolated", "isolated", "isolated"}, places(w.fabric, "web"))
	w.destroy("web")
	assert.Equal(t, free, places(w.fabric, "web"))

	count := map[events.What]int{}
	for _, what := range w.happened(resource.KeyFor[*api.Instance](acme, "web")) {
		count[what]++
	}
	assert.Equal(t, 1, count[events.NetworkAttached])
	assert.Equal(t, 1, count[events.NetworkDetached])
	assert.Empty(t, w.logs.All())
}

func TestDeletionThatOvertakesASlowAttachEndsDetached(t *testing.T) {
	w := newWorld(t)
	w.hosted("web", on("main"))
	because[*api.Host](w, "web", api.ConditionWired, "Provisioning")
	entered, release := w.fabric.block("Wire")
	w.ask("web", api.WiringAttached)
	w.reach(entered)
	assert.Contains(t, w.claims(), uid(current[*api.Instance](w, "web"))+".host-web", "the intent precedes the call")

	remove[*api.Instance](w, "web")
	handover := w.ask("web", api.WiringProvisioning)
	w.running("other", on("main"))
	assert.Zero(t, current[*api.Host](w, "web").Status.Wired.Epoch, "nothing is echoed while a call is in flight")
	release()
	w.told("web", handover)
	assert.Equal(t, free, places(w.fabric, "web"))
	assert.Nil(t, current[*api.Host](w, "web").Status.Wired.Owner)
}

func TestDeletionThatOvertakesAnImpossibleAttachEnds(t *testing.T) {
	w := newWorld(t)
	w.hosted("web", on("nowhere"))
	w.ask("web", api.WiringAttached)
	because[*api.Instance](w, "web", attachments, "SubnetNotFound")
	w.destroy("web")
	assert.Equal(t, free, places(w.fabric, "web"))
}

func TestManagersErrorIsOnTheHostAndNotOnTheInstance(t *testing.T) {
	w := newWorld(t)
	mend := w.fabric.fail("Wire")
	w.hosted("web", on("main"))
	handover := w.ask("web", api.WiringAttached)
	assert.Equal(t, errSwitchDown.Error(), because[*api.Host](w, "web", api.ConditionWired, reasonManagerError))
	because[*api.Instance](w, "web", attachments, reasonManagerError)
	mend()
	assert.True(t, w.told("web", handover).Status.IsTrue(attachments))
	for _, event := range w.History(t, resource.Key{Tenant: acme, Kind: "*", Name: "*"}) {
		assert.NotContains(t, string(event.Data), "192.0.2.9")
	}
}

func TestNoPortIsSetWithoutTheLease(t *testing.T) {
	w := newWorld(t)
	w.running("web", on("main"))
	w.leaseLost.Store(true)
	w.ask("web", api.WiringProvisioning)
	because[*api.Host](w, "web", api.ConditionWired, reasonManagerError)
	assert.NotNil(t, w.port("web", 0).Untagged())
}

func TestForcedDeletionQuarantinesAddressesUntilTheHostIsIsolated(t *testing.T) {
	w := newWorld(t, sweeping)
	w.tiny()
	w.running("web", on("tiny"))
	mend := w.fabric.fail("Wire")
	w.ask("web", api.WiringIsolated)
	edit(w, "web", func(i *api.Instance) { i.Metadata.Deletion = &api.Deletion{ForcedAt: resource.Now()} })
	deleted[*api.Instance](w, "web")
	w.restart()

	w.instance("web", on("tiny"))
	w.assign("web", "second")
	because[*api.Instance](w, "web", attachments, "SubnetFull")
	w.awaitCalls("Audit", 3)
	assert.Empty(t, current[*api.Instance](w, "web").Status.NetworkAttachments[0].ReservedAddress)
	require.NoError(t, w.Log.Sync(t.Context()))
	assert.Contains(t, records.Reports(w.Log).Get("networking").Findings[0].Problem, "quarantined")

	mend()
	assert.Equal(t, "10.0.9.2", w.reservedAddress("web"))
	assert.Nil(t, w.port("web", 0).Untagged())
}

func TestHostThatLosesItsRecordKeepsItsSubnetClaimed(t *testing.T) {
	w := newWorld(t)
	w.running("web", on("main"))
	end := &api.Deletion{ForcedAt: resource.Now(), FinishedAt: resource.Now()}
	edit(w, "web", func(h *api.Host) { h.Metadata.Deletion = end })
	edit(w, "web", func(i *api.Instance) { i.Metadata.Deletion = end })
	w.restart()
	remove[*api.Subnet](w, "main")
	assert.Contains(t, because[*api.Subnet](w, "main", api.ConditionReady, "InUse"), "not yet confirmed off the network")

	w.fabric.with(func() { // a host that is found again counts its epochs anew
		wiring := w.fabric.hosts["web"]
		wiring.Epoch = 0
		w.fabric.hosts["web"] = wiring
	})
	w.host("web")
	deleted[*api.Subnet](w, "main")
}

func TestOldManagerLetsGoBeforeTheNewOneSetsThePorts(t *testing.T) {
	other := newFake(t)
	w := newWorld(t, func(w *world) { w.register("other", fabric.RoleFabric, other) })
	create(w, "other", &api.NetworkClass{Spec: api.NetworkClassSpec{FabricManager: "other"}})
	w.network("other", "other")
	w.subnet("other", "other", "10.0.5.0/24")
	w.hosted("web", on("other"))
	because[*api.Host](w, "web", api.ConditionWired, "Provisioning")

	entered, release := w.fabric.block("Wire")
	handover := w.ask("web", api.WiringAttached)
	w.reach(entered)
	assert.Empty(t, places(other, "web"))
	release()
	w.told("web", handover)
	assert.Equal(t, []string{"isolated", "isolated", "isolated"}, places(w.fabric, "web"))
	w.destroy("web")
	assert.Equal(t, free, places(other, "web"))
}

func TestLeaseIsStoredOnceAndOnlyForTheCurrentHandOver(t *testing.T) {
	w := newWorld(t)
	i := w.running("web", on("main"))
	lease := fabric.Lease{MAC: i.Status.NetworkAttachments[0].MAC, Address: "10.0.0.2", Handover: i.Status.Wiring.Handover}
	stored := func() map[string]*fabric.Lease {
		require.NoError(t, w.Log.Sync(t.Context()))
		return records.Leases(w.Log).List()
	}
	var taken func() error
	w.fabric.with(func() {
		tell := w.fabric.taken
		taken = func() error { return tell(t.Context(), lease) }
	})
	require.NoError(t, taken())
	require.NoError(t, taken())
	assert.Equal(t, map[string]*fabric.Lease{records.LeaseKey(lease.MAC): &lease}, stored())
	assert.EqualValues(t, 1, w.messages("metalbus.internal.lease.>"))

	w.move("web", api.WiringProvisioning)
	assert.Empty(t, stored())
	assert.ErrorIs(t, taken(), errStaleLease)
	assert.Empty(t, stored())
}

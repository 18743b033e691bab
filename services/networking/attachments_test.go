package networking

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
)

func withLinks(w *world) { w.fabric.traits.Bonds, w.fabric.traits.Tags = true, true }

func at(port string, a api.NetworkAttachment) api.NetworkAttachment { a.Interface = port; return a }
func tagged(a api.NetworkAttachment) api.NetworkAttachment          { a.Tagged = true; return a }
func primary(a api.NetworkAttachment) api.NetworkAttachment         { a.Primary = true; return a }

func (w *world) reattach(name string, attachments ...api.NetworkAttachment) {
	respecify(w, name, func(i *api.Instance) { i.Spec.NetworkAttachments = attachments })
}

func (w *world) rewired(name string) *api.Instance {
	w.t.Helper()
	return await(w, name, func(i *api.Instance) bool { return i.Status.Wiring.Generation == i.Metadata.Generation })
}

func TestARemovedAddressIsGivenAgainOnlyOnceNoPortHasIt(t *testing.T) {
	w := newWorld(t, withLinks)
	w.tiny()
	w.running("web", primary(on("main")), tagged(on("tiny")))
	w.hosted("next", on("tiny"))
	entered, release := w.fabric.block("Wire")
	w.reattach("web", on("main"))
	w.reach(entered)
	await(w, "web", func(i *api.Instance) bool { return len(i.Status.NetworkAttachments) == 1 })
	subnet := uid(current[*api.Subnet](w, "tiny"))
	assert.Equal(t, "web", w.claims()[subnet+".10.0.9.2"].Holder.Name)
	release()
	assert.Equal(t, "10.0.9.2", w.reservedAddress("next"))
	assert.Len(t, w.port("web", 0).Attachments, 1)
}

func TestARemovedAddressIsKeptWhileAnExternalAddressMayLeadThere(t *testing.T) {
	w := newWorld(t)
	w.tiny()
	w.pool("public", "198.51.100.0/24")
	w.address("a", "")
	w.forwarding("in", "a", "web")
	w.running("web", on("tiny"))
	w.externalAddress("web")
	mend := w.fabric.fail("RemoveTranslation")
	w.reattach("web", on("main"))
	w.rewired("web")
	w.restart()
	w.awaitCalls("RemoveTranslation", 2)
	w.hosted("next", on("tiny"))
	because[*api.Instance](w, "next", api.ConditionNetworkAttachmentsReady, "SubnetFull")
	mend()
	assert.Equal(t, "10.0.9.2", w.reservedAddress("next"))
	assert.Empty(t, w.fabric.snapshot().translations)
}

func TestAGroupStaysInForceWhenTheAddressThatWasClaimedWithItGoes(t *testing.T) {
	w := newWorld(t)
	w.tiny()
	w.group("ssh", 22)
	ready[*api.SecurityGroup](w, "ssh")
	w.running("web", at("eth1", on("tiny")), at("eth0", primary(on("main", "ssh"))))
	remove[*api.SecurityGroup](w, "ssh")
	w.reattach("web", at("eth0", on("main", "ssh")))
	remove[*api.Subnet](w, "tiny")
	deleted[*api.Subnet](w, "tiny")
	w.forget()
	w.restart()
	w.until(func() bool { return len(w.fabric.hosts["web"].Links) > 0 })
	assert.Len(t, w.port("web", 0).Untagged().Ingress, 1)
	w.destroy("web")
	deleted[*api.SecurityGroup](w, "ssh")
}

func TestADeferredChangeLeavesTheWiringAsItIsAcrossARestart(t *testing.T) {
	bonded := on("main")
	bonded.Bond = &api.Bond{Interfaces: []string{"eth0", "eth1"}}
	for n, c := range []struct {
		spec         []api.NetworkAttachment
		reason, says string
	}{
		{[]api.NetworkAttachment{at("ib0", on("main"))}, "InterfaceMissing", "spec.networkAttachments[0] cannot be put on a host without interface ib0"},
		{[]api.NetworkAttachment{bonded}, "NotSupported", `the manager "fake" cannot set up eth0+eth1`},
		{[]api.NetworkAttachment{primary(on("main")), tagged(on("tiny"))}, "NotSupported", `[1].tagged: the manager "fake" has no tagged subnets`},
		{[]api.NetworkAttachment{on("tiny")}, "SubnetFull", `"tiny" is full`},
		{[]api.NetworkAttachment{at("eth1", on("main", "absent"))}, "SecurityGroupNotFound", `"absent" does not exist`},
	} {
		t.Run(fmt.Sprint(n, c.reason), func(t *testing.T) {
			w := newWorld(t)
			w.tiny()
			w.group("ssh", 22)
			w.running("other", on("tiny"))
			before := w.running("web", on("main", "ssh"))
			wiring := w.fabric.snapshot().hosts["web"]

			w.reattach("web", c.spec...)
			assert.Contains(t, because[*api.Instance](w, "web", api.ConditionAttachmentsChanged, c.reason), c.says)
			w.forget()
			w.restart()
			w.until(func() bool { return len(w.fabric.hosts["web"].Links) > 0 })
			assert.Equal(t, wiring, w.fabric.snapshot().hosts["web"])
			assert.True(t, current[*api.Instance](w, "web").Status.IsTrue(api.ConditionNetworkAttachmentsReady))

			w.reattach("web", on("main", "ssh"))
			assert.Equal(t, before.Status.NetworkAttachments, w.rewired("web").Status.NetworkAttachments)
		})
	}
}

func TestTwoLinksOnOneSubnetKeepTheirAddressesThroughAReorderingAndAChangeOfHost(t *testing.T) {
	w := newWorld(t, withLinks)
	bonded := on("main")
	bonded.Bond = &api.Bond{Interfaces: []string{"eth1", "eth2"}}
	addresses := func(i *api.Instance) []string {
		return []string{i.Status.NetworkAttachments[0].ReservedAddress, i.Status.NetworkAttachments[1].ReservedAddress}
	}
	require.Equal(t, []string{"10.0.0.2", "10.0.0.3"}, addresses(w.running("web", primary(on("main")), bonded)))
	w.reattach("web", bonded, primary(on("main")))
	assert.Equal(t, []string{"10.0.0.3", "10.0.0.2"}, addresses(w.rewired("web")))

	w.leave("web")
	await(w, "web", func(i *api.Instance) bool { return i.Status.NetworkAttachments[0].MAC == "" })
	w.assign("web", "spare")
	assert.Equal(t, []string{"10.0.0.3", "10.0.0.2"}, addresses(w.boot("web")))
}

func TestASubnetThatIsBeingDeletedTakesNoFurtherAttachment(t *testing.T) {
	w := newWorld(t)
	w.running("web", on("main"))
	remove[*api.Subnet](w, "main")
	w.reattach("web", primary(on("main")), at("eth1", on("main")))
	because[*api.Instance](w, "web", api.ConditionAttachmentsChanged, "SubnetDeleting")
}

func TestEachSubnetOfALinkHasItsOwnLeaseUntilItIsRemoved(t *testing.T) {
	w := newWorld(t, withLinks)
	w.tiny()
	i := w.running("web", primary(on("main")), tagged(on("tiny")))
	untagged, other := leaseOf(i), leaseOf(i)
	other.Address = "10.0.9.2"
	stored := func() map[string]*fabric.Lease {
		require.NoError(t, w.Log.Sync(t.Context()))
		return records.Leases(w.Log).List()
	}
	require.NoError(t, w.take(untagged))
	require.NoError(t, w.take(other))
	key := records.LeaseKey(untagged.MAC)
	assert.Equal(t, map[string]*fabric.Lease{key: &untagged, records.AttachmentLeaseKey(i.Status.NetworkAttachments[1]): &other}, stored())

	entered, release := w.fabric.block("Wire")
	w.reattach("web", on("main"))
	w.reach(entered)
	require.NoError(t, w.take(other), "a renewal may come before the port is set")
	release()
	assert.Equal(t, map[string]*fabric.Lease{key: &untagged}, stored())
}

func TestABondWithAProvisioningPortIsApartWhileTheHostIsImaged(t *testing.T) {
	w := newWorld(t, withLinks)
	w.tiny()
	bonded := primary(on("main"))
	bonded.Bond = &api.Bond{Interfaces: []string{"eth1", "eth0"}}
	w.hosted("web", tagged(on("tiny")), bonded)
	w.move("web", api.WiringImaging)
	assert.Equal(t, []string{"provisioning", "isolated", "isolated"}, places(w.fabric, "web"))

	w.move("web", api.WiringAttached)
	bond := w.port("web", 0)
	require.Len(t, w.fabric.snapshot().hosts["web"].Links, 2)
	assert.Equal(t, []any{"eth1", "eth0", api.BondLACP}, []any{bond.Name, bond.Others[0].Name, bond.Bonding})
	for _, a := range bond.Attachments {
		assert.Equal(t, []bool{a.Primary, a.Primary}, []bool{!a.Tagged, a.Named}, "of two on one network, the primary one has the name")
	}
}

func TestAManagerWithoutVLANsRefusesTheOperatorsChoiceOfOne(t *testing.T) {
	w := newWorld(t, func(w *world) { w.register("bare", fabric.RoleFabric, bare{w.fabric}) })
	create(w, "bare", &api.NetworkClass{Spec: api.NetworkClassSpec{FabricManager: "bare"}})
	w.network("bare", "bare")
	create(w, "old", &api.Subnet{Spec: api.SubnetSpec{VirtualNetwork: "bare", IPv4CIDR: "10.0.5.0/24", VLAN: 120}})
	assert.Contains(t, because[*api.Subnet](w, "old", api.ConditionFailed, "NotSupported"), "spec.vlan")
}

package networking

import (
	"fmt"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/pkg/api"
)

// naming is a manager whose gateways resolve names.
type naming struct{ *fake }

func (naming) Resolvers(s fabric.Subnet) []netip.Addr { return []netip.Addr{s.Gateway} }

func TestDispatchNamesWhatIsWrongWithAClass(t *testing.T) {
	managers := []fabric.Manager{
		{Name: "linux", Role: fabric.RoleFabric, Capabilities: []string{"dualStack"}, Driver: naming{&fake{traits: fabric.Traits{IPv6: true, PeerGroups: true}}}},
		{Name: "six", Role: fabric.RoleFabric, Capabilities: []string{"ipv6"}},
		{Name: "ovn", Role: fabric.RoleK8s, Capabilities: []string{"ipv4", "ipv6"}},
	}
	for _, c := range []struct {
		fabric, k8s, main, problem string
		capabilities               []string
	}{
		{fabric: "linux", main: "linux", capabilities: []string{"ipv4", "ipv6", "dualStack", "fromGroup", "names"}},
		{fabric: "linux", k8s: "ovn", main: "linux", capabilities: []string{"ipv4", "names"}},
		{k8s: "ovn", main: "ovn", capabilities: []string{"ipv4"}},
		{problem: "names no manager"},
		{fabric: "ovn", problem: `no fabric manager named "ovn" is configured (there are: linux, six)`},
		{fabric: "linux", k8s: "cilium", problem: `no k8s manager named "cilium"`},
		{fabric: "six", problem: `manager "six" lacks the capability ipv4`},
	} {
		r, err := dispatch(managers, &api.NetworkClass{Spec: api.NetworkClassSpec{FabricManager: c.fabric, K8sManager: c.k8s}})
		if c.problem != "" {
			assert.ErrorContains(t, err, c.problem)
			continue
		}
		require.NoError(t, err)
		assert.Equal(t, c.main, r.main().Name)
		assert.Equal(t, c.capabilities, r.capabilities())
	}
}

func TestUnknownManagerFailsTheClassAndItsNetworks(t *testing.T) {
	w := newWorld(t)
	create(w, "odd", &api.NetworkClass{Spec: api.NetworkClassSpec{FabricManager: "netris"}})
	w.network("other", "odd")
	assert.Contains(t, because[*api.NetworkClass](w, "odd", api.ConditionFailed, "UnknownManager"), `"netris"`)
	assert.Contains(t, because[*api.VirtualNetwork](w, "other", api.ConditionFailed, "UnknownManager"), `"netris"`)
	remove[*api.VirtualNetwork](w, "other")
	deleted[*api.VirtualNetwork](w, "other")
}

func TestSubnetGoesToBothManagersAndItsNetworkToTheFabric(t *testing.T) {
	k8s := newFake(t)
	w := newWorld(t, func(w *world) { w.register("ovn", fabric.RoleK8s, k8s) })
	create(w, "both", &api.NetworkClass{Spec: api.NetworkClassSpec{FabricManager: "fake", K8sManager: "ovn"}})
	w.network("other", "both")
	id := uid(ready[*api.VirtualNetwork](w, "other"))
	assert.Empty(t, k8s.snapshot().networks)
	k8s.with(func() { k8s.networks[id] = fabric.Network{} })

	id = uid(w.subnet("shared", "other", "10.0.1.0/24"))
	ready[*api.Subnet](w, "shared")
	assert.Contains(t, w.fabric.snapshot().subnets, id)
	assert.Contains(t, k8s.snapshot().subnets, id)
	remove[*api.Subnet](w, "shared")
	deleted[*api.Subnet](w, "shared")
	assert.NotContains(t, w.fabric.snapshot().subnets, id)
	assert.Empty(t, k8s.snapshot().subnets)
}

func TestClassWithOnlyAK8sManagerHasNetworksButNoHostsOrNAT(t *testing.T) {
	k8s := newFake(t)
	w := newWorld(t, func(w *world) { w.register("ovn", fabric.RoleK8s, k8s) })
	create(w, "pods", &api.NetworkClass{Spec: api.NetworkClassSpec{K8sManager: "ovn"}})
	w.network("pods", "pods")
	w.subnet("pods", "pods", "10.0.0.0/24")
	ready[*api.Subnet](w, "pods")
	assert.Len(t, k8s.snapshot().subnets, 1)

	w.nat("out", "pods", "none")
	because[*api.NATGateway](w, "out", api.ConditionFailed, "NoFabricManager")
	w.instance("web", on("pods"))
	because[*api.Instance](w, "web", attachments, "NoFabricManager")
}

func TestManagerWithoutAnInterfaceSaysWhatItCannotDo(t *testing.T) {
	w := newWorld(t, func(w *world) { w.register("bare", fabric.RoleFabric, bare{w.fabric}) })
	create(w, "bare", &api.NetworkClass{Spec: api.NetworkClassSpec{FabricManager: "bare"}})
	w.network("bare", "bare")
	create(w, "public", &api.ExternalIPPool{Spec: api.ExternalIPPoolSpec{CIDRs: []string{"198.51.100.0/24"}, NetworkClass: "bare"}})
	w.nat("out", "bare", "none")
	const cannot = `the fabric manager "bare" cannot serve external addresses`
	assert.Equal(t, cannot, because[*api.ExternalIPPool](w, "public", api.ConditionFailed, "NotSupported"))
	assert.Equal(t, cannot, because[*api.NATGateway](w, "out", api.ConditionFailed, "NotSupported"))
}

func TestNetworkKeepsItsClassWhenTheDefaultMoves(t *testing.T) {
	other := newFake(t)
	w := newWorld(t, func(w *world) { w.register("other", fabric.RoleFabric, other) })
	create(w, "next", &api.NetworkClass{Spec: api.NetworkClassSpec{FabricManager: "other", Default: true}})
	because[*api.NetworkClass](w, "next", api.ConditionFailed, "DuplicateDefault")
	respecify(w, "standard", func(c *api.NetworkClass) { c.Spec.Default = false })
	ready[*api.NetworkClass](w, "next")
	w.restart()

	w.network("new", "")
	w.subnet("more", "main", "10.0.1.0/24")
	assert.Equal(t, "next", ready[*api.VirtualNetwork](w, "new").Status.NetworkClass)
	more := ready[*api.Subnet](w, "more")
	assert.Contains(t, w.fabric.snapshot().subnets, uid(more))
	remove[*api.NetworkClass](w, "standard")
	assert.Contains(t, because[*api.NetworkClass](w, "standard", api.ConditionReady, "InUse"), `VirtualNetwork "main" of tenant acme`)
}

func TestReferenceToSomethingAbsentWaitsAndSaysForWhat(t *testing.T) {
	w := newWorld(t)
	w.subnet("backend", "later", "10.0.1.0/24")
	assert.Equal(t, `spec.virtualNetwork: "later" does not exist in tenant acme (there are: main)`,
		because[*api.Subnet](w, "backend", api.ConditionReady, "VirtualNetworkNotFound"))
	w.instance("web", on("main"), on("bakend"))
	assert.Equal(t, `spec.networkAttachments[1].subnet: "bakend" does not exist in tenant acme (there are: backend, main)`,
		because[*api.Instance](w, "web", attachments, "SubnetNotFound"))
	w.network("later", "")
	assert.Equal(t, "10.0.1.1", ready[*api.Subnet](w, "backend").Status.Gateway)
}

func TestSubnetOutsideItsNetworkFails(t *testing.T) {
	w := newWorld(t)
	for name, cidr := range map[string]string{"beside": "10.1.0.0/24", "around": "10.0.0.0/8"} {
		w.subnet(name, "main", cidr)
		because[*api.Subnet](w, name, api.ConditionFailed, "OutsideNetwork")
	}
}

func TestOldestOfOverlappingSubnetsWinsAndTheNextFollowsIt(t *testing.T) {
	w := newWorld(t)
	for n := range 8 {
		w.subnet(fmt.Sprint("s", n), "later", "10.0.1.0/24")
	}
	w.network("later", "")
	ready[*api.Subnet](w, "s0")
	for n := 1; n < 8; n++ {
		assert.Contains(t, because[*api.Subnet](w, fmt.Sprint("s", n), api.ConditionFailed, "Overlap"), `Subnet "s0"`)
	}
	remove[*api.Subnet](w, "s0")
	ready[*api.Subnet](w, "s1")
}

func TestSubnetThatHasItsRangeKeepsItFromAnOlderOne(t *testing.T) {
	w := newWorld(t)
	w.stop()
	w.subnet("older", "main", "10.0.0.0/23")
	edit(w, "older", func(n *api.Subnet) { n.Metadata.CreatedAt = n.Metadata.CreatedAt.AddDate(-1, 0, 0) })
	w.start()
	assert.Contains(t, because[*api.Subnet](w, "older", api.ConditionFailed, "Overlap"), `Subnet "main"`)
	ready[*api.Subnet](w, "main")
}

func TestSegmentInUseIsNeverGivenOutAndOursOnlyAfterConfirmedRemoval(t *testing.T) {
	w := newWorld(t, func(w *world) { w.fabric.last, w.fabric.foreign[100] = 101, true })
	id := uid(w.subnet("next", "main", "10.0.1.0/24"))
	because[*api.Subnet](w, "next", api.ConditionReady, "NoSegmentFree")

	mend := w.fabric.fail("RemoveSubnet")
	remove[*api.Subnet](w, "main")
	assert.NotContains(t, because[*api.Subnet](w, "main", api.ConditionReady, reasonManagerError), "192.0.2.9")
	w.restart()
	w.awaitCalls("RemoveSubnet", 2)
	assert.False(t, current[*api.Subnet](w, "next").Status.IsTrue(api.ConditionReady))
	mend()
	ready[*api.Subnet](w, "next")
	assert.Equal(t, 101, w.fabric.snapshot().subnets[id].Segment)
}

func TestClaimThatADeletionOvertookIsGivenBack(t *testing.T) {
	var armed atomic.Bool
	w := newWorld(t, func(w *world) {
		w.options.Around = func(subject string, write func() error) error {
			if strings.HasPrefix(subject, "metalbus.internal.claim.") && armed.CompareAndSwap(true, false) {
				remove[*api.Subnet](w, "main")
			}
			return write()
		}
	})
	armed.Store(true)
	w.hosted("web", on("main"))
	deleted[*api.Subnet](w, "main")
	because[*api.Instance](w, "web", attachments, "SubnetNotFound")
	for _, event := range w.History(t, resource.KeyFor[*api.Instance](acme, "web")) {
		assert.NotContains(t, string(event.Data), "reservedAddress")
	}
}

func TestSlowCallHoldsUpNoOtherSubnet(t *testing.T) {
	w := newWorld(t)
	entered, release := w.fabric.block("EnsureSubnet")
	w.subnet("slow", "main", "10.0.1.0/24")
	w.reach(entered)
	w.subnet("quick", "main", "10.0.2.0/24")
	ready[*api.Subnet](w, "quick")

	remove[*api.Subnet](w, "slow")
	release()
	deleted[*api.Subnet](w, "slow")
	assert.Len(t, w.fabric.snapshot().subnets, 2)
}

func TestDeletionWaitsForUsersAndTakesNoNewOne(t *testing.T) {
	w := newWorld(t)
	old := uid(current[*api.Subnet](w, "main"))
	w.running("web", on("main"))
	remove[*api.Subnet](w, "main")
	assert.Contains(t, because[*api.Subnet](w, "main", api.ConditionReady, "InUse"), `Instance "web"`)
	w.hosted("late", on("main"))
	because[*api.Instance](w, "late", attachments, "SubnetDeleting")

	w.destroy("web")
	deleted[*api.Subnet](w, "main")
	w.subnet("main", "main", "10.0.7.0/24")
	assert.Equal(t, "10.0.7.2", w.reservedAddress("late"))
	assert.NotContains(t, w.fabric.snapshot().subnets, old)
}

func TestUsersThatLeaveOneByOneDoNotEachMakeAnEvent(t *testing.T) {
	const users = 60
	w := newWorld(t)
	w.network("busy", "")
	name := func(n int) string { return fmt.Sprintf("group-%02d", n) }
	for n := range users {
		create(w, name(n), &api.SecurityGroup{Spec: api.SecurityGroupSpec{VirtualNetwork: "busy"}})
	}
	for n := range users {
		ready[*api.SecurityGroup](w, name(n))
	}
	remove[*api.VirtualNetwork](w, "busy")
	because[*api.VirtualNetwork](w, "busy", api.ConditionReady, "InUse")
	for n := range users {
		remove[*api.SecurityGroup](w, name(n))
		deleted[*api.SecurityGroup](w, name(n))
	}
	deleted[*api.VirtualNetwork](w, "busy")
	// About 12 of them change whom the network names.
	assert.Less(t, len(w.happened(resource.KeyFor[*api.VirtualNetwork](acme, "busy"))), 45)
}

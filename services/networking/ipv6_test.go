package networking

import (
	"context"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/pkg/api"
)

func withIPv6(w *world) { w.fabric.traits.IPv6, w.fabric.traits.PeerGroups = true, true }

func (w *world) network6(name, cidr string) {
	create(w, name, &api.VirtualNetwork{Spec: api.VirtualNetworkSpec{IPv4CIDR: "10.0.0.0/16", IPv6CIDR: cidr}})
}

func (w *world) subnet6(name, network, cidr, cidr6 string) {
	create(w, name, &api.Subnet{Spec: api.SubnetSpec{VirtualNetwork: network, IPv4CIDR: cidr, IPv6CIDR: cidr6}})
}

// addIPv6 gives it to the network and the subnet "main".
func (w *world) addIPv6(cidr string) {
	respecify(w, "main", func(n *api.Subnet) { n.Spec.IPv6CIDR = api.IPv6Auto })
	respecify(w, "main", func(n *api.VirtualNetwork) { n.Spec.IPv6CIDR = cidr })
}

// awaitAttachment waits until the first port of a host is wired so.
func (w *world) awaitAttachment(host string, holds func(fabric.Attachment) bool) (found fabric.Attachment) {
	w.t.Helper()
	w.until(func() bool {
		for _, a := range w.fabric.hosts[host].Attachments() {
			found = *a
			return holds(found)
		}
		return false
	})
	return found
}

func TestRangesAreDividedInOrder(t *testing.T) {
	parts := partsOf(56, netip.MustParsePrefix("2001:db8::/40"), netip.MustParsePrefix("fd00:0:0:100::/56"))
	assert.Equal(t, 1<<16+1, parts.Size)
	for i, want := range map[int]string{0: "2001:db8::/56", 257: "2001:db8:1:100::/56", 1<<16 - 1: "2001:db8:ff:ff00::/56", 1 << 16: "fd00:0:0:100::/56"} {
		assert.Equal(t, want, parts.Item(i))
	}
}

func TestARoutedRangeHasOneOwnerAndRestsOnceItsNetworkIsRemoved(t *testing.T) {
	w := newWorld(t, withIPv6, sweeping)
	w.network6("first", api.IPv6Auto)
	because[*api.VirtualNetwork](w, "first", api.ConditionReady, "NoPool")
	w.pool("public", "198.51.100.7/32", "2001:db8::/56")
	first := ready[*api.VirtualNetwork](w, "first")
	assert.Equal(t, []string{"2001:db8::/56", "public"}, []string{first.Status.IPv6CIDR, first.Status.IPv6Pool})
	built := w.fabric.snapshot().networks[uid(first)]
	assert.Equal(t, []any{"2001:db8::/56", true}, []any{built.CIDR6.String(), built.Routed})
	await(w, "public", func(p *api.ExternalIPPool) bool { return p.Status.IPv6Total == 1 && p.Status.IPv6Allocated == 1 })
	w.address("web", "")
	assert.Equal(t, "198.51.100.7", ready[*api.ExternalIP](w, "web").Status.Address, "the families are counted apart")
	remove[*api.ExternalIP](w, "web")

	w.restart()
	logtest.Create(t, w.Log, "other", "second", &api.VirtualNetwork{Spec: first.Spec})
	second := func(reason string) *api.VirtualNetwork {
		return logtest.Await(t, w.Log, "other", "second", func(n *api.VirtualNetwork) bool { return n.Status.Condition(api.ConditionReady).Reason == reason })
	}
	second("PoolFull")
	entered, release := w.fabric.block("RemoveNetwork")
	remove[*api.VirtualNetwork](w, "first")
	w.reach(entered)
	assert.Contains(t, w.claims(), ipv6Of(current[*api.ExternalIPPool](w, "public")).UID+".2001:db8::/56")
	release()
	deleted[*api.VirtualNetwork](w, "first")
	w.restart()
	w.network6("again", api.IPv6Auto)
	assert.Equal(t, "2001:db8::/56", ready[*api.VirtualNetwork](w, "again").Status.IPv6CIDR, "its own tenant gets it back, ahead of one who waits")
	remove[*api.VirtualNetwork](w, "again")
	deleted[*api.VirtualNetwork](w, "again")
	require.NoError(t, rests(w.Log).Update(t.Context(), "2001:db8::", func(r *rest) (*rest, error) { r.Until = time.Now(); return r, nil }))
	assert.Equal(t, "2001:db8::/56", second("Built").Status.IPv6CIDR)

	deleted[*api.ExternalIP](w, "web")
	remove[*api.ExternalIPPool](w, "public")
	assert.Contains(t, because[*api.ExternalIPPool](w, "public", api.ConditionReady, "InUse"), `VirtualNetwork "second" of tenant other`)
	logtest.Delete[*api.VirtualNetwork](t, w.Log, "other", "second")
	deleted[*api.ExternalIPPool](w, "public")
}

func TestAPoolWithOnlyIPv6GivesNoExternalAddress(t *testing.T) {
	w := newWorld(t, withIPv6)
	w.pool("six", "2001:db8::/48")
	assert.Equal(t, 256, ready[*api.ExternalIPPool](w, "six").Status.IPv6Total)
	for name, pool := range map[string]string{"any": "", "named": "six"} {
		w.address(name, pool)
		because[*api.ExternalIP](w, name, api.ConditionReady, "NoPool")
	}
}

func TestASubnetGetsTheFirstRangeThatNoOtherHasOrAsksFor(t *testing.T) {
	w := newWorld(t, withIPv6)
	w.subnet6("asks", "lab", "10.0.0.0/24", "fd00::/64")
	w.subnet6("a", "lab", "10.0.1.0/24", api.IPv6Auto)
	w.network6("lab", "fd00::/63")
	a := ready[*api.Subnet](w, "a")
	assert.Equal(t, []string{"fd00:0:0:1::/64", "fd00:0:0:1::1"}, []string{a.Status.IPv6CIDR, a.Status.IPv6Gateway})
	assert.Equal(t, "fd00::/64", ready[*api.Subnet](w, "asks").Status.IPv6CIDR)
	built := w.fabric.snapshot().subnets[uid(a)]
	assert.Equal(t, []any{"fd00:0:0:1::/64", false}, []any{built.CIDR6.String(), built.Network.Routed})

	w.subnet6("b", "lab", "10.0.2.0/24", api.IPv6Auto)
	assert.Contains(t, because[*api.Subnet](w, "b", api.ConditionFailed, "OutsideNetwork"), "no /64 left")
	w.subnet6("outside", "lab", "10.0.3.0/24", "fd01::/64")
	because[*api.Subnet](w, "outside", api.ConditionFailed, "OutsideNetwork")
	w.subnet6("same", "lab", "10.0.4.0/24", "fd00::/64")
	assert.Contains(t, because[*api.Subnet](w, "same", api.ConditionReady, "Overlap"), `Subnet "asks"`)
	remove[*api.Subnet](w, "a")
	assert.Equal(t, "fd00:0:0:1::/64", ready[*api.Subnet](w, "b").Status.IPv6CIDR)
}

func TestIPv6ThatIsAddedLaterOpensOnlyWhatRulesAskFor(t *testing.T) {
	w := newWorld(t, withIPv6)
	create(w, "web", &api.SecurityGroup{Spec: api.SecurityGroupSpec{
		VirtualNetwork: "main",
		Ingress:        []api.Rule{{Protocol: "tcp", CIDR: "0.0.0.0/0"}, {Protocol: "udp"}, {Protocol: "icmp", CIDR: "2001:db8::/32"}},
		Egress:         []api.Rule{{Protocol: "all", CIDR: "::/0"}},
	}})
	w.subnet("old", "main", "10.0.1.0/24")
	w.running("web", on("main", "web"))
	w.running("old", on("old"))
	rule := func(protocol, peer string) fabric.Rule {
		return fabric.Rule{Protocol: protocol, Peer: netip.MustParsePrefix(peer)}
	}
	before := w.port("web", 0).Untagged()
	assert.Equal(t, []fabric.Rule{rule("tcp", "0.0.0.0/0"), rule("udp", "0.0.0.0/0")}, before.Ingress)
	assert.Equal(t, []fabric.Rule{toNowhere}, before.Egress, "no rule at all would let everything out")

	w.addIPv6("fd00::/48")
	after := w.awaitAttachment("web", func(a fabric.Attachment) bool { return a.Address6().IsValid() })
	assert.Equal(t, "fd00::2", after.Address6().String())
	assert.Equal(t, []fabric.Rule{rule("tcp", "0.0.0.0/0"), rule("udp", "0.0.0.0/0"), rule("udp", "fd00::/48"), rule("icmp", "2001:db8::/32")}, after.Ingress)
	assert.Equal(t, []fabric.Rule{rule("all", "::/0")}, after.Egress)
	old := w.awaitAttachment("old", func(a fabric.Attachment) bool { return a.Subnet.Network.CIDR6.IsValid() })
	assert.False(t, old.Address6().IsValid())
}

func TestARangeThatCannotBeHadHoldsUpNoRunningInstanceAndCanBeWithdrawn(t *testing.T) {
	w := newWorld(t, withIPv6)
	w.group("web", 80)
	w.running("web", on("main", "web"))
	w.addIPv6(api.IPv6Auto)
	because[*api.VirtualNetwork](w, "main", api.ConditionReady, "NoPool")
	because[*api.Subnet](w, "main", api.ConditionReady, "VirtualNetworkNotReady")
	w.restart()
	respecify(w, "web", func(g *api.SecurityGroup) { g.Spec.Ingress = nil })
	w.awaitAttachment("web", func(a fabric.Attachment) bool { return len(a.Ingress) == 0 })

	respecify(w, "main", func(n *api.VirtualNetwork) { n.Spec.IPv6CIDR = "" })
	respecify(w, "main", func(n *api.Subnet) { n.Spec.IPv6CIDR = "" })
	ready[*api.VirtualNetwork](w, "main")
	ready[*api.Subnet](w, "main")
}

func TestAManagerThatLacksSomethingRefusesItByName(t *testing.T) {
	w := newWorld(t)
	w.group("web", 80)
	w.running("web", on("main", "web"))
	assert.Contains(t, because[*api.Subnet](w, "main", api.ConditionReady, "Built"), `"fake" resolves no names`)
	w.pool("six", "2001:db8::/48")
	w.addIPv6("fd00::/48")
	const lacks = `: the fabric manager "fake" lacks the capability `
	assert.Equal(t, "spec.cidrs"+lacks+"ipv6", because[*api.ExternalIPPool](w, "six", api.ConditionFailed, "NotSupported"))
	assert.Equal(t, "spec.ipv6CIDR"+lacks+"ipv6", because[*api.VirtualNetwork](w, "main", api.ConditionFailed, "NotSupported"))
	assert.Equal(t, "spec.ipv6CIDR"+lacks+"ipv6", because[*api.Subnet](w, "main", api.ConditionFailed, "NotSupported"))

	for want, rule := range map[string]api.Rule{
		"spec.egress[0].cidr" + lacks + "ipv6":           {Protocol: "all", CIDR: "::/0"},
		"spec.egress[0].fromGroup" + lacks + "fromGroup": {Protocol: "all", FromGroup: "web"},
	} {
		respecify(w, "web", func(g *api.SecurityGroup) { g.Spec.Ingress, g.Spec.Egress = nil, []api.Rule{rule} })
		await(w, "web", func(g *api.SecurityGroup) bool { return g.Status.Condition(api.ConditionFailed).Message == want })
		a := w.awaitAttachment("web", func(a fabric.Attachment) bool { return len(a.Ingress) == 0 })
		assert.Equal(t, []fabric.Rule{toNowhere}, a.Egress)
		assert.False(t, a.Subnet.Network.CIDR6.IsValid())
	}
}

func TestASubnetUsesItsNetworksResolverUnlessItNamesOthers(t *testing.T) {
	w := newWorld(t, func(w *world) { w.managers[0].Driver = naming{w.fabric} })
	n := ready[*api.Subnet](w, "main")
	assert.Equal(t, []any{"main.internal", []string{"10.0.0.1"}}, []any{n.Status.Domain, n.Status.DNSServers})
	built := w.fabric.snapshot().subnets[uid(n)]
	assert.Equal(t, []any{"main.internal", []netip.Addr{built.Gateway}}, []any{built.Network.Domain, built.DNS})

	respecify(w, "main", func(n *api.Subnet) { n.Spec.DNSServers = []string{"192.0.2.53"} })
	assert.Equal(t, []string{"192.0.2.53"}, ready[*api.Subnet](w, "main").Status.DNSServers)
}

// strayRange is a manager that has a routed network which the log does not know.
type strayRange struct {
	*fake
	start netip.Addr
}

func (s strayRange) Audit(context.Context) ([]fabric.Stamped, error) {
	return []fabric.Stamped{{Kind: "network", ID: "lost", External: s.start}}, nil
}

func TestTheRangeOfAStrayNetworkIsNotGivenOut(t *testing.T) {
	w := newWorld(t, withIPv6, func(w *world) { w.managers[0].Driver = strayRange{w.fabric, netip.MustParseAddr("2001:db8::")} })
	w.pool("public", "198.51.100.7/32", "2001:db8::/55")
	w.network6("lab", api.IPv6Auto)
	assert.Equal(t, "2001:db8:0:100::/56", ready[*api.VirtualNetwork](w, "lab").Status.IPv6CIDR)
	assert.Equal(t, 1, ready[*api.ExternalIPPool](w, "public").Status.Available)
}

func TestARoutedAddressThatNothingCanReachIsSaidUntilAnIPv6RuleAllowsIt(t *testing.T) {
	const condition = api.ConditionExternallyReachable
	w := newWorld(t, withIPv6)
	w.pool("public", "2001:db8::/56")
	w.group("web")
	admit := func(cidr string) {
		respecify(w, "web", func(g *api.SecurityGroup) { g.Spec.Ingress = []api.Rule{{Protocol: "all", CIDR: cidr}} })
	}
	admit("0.0.0.0/0")
	w.running("web", on("main", "web"))
	w.addIPv6(api.IPv6Auto)
	assert.Contains(t, because[*api.Instance](w, "web", condition, "NoIngressRule"), "2001:db8::2")
	admit("::/0")
	await(w, "web", func(i *api.Instance) bool { return i.Status.Condition(condition).Status == "" })
}

func TestARuleWithoutACIDRLetsARoutedAddressOutAndNoOutsiderIn(t *testing.T) {
	w := newWorld(t, withIPv6)
	w.pool("public", "2001:db8::/56")
	all := []api.Rule{{Protocol: "all"}}
	create(w, "web", &api.SecurityGroup{Spec: api.SecurityGroupSpec{VirtualNetwork: "main", Ingress: all, Egress: all}})
	w.running("web", on("main", "web"))
	w.addIPv6(api.IPv6Auto)
	a := w.awaitAttachment("web", func(a fabric.Attachment) bool { return a.Address6().IsValid() })
	var peers []string
	for _, r := range append(a.Ingress, a.Egress...) {
		peers = append(peers, r.Peer.String())
	}
	assert.Equal(t, []string{"0.0.0.0/0", "2001:db8::/56", "0.0.0.0/0", "::/0"}, peers)
	assert.Contains(t, because[*api.Instance](w, "web", api.ConditionExternallyReachable, "NoIngressRule"), "::/0")
}

//go:build real && linux

package linux

import (
	"context"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/miekg/dns"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/sim/cabling"
)

var allTraffic6 = fabric.Rule{Protocol: "all", Peer: cidr("::/0")}

// routed6 is host-1's address once the bed is routed.
const routed6 = "2001:db8:100::b"

func (b *bed) ensureRouted() error {
	b.subnet.Network.CIDR6, b.subnet.Network.Routed, b.subnet.CIDR6 = cidr("2001:db8:100::/56"), true, cidr("2001:db8:100::/64")
	return b.EnsureNetwork(b.Context(), b.subnet.Network)
}

// online6 has host-1 open to all, in a routed range.
func (b *bed) online6() {
	require.NoError(b, b.ensureRouted())
	b.boot(b.attached(1, allTraffic6))
	b.run("host-1", "ip addr add "+routed6+"/64 dev eth0; ip -6 route add default via 2001:db8:100::1 metric 1")
	assert.Equal(b, routed6, b.echoes("host-1", cabling.Outside, cabling.OutsideAddress6, 10))
}

func TestBlockedAndPrivateIPv6RangesAreOutOfReach(t *testing.T) {
	b := newBed(t, cabling.Bridges)
	// The last two stand for 192.0.2.1.
	closed := []string{"fd12::1", "2001:db8:bad::1", "64:ff9b::c000:201", "2002:c000:201::1"}
	for _, address := range append(closed, "fd34::1") {
		b.run(cabling.Outside, "ip addr add "+address+"/128 dev lo")
	}
	b.restart(func(s *Settings) { s.Allowed, s.Blocked = []string{"fd34::/16"}, []string{"2001:db8:bad::/48"} })
	b.online6()
	b.echoes("host-1", cabling.Outside, "fd34::1", 10)
	for _, address := range closed {
		b.silent("host-1", cabling.Outside, address)
	}
	b.silent("host-1", cabling.Provisioning, cabling.ProvisioningAddress6) // which is not behind the uplink
}

func TestFlushedRulesetClosesIPv6UntilTheGuardIsBack(t *testing.T) {
	b := newBed(t, cabling.Bridges)
	b.online6()
	b.stop()
	b.run(cabling.Gateway, "nft flush ruleset")
	b.silent("host-1", cabling.Gateway, cabling.GatewayAddress6)
	b.silent("host-1", cabling.Outside, cabling.OutsideAddress6)

	b.restart(func(*Settings) {})
	b.echoes("host-1", cabling.Outside, cabling.OutsideAddress6, 10)
	b.silent("host-1", cabling.Gateway, cabling.GatewayAddress6)
}

func TestARangeThatTheGatewayCannotRouteIsRefusedWithTheCause(t *testing.T) {
	b := newBed(t, cabling.Bridges)
	const forwarding = "echo %d >/proc/sys/net/ipv6/conf/all/forwarding"
	for want, script := range map[string][2]string{
		"net.ipv6.conf.all.forwarding": {fmt.Sprintf(forwarding, 0), fmt.Sprintf(forwarding, 1)},
		"is an address of the gateway": {"ip addr add 2001:db8:100:7::1/128 dev lo", "ip addr del 2001:db8:100:7::1/128 dev lo"},
		"another route to":             {"ip route add 2001:db8:100::/56 dev uplink", "ip route del 2001:db8:100::/56 dev uplink"},
	} {
		b.run(cabling.Gateway, script[0])
		assert.ErrorContains(t, b.ensureRouted(), want)
		assert.NoError(t, b.wire(b.attached(1)), "the subnet works without the outside")
		b.run(cabling.Gateway, script[1])
	}
	// The operator's route for the pool is no obstacle, even if the pool is this one range.
	b.run(cabling.Gateway, "ip route add unreachable 2001:db8:100::/56")
	b.online6()

	twin := b.subnet.Network
	twin.ID = "twin"
	assert.ErrorContains(t, b.EnsureNetwork(t.Context(), twin), "another route to")
	b.echoes(cabling.Outside, "host-1", routed6, 10)
}

func TestARoutedRangeOutlastsTheLastExternalAddress(t *testing.T) {
	b := newBed(t, cabling.Bridges)
	b.online6()
	require.NoError(t, b.forward("t", "198.51.100.1", "10.0.0.11"))
	b.restart(func(*Settings) {})
	require.NoError(t, b.RemoveTranslation(t.Context(), "t"))
	b.echoes(cabling.Outside, "host-1", routed6, 10)
	b.silent("host-1", cabling.Outside, cabling.OutsideAddress)
}

func TestANarrowUplinkIsReportedToAnIPv6Sender(t *testing.T) {
	b := newBed(t, cabling.Bridges)
	b.online6()
	b.run(cabling.Gateway, "ip link set uplink mtu 1280")
	conn, err := b.rack.Dial(t.Context(), "host-1", "udp", "["+cabling.OutsideAddress6+"]:9")
	require.NoError(t, err)
	defer conn.Close()
	_, err = conn.Write(make([]byte, 1400))
	require.NoError(t, err)
	assert.Eventually(t, func() bool {
		return strings.Contains(b.run("host-1", "ip route get "+cabling.OutsideAddress6), "mtu 1280")
	}, patience, poll)
}

// The kernel has one table of neighbours for all namespaces, so a full one would hurt every tenant.
func TestAScanLeavesNoNeighboursOnTheGateway(t *testing.T) {
	b := newBed(t, cabling.Bridges)
	b.online6()
	b.silent(cabling.Outside, "host-1", "2001:db8:100::dead")
	b.echoes(cabling.Outside, "host-1", routed6, 10)
	for _, place := range []string{cabling.Gateway, inNetwork} {
		assert.NotContains(t, b.run(place, "ip -6 neigh show nud all"), "dead")
	}
}

func TestGatewayDoesNotRouteIPv6BetweenHostsOnTheProvisioningBridge(t *testing.T) {
	b := newBed(t, cabling.Bridges)
	for n := 1; n <= 2; n++ {
		w := b.attached(n)
		w.Links[0].Attachments, w.Links[0].OnProvisioning = nil, true
		require.NoError(t, b.wire(w))
		b.bootStatic(w.Host, fmt.Sprintf("2001:db8:22::5%d/128", n), cabling.GatewayProvisioningAddress6)
		b.echoes(w.Host, cabling.Gateway, cabling.GatewayProvisioningAddress6, 10)
	}
	b.silent("host-1", "host-2", "2001:db8:22::52")
}

func TestNoEgressRuleKeepsAHostFromItsNetworksNames(t *testing.T) {
	b := newBed(t, cabling.Bridges)
	b.subnet.Network.Domain = "lab.internal"
	b.online6()
	w := b.attached(1)
	a := w.Links[0].Untagged()
	a.Hostname, a.Named, a.Egress = "web", true, []fabric.Rule{{Protocol: "icmp", Peer: cidr("192.0.2.0/24")}}
	require.NoError(t, b.wire(w))
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for _, transport := range []string{"udp", "tcp"} {
		for _, gateway := range []string{"10.0.0.1", "2001:db8:100::1"} {
			conn, err := b.rack.Dial(ctx, "host-1", transport, net.JoinHostPort(gateway, "53"))
			require.NoError(t, err)
			reply, _, err := (&dns.Client{Timeout: patience}).ExchangeWithConn(new(dns.Msg).SetQuestion("web.lab.internal.", dns.TypeAAAA), &dns.Conn{Conn: conn})
			conn.Close()
			require.NoError(t, err, "%s to %s", transport, gateway)
			require.Len(t, reply.Answer, 1)
			assert.Equal(t, routed6, dns.Field(reply.Answer[0], 1))
		}
	}
}

// An operator's own firewall service, and anyone who looks for a fault, reads all rules.
func TestNftListsEveryRule(t *testing.T) {
	b := newBed(t, cabling.Bridges)
	b.subnet.Network.Domain = "lab.internal"
	b.online6()
	w := b.attached(1, fabric.Rule{Protocol: "icmp", Group: "web"})
	w.Links[0].Attachments[0].Groups = []string{"web"}
	require.NoError(t, b.wire(w))
	for place, want := range map[string]string{cabling.Gateway: "table ip6 metalbus", inNetwork: `"` + digest("web") + `" . ` + routed6} {
		rules := b.run(place, "nft list ruleset")
		assert.Contains(t, rules, want)
		assert.NotContains(t, rules, "rror")
	}
}

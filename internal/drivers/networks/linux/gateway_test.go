//go:build real && linux

package linux

import (
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/sim/cabling"
)

func TestALinkOfTheSitesIsNeverTaken(t *testing.T) {
	b := newBed(t, cabling.Bridges)
	b.run(cabling.Gateway, `ip addr add 172.30.0.1/24 dev h1p0
		ip link add site type bridge; ip link set h1p1 master site
		ip link add child link h2p0 type macvlan; ip link property add dev h2p0 altname other`)
	b.restart(func(s *Settings) { s.ReservedLinks = []string{"h2p1"} })
	before := b.snapshot()
	for link, why := range map[string]string{
		b.settings.Uplink: "it is the uplink", b.settings.ProvisioningBridge: "of type bridge", "lo": "loopback",
		"h1p0": "has an address", "h1p1": "part of a bond or of a bridge", "h2p0": "is built on it", "h2p1": "reservedLinks",
		"other": "alternative name", "missing": "has no link missing", "mbus-x": "own links", "": "local_link_connection",
	} {
		w := b.attached(1)
		w.Links[0].SwitchPort = link
		assert.ErrorContains(t, b.wire(w), why, link)
	}
	assert.Equal(t, before, b.snapshot())
}

func onBoth(t *testing.T, check func(*bed)) {
	t.Parallel()
	t.Run("bridges", func(t *testing.T) { check(newBed(t, cabling.Bridges)) })
	t.Run("ovs", func(t *testing.T) { check(newBed(t, cabling.OVS)) })
}

func TestWhatAnotherHostHoldsIsNotHandedOut(t *testing.T) {
	onBoth(t, func(b *bed) {
		require.NoError(b, b.wire(b.attached(1)))
		b.restart(func(*Settings) {})
		before := b.snapshot()

		// The same machine, enrolled again after the back end lost its database.
		enrolled := b.attached(1)
		enrolled.HostID, enrolled.Links[0].Attachments, enrolled.Links[0].OnProvisioning = "new", nil, true
		assert.ErrorContains(b, b.wire(enrolled), "on subnet s for")
		rival := b.attached(2)
		rival.Links[0].Untagged().Address = ip("10.0.0.11")
		assert.ErrorContains(b, b.wire(rival), "is still attached")
		assert.ErrorContains(b, b.RemoveNetwork(b.Context(), "n"), "still holds subnet s")
		assert.Equal(b, before, b.snapshot())
	})
}

func TestAPortThatTheBackEndNoLongerListsIsIsolated(t *testing.T) {
	onBoth(t, func(b *bed) {
		require.NoError(b, b.EnsureSubnet(b.Context(), b.subnet))
		before := b.snapshot()
		require.NoError(b, b.wire(b.attached(1)))
		b.restart(func(*Settings) {})
		require.NoError(b, b.wire(fabric.Wiring{HostID: "host-1"}))
		assert.Equal(b, before, b.snapshot())
	})
}

func TestLostLinksAndPinsAreMended(t *testing.T) {
	onBoth(t, func(b *bed) {
		w := b.attached(1, allTraffic)
		b.boot(w)
		require.NoError(b, b.forward("t", "198.51.100.1", "10.0.0.11"))
		b.echoes(cabling.Outside, "host-1", "198.51.100.1", 10)
		b.run(inNetwork, `for link in $(ip -o link | grep -o '^[0-9]*: mbus-[a-z0-9]*' | cut -d' ' -f2); do ip link del $link; done`)
		require.NoError(b, b.dir.Remove(ownNamespaces+"n"))

		require.NoError(b, b.forward("t", "198.51.100.1", "10.0.0.11"))
		require.NoError(b, b.wire(w))
		b.echoes(cabling.Outside, "host-1", "198.51.100.1", 10)
		require.NoError(b, b.rack.PowerOff("host-1"))
		b.boot(w)
	})
}

func TestACableGetsItsAliasBack(t *testing.T) {
	b := newBed(t, cabling.Bridges)
	b.run(cabling.Gateway, "ip link set h1p0 alias 'rack 4, slot 2'")
	require.NoError(t, b.wire(b.attached(1)))
	b.restart(func(*Settings) {})
	// As after a forced deletion, with the host still on it.
	require.NoError(t, b.RemoveSubnet(t.Context(), b.subnet))
	require.NoError(t, b.RemoveNetwork(t.Context(), "n"))
	assert.Contains(t, b.run(cabling.Gateway, "ip link show h1p0"), "alias rack 4, slot 2\n")
}

func TestRulesAreWrittenOnlyWhenTheyDiffer(t *testing.T) {
	b := newBed(t, cabling.Bridges)
	ensure := func() string {
		require.NoError(t, b.wire(b.attached(1, fabric.Rule{Protocol: "tcp", PortFrom: 80, PortTo: 90, Peer: cidr("10.1.0.0/17")})))
		require.NoError(t, b.forward("t", "198.51.100.1", "10.0.0.11"))
		require.NoError(t, b.forward("nat", "198.51.100.2", ""))
		return b.run(inNetwork, "nft -a list ruleset") + b.run(cabling.Gateway, "nft -a list ruleset")
	}
	// A rule that is written again gets a new handle.
	first := ensure()
	assert.Contains(t, first, "ip saddr 10.1.0.0/17 tcp dport 80-90 accept")
	assert.Equal(t, first, ensure())

	before := b.snapshot()
	b.run(inNetwork, `nft insert rule bridge metalbus in-525400000100 accept
		nft add chain bridge metalbus guard '{ policy accept; }'
		nft flush map bridge metalbus outgoing
		nft flush map ip metalbus inbound; nft add element ip metalbus inbound '{ 198.51.100.1 : 10.0.0.99 }'
		nft add table ip metalbus '{ flags dormant; }'`)
	b.run(cabling.Gateway, "ip route del 198.51.100.2")
	mended := ensure()
	assert.Equal(t, before, b.snapshot())
	assert.NotContains(t, mended, "10.0.0.99")
	assert.NotContains(t, mended, "dormant")
}

func TestLargeDatagramsPassAThousandRules(t *testing.T) {
	b := newBed(t, cabling.Bridges)
	var rules []fabric.Rule
	for port := uint16(1006); port >= 7; port-- {
		rules = append(rules, fabric.Rule{Protocol: "udp", PortFrom: port, PortTo: port, Peer: allTraffic.Peer})
	}
	b.boot(b.attached(1, rules...))
	b.boot(b.attached(2))
	require.NoError(t, b.forward("t", "198.51.100.1", "10.0.0.11"))
	b.echoes("host-2", "host-1", "10.0.0.11", 5000)
	b.echoes(cabling.Outside, "host-1", "198.51.100.1", 5000)
}

func TestWithoutBridgeFilteringNeighboursAreCutOff(t *testing.T) {
	b := newBed(t, cabling.Bridges)
	b.boot(b.attached(1, allTraffic))
	b.boot(b.attached(2, allTraffic))
	b.echoes("host-2", "host-1", "10.0.0.11", 10)
	b.run(inNetwork, "echo 0 > /proc/sys/net/bridge/bridge-nf-call-iptables")
	b.run("host-2", "! busybox ping -c 1 -W 1 10.0.0.11")
	require.NoError(t, b.EnsureNetwork(t.Context(), b.subnet.Network))
	b.echoes("host-2", "host-1", "10.0.0.11", 10)
}

func TestALinkLocalFrameTeachesTheBridgeNothing(t *testing.T) {
	b := newBed(t, cabling.Bridges)
	b.boot(b.attached(1, allTraffic))
	b.boot(b.attached(2))
	tap, err := b.rack.Tap("host-2", "eth0")
	require.NoError(t, err)
	defer tap.Close()
	foreign := net.HardwareAddr{2, 0, 0, 0, 0, 0x99}
	for last := range byte(16) {
		require.NoError(t, tap.Send(slices.Concat([]byte{0x01, 0x80, 0xc2, 0, 0, last}, foreign, []byte{0x88, 0xcc}, make([]byte, 46))))
	}
	b.echoes("host-2", "host-1", "10.0.0.11", 10)
	learnt := b.run(inNetwork, "bridge fdb")
	assert.Contains(t, learnt, b.attached(2).Links[0].MAC)
	assert.NotContains(t, learnt, foreign.String())
}

func TestATargetWithTwoAddressesKeepsTheOtherAsItsSource(t *testing.T) {
	b := newBed(t, cabling.Bridges)
	b.boot(b.attached(1, allTraffic))
	require.NoError(t, b.forward("high", "198.51.100.2", "10.0.0.11"))
	require.NoError(t, b.forward("low", "198.51.100.1", "10.0.0.11"))
	assert.Equal(t, "198.51.100.1", b.echoes("host-1", cabling.Outside, cabling.OutsideAddress, 10))
	assert.Equal(t, "198.51.100.1", b.echoes("host-1", "host-1", "198.51.100.1", 10), "its own address works from inside")
	b.echoes(cabling.Outside, "host-1", "198.51.100.2", 10)

	b.restart(func(*Settings) {})
	require.NoError(t, b.RemoveTranslation(t.Context(), "low"))
	assert.Equal(t, "198.51.100.2", b.echoes("host-1", cabling.Outside, cabling.OutsideAddress, 10))
}

func TestABlockedRangeIsOutOfReach(t *testing.T) {
	b := newBed(t, cabling.Bridges)
	b.run(cabling.Outside, "ip addr add 203.0.113.1/32 dev lo; ip addr add 203.0.113.200/32 dev lo")
	b.restart(func(s *Settings) { s.Blocked = []string{"203.0.113.0/25"} })
	b.boot(b.attached(1))
	require.NoError(t, b.forward("nat", "198.51.100.1", ""))
	b.echoes("host-1", cabling.Outside, cabling.OutsideAddress, 10)
	b.run("host-1", "busybox ping -c 1 -W 60 203.0.113.200; ! busybox ping -c 1 -W 1 203.0.113.1")
}

func TestAnAddressThatTheGatewayCannotCarryIsRefusedWithTheCause(t *testing.T) {
	b := newBed(t, cabling.Bridges)
	assert.ErrorContains(t, b.forward("t", cabling.GatewayAddress, ""), "an address of the gateway machine")

	b.run(cabling.Gateway, "ip route add 198.51.100.1 via "+cabling.OutsideAddress)
	before := b.run(cabling.Gateway, "ip route")
	assert.ErrorContains(t, b.forward("t", "198.51.100.1", ""), "another route to 198.51.100.1")
	assert.ErrorContains(t, b.forward("second", "198.51.100.2", ""), "has a NAT gateway already")
	require.NoError(t, b.RemoveTranslation(t.Context(), "t"))
	assert.Equal(t, before, b.run(cabling.Gateway, "ip route"))

	b.run(cabling.Gateway, "echo 0 > /proc/sys/net/ipv4/ip_forward")
	assert.ErrorContains(t, b.forward("t", "198.51.100.2", ""), "forwarding is off")
}

func TestAnAddressWhoseStampWasLostCanBeUsedAgain(t *testing.T) {
	b := newBed(t, cabling.Bridges)
	require.NoError(t, b.forward("old", "198.51.100.1", ""))
	b.run(inNetwork, "nft flush ruleset")
	b.restart(func(*Settings) {})
	require.NoError(t, b.RemoveTranslation(t.Context(), "old"))

	b.subnet.Network.ID = "another"
	require.NoError(t, b.forward("new", "198.51.100.1", ""))
	assert.Contains(t, b.run(cabling.Gateway, "ip route show 198.51.100.1"), transitName("another"))
}

func TestAVLANOfTheSitesIsNeverTaken(t *testing.T) {
	b := newBed(t, cabling.OVS)
	uplink := b.settings.Switching.Trunk.Uplinks[0]
	b.vsctl(cabling.SwitchPlace, "set port h2p0 tag=100 -- set port h2p1 tag=[] vlan_mode=trunk trunks=101 -- set port "+uplink+" trunks=10,100,101,102")
	used, err := b.SegmentsInUse(t.Context())
	require.NoError(t, err)
	assert.Equal(t, map[int]bool{cabling.ProvisioningVLAN: true, 100: true, 101: true, cabling.ParkingVLAN: true}, used)
	for _, b.subnet.Segment = range []int{100, 101} {
		assert.ErrorContains(t, b.wire(b.attached(1)), "of switch rack, which is not ours")
	}
	assert.NotContains(t, b.vsctl(cabling.Gateway, "show"), ownLinks)

	for port, why := range map[string]string{uplink: "an uplink", "h2p1": "set up as a trunk", "rack": "type internal", "missing": "no such port"} {
		w := b.attached(1)
		w.Links[0].SwitchPort = port
		assert.ErrorContains(t, b.wire(w), why)
	}
}

func TestDriftOnTheSwitchIsMended(t *testing.T) {
	b := newBed(t, cabling.OVS)
	b.vsctl(cabling.SwitchPlace, "set port h1p0 external_ids:rack=4")
	require.NoError(t, b.wire(b.attached(1)))
	before := b.snapshot()
	onTrunk, _ := trunkNames("s")
	for _, drift := range [][2]string{
		{cabling.SwitchPlace, "set port h1p0 tag=[] vlan_mode=trunk trunks=10"},
		{cabling.SwitchPlace, "remove port h1p0 external_ids metalbus-host metalbus-subnet"},
		{cabling.Gateway, "set port " + onTrunk + " tag=10"},
		{cabling.Gateway, "del-port " + onTrunk},
	} {
		b.vsctl(drift[0], drift[1])
		require.NoError(t, b.wire(b.attached(1)), drift)
		assert.Equal(t, before, b.snapshot(), drift)
	}
	assert.Equal(t, "4", strings.Trim(b.vsctl(cabling.SwitchPlace, "get port h1p0 external_ids:rack"), `"`))
}

func TestRulesChangeWhileTheSwitchesRefuseTheWiring(t *testing.T) {
	for why, spoil := range map[string]func(*bed, *fabric.Wiring){
		"outside switching.vlans": func(b *bed, _ *fabric.Wiring) {
			b.restart(func(s *Settings) { s.Switching.VLANs.First = b.subnet.Segment + 1 })
		},
		"both name switch port": func(_ *bed, w *fabric.Wiring) {
			w.Links[0].SwitchPort = "h1p1"
			w.Links = append(w.Links, fabric.Link{Interface: w.Links[0].Interface})
		},
	} {
		t.Run(why, func(t *testing.T) {
			b := newBed(t, cabling.OVS)
			require.NoError(t, b.wire(b.attached(1, fabric.Rule{Protocol: "all", Peer: cidr("203.0.113.0/24")})))
			require.Contains(t, b.run(inNetwork, "nft list ruleset"), "203.0.113.0/24")
			closed := b.attached(1)
			spoil(b, &closed)
			assert.ErrorContains(t, b.wire(closed), why)
			assert.NotContains(t, b.run(inNetwork, "nft list ruleset"), "203.0.113.0/24")
		})
	}
}

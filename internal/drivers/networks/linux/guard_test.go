//go:build real && linux

package linux

import (
	"context"
	"fmt"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/switches/leaves"
	"github.com/metalbus/metalbus/internal/sim/cabling"
)

// silent requires that a datagram does not arrive, even one way.
func (b *bed) silent(from, to, address string) {
	b.Helper()
	require.NoError(b, b.rack.DropCachedFlows(b.Context()))
	server, err := b.rack.ListenPacket(to, "udp", ":9")
	require.NoError(b, err)
	defer server.Close()
	client, err := b.rack.ListenPacket(from, "udp", ":0")
	require.NoError(b, err)
	defer client.Close()
	_, err = client.WriteTo([]byte("x"), &net.UDPAddr{IP: net.ParseIP(address), Port: 9})
	require.NoError(b, err)
	require.NoError(b, server.SetReadDeadline(time.Now().Add(300*time.Millisecond)))
	_, _, err = server.ReadFrom(make([]byte, 1))
	assert.ErrorIs(b, err, os.ErrDeadlineExceeded, "from %s to %s at %s", from, to, address)
}

// online has host-1 behind an external address.
func (b *bed) online() {
	b.boot(b.attached(1, allTraffic))
	require.NoError(b, b.forward("t", "198.51.100.1", "10.0.0.11"))
	b.echoes("host-1", cabling.Outside, cabling.OutsideAddress, 10)
}

func TestPrivateRangesBehindTheUplinkAreBlockedUnlessAllowed(t *testing.T) {
	b := newBed(t, cabling.Bridges)
	private := []string{"10.20.0.1", "172.16.0.1", "192.168.1.1", "100.64.0.9"}
	for _, address := range append(private, "10.20.1.1") {
		b.run(cabling.Outside, "ip addr add "+address+"/32 dev lo")
	}
	b.restart(func(s *Settings) { s.Blocked = nil })
	b.online()
	for _, address := range private {
		b.silent("host-1", cabling.Outside, address)
	}

	b.restart(func(s *Settings) {
		s.Allowed, s.Blocked = []string{"10.20.0.0/16", "172.22.0.0/24"}, []string{"10.20.1.0/24"}
	})
	b.echoes("host-1", cabling.Outside, "10.20.0.1", 10)
	b.silent("host-1", cabling.Outside, "10.20.1.1")
	b.silent("host-1", cabling.Outside, "192.168.1.1")
	b.silent("host-1", cabling.Provisioning, cabling.ProvisioningAddress) // which is not behind the uplink
}

func TestFlushedRulesetClosesTheGatewayUntilTheGuardIsBack(t *testing.T) {
	onBoth(t, func(b *bed) {
		b.online()
		before := b.snapshot()
		b.stop()
		b.run(cabling.Gateway, "nft flush ruleset")
		b.silent("host-1", cabling.Gateway, cabling.GatewayAddress)
		b.silent("host-1", cabling.Provisioning, cabling.ProvisioningAddress)
		b.silent("host-1", cabling.Outside, cabling.OutsideAddress)

		b.restart(func(*Settings) {})
		b.echoes("host-1", cabling.Outside, cabling.OutsideAddress, 10)
		b.run(cabling.Gateway, "nft flush ruleset")
		b.echoes("host-1", cabling.Outside, cabling.OutsideAddress, 10)
		b.silent("host-1", cabling.Gateway, cabling.GatewayAddress)
		assert.Equal(b, before, b.snapshot())
	})
}

func TestLinkOfAnEarlierReleaseGetsItsGate(t *testing.T) {
	b := newBed(t, cabling.Bridges)
	b.online()
	b.stop()
	b.run(cabling.Gateway, fmt.Sprintf("nft delete table netdev metalbus; ip link set %s address %s", transitName("n"), ownMAC("n")))
	b.run(inNetwork, "nft delete table netdev metalbus")
	b.restart(func(*Settings) {})
	b.echoes("host-1", cabling.Outside, cabling.OutsideAddress, 10)

	require.NoError(t, b.forward("t", "198.51.100.1", "10.0.0.11"))
	b.echoes("host-1", cabling.Outside, cabling.OutsideAddress, 10)
	b.stop()
	b.run(cabling.Gateway, "nft flush ruleset")
	b.silent("host-1", cabling.Gateway, cabling.GatewayAddress)
}

func TestGuardGoesWithTheLastLinkAndNotBefore(t *testing.T) {
	onBoth(t, func(b *bed) {
		b.online()
		b.stop()
		assert.Contains(b, b.run(cabling.Gateway, "nft list tables"), "table ip metalbus")

		b.run(cabling.Gateway, "ip link add mbus-xother type veth peer name other")
		require.NoError(b, b.End())
		assert.NotContains(b, b.run(cabling.Gateway, "ip link"), transitName("n"))
		assert.Contains(b, b.run(cabling.Gateway, "nft list tables"), "table ip metalbus")

		b.run(cabling.Gateway, "ip link del mbus-xother")
		require.NoError(b, b.End())
		assert.NotContains(b, b.run(cabling.Gateway, "ip link; nft list tables"), "mbus-")
		assert.Empty(b, b.run(cabling.Gateway, "nft list tables"))
	})
}

// bootStatic gives a host's first port an address and a router.
func (b *bed) bootStatic(host, address, router string) {
	require.NoError(b, b.rack.PowerOnBare(host))
	b.run(host, fmt.Sprintf("ip addr add %s dev eth0; ip route add default via %s dev eth0 onlink", address, router))
}

func TestGatewayDoesNotRouteBetweenHostsOnTheProvisioningBridge(t *testing.T) {
	b := newBed(t, cabling.Bridges)
	for n := 1; n <= 2; n++ {
		w := b.attached(n)
		w.Links[0].Attachments, w.Links[0].OnProvisioning = nil, true
		require.NoError(t, b.wire(w))
		b.bootStatic(w.Host, fmt.Sprintf("172.22.0.5%d/32", n), cabling.GatewayProvisioningAddress)
		b.echoes(w.Host, cabling.Gateway, cabling.GatewayProvisioningAddress, 10)
	}
	b.silent("host-1", "host-2", "172.22.0.52")
}

// The links between the VLANs are those of docs/gateway.md.
func TestHostsOnDifferentSwitchesReachTheProvisioningNetworkButNotOneAnother(t *testing.T) {
	b := newBed(t, cabling.OVS)
	wirings := []fabric.Wiring{b.attached(1), b.attached(2)}
	moved := &wirings[1].Links[0]
	moved.SwitchName = "second"
	b.vsctl(cabling.SwitchPlace, "add-br second -- set bridge second datapath_type=netdev -- del-port "+moved.SwitchPort+
		" -- add-port rack down -- set interface down type=patch options:peer=up"+
		" -- add-port second up -- set interface up type=patch options:peer=down")
	b.vsctl(cabling.SwitchPlace, "add-port second "+moved.SwitchPort)
	for _, vlan := range []int{11, 12} {
		b.vsctl(cabling.Gateway, fmt.Sprintf("add-port br-trunk leaf%[1]d tag=%[1]d -- set interface leaf%[1]d type=patch options:peer=prov%[1]d"+
			" -- add-port br-trunk prov%[1]d tag=%[2]d protected=true -- set interface prov%[1]d type=patch options:peer=leaf%[1]d", vlan, cabling.ProvisioningVLAN))
	}
	wire := func(first, second int) {
		b.restart(func(s *Settings) {
			one, bridge := &s.Switching.Switches[0], *s.Switching.Switches[0].OVS
			one.ProvisioningVLAN, bridge.Bridge, s.Accept.SharedProvisioningNetwork = first, "second", first == 0
			s.Switching.Switches = append(s.Switching.Switches, leaves.Switch{Name: "second", ProvisioningVLAN: second, Isolation: leaves.Isolation{VLAN: 4090}, OVS: &bridge})
		})
		for _, w := range wirings {
			w.Links[0].Attachments, w.Links[0].OnProvisioning = nil, true
			require.NoError(b, b.wire(w))
		}
	}
	wire(0, 0)
	b.bootStatic("host-1", "172.22.0.51/24", cabling.GatewayProvisioningAddress)
	b.bootStatic("host-2", "172.22.0.52/24", cabling.GatewayProvisioningAddress)
	b.echoes("host-1", "host-2", "172.22.0.52", 10)

	wire(11, 12)
	b.echoes("host-1", cabling.Gateway, cabling.GatewayProvisioningAddress, 10)
	b.echoes("host-2", cabling.Gateway, cabling.GatewayProvisioningAddress, 10)
	b.silent("host-1", "host-2", "172.22.0.52")
	b.silent("host-2", "host-1", "172.22.0.51")
}

func TestProbeHearsOnlyASystemThatHasItsStaticAddress(t *testing.T) {
	onBoth(t, func(b *bed) {
		b.subnet.DHCP = false
		require.NoError(b, b.wire(b.attached(1)))
		heard := func() bool {
			heard, err := b.Probe(b.Context(), b.subnet, ip("10.0.0.11"))
			assert.NoError(b, err)
			return heard
		}
		require.NoError(b, b.rack.PowerOnFirmware("host-1"))
		assert.False(b, heard())
		require.NoError(b, b.rack.PowerOff("host-1"))
		b.bootStatic("host-1", "10.0.0.11/24", "10.0.0.1")
		require.Eventually(b, heard, patience, poll)
		require.NoError(b, b.rack.PowerOff("host-1"))
		assert.False(b, heard())
		assert.Contains(b, b.run(inNetwork, "ip neigh show 10.0.0.11"), "PERMANENT")
	})
}

func TestKeptHostGetsItsLeaseAndNothingIsChanged(t *testing.T) {
	onBoth(t, func(b *bed) {
		require.NoError(b, b.wire(b.attached(1)))
		before, leases := b.snapshot(), make(chan fabric.Lease, 100)
		b.restart(func(*Settings) {})
		b.taken = func(_ context.Context, lease fabric.Lease) error { leases <- lease; return nil }
		require.NoError(b, b.Keep(b.Context(), b.attached(1, allTraffic)))
		require.NoError(b, b.Keep(b.Context(), b.attached(2)))
		assert.Equal(b, before, b.snapshot())

		require.NoError(b, b.rack.PowerOnFirmware("host-1"))
		select {
		case lease := <-leases:
			assert.Equal(b, fabric.Lease{MAC: b.attached(1).Links[0].MAC, Address: "10.0.0.11", Handover: b.attached(1).Handover, Firmware: true}, lease)
		case <-time.After(patience):
			require.FailNow(b, "no lease was taken")
		}
	})
}

func TestReplacedCardTakesOverItsPortsAddress(t *testing.T) {
	onBoth(t, func(b *bed) {
		w := b.attached(1, allTraffic)
		require.NoError(b, b.wire(w))
		w.Links[0].MAC = "02:00:00:00:aa:01"
		require.NoError(b, b.wire(w))
		require.NoError(b, b.forward("t", "198.51.100.1", "10.0.0.11"))
		b.bootStatic("host-1", "10.0.0.11/24", "10.0.0.1")
		b.silent("host-1", cabling.Outside, cabling.OutsideAddress)
		b.run("host-1", "ip link set eth0 address "+w.Links[0].MAC)
		b.echoes("host-1", cabling.Outside, cabling.OutsideAddress, 10)
	})
}

//go:build real && linux

package ovn_test

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/ovn/ovntest"
	"github.com/metalbus/metalbus/internal/sim/cabling"
)

var (
	three    = []string{ovntest.Gateway1, ovntest.Gateway2, ovntest.Witness}
	external = netip.MustParsePrefix(cabling.ExternalCIDR).Addr().Next()
)

func (b *bed) forward(to netip.Addr) {
	require.NoError(b, b.EnsureTranslation(b.Context(), fabric.Translation{ID: uuid.NewString(), Network: b.network, External: external, Target: to}))
}

// finds waits until these are the findings, each as "SUBJECT REASON".
func (b *bed) finds(want ...string) {
	b.Helper()
	require.EventuallyWithT(b, func(t *assert.CollectT) {
		found, err := b.Examine(b.Context())
		require.NoError(t, err)
		var got []string
		for _, f := range found {
			got = append(got, strings.TrimSpace(f.Subject+" "+f.Reason))
		}
		assert.ElementsMatch(t, want, got)
	}, patience, poll)
}

func TestTheStandbyTakesOverWithTheRulesAndTakesChanges(t *testing.T) {
	b := newBed(t, three...)
	b.network.CIDR6, b.network.Routed = netip.MustParsePrefix("2001:db8:100::/56"), true
	front, back := b.subnet(0), b.subnet(1)
	b.boot(h1, second(front, everything...))
	b.boot(h2, second(back))
	b.forward(second(front).Address)
	b.finds()
	require.Eventually(t, func() bool { return b.Active() == ovntest.Gateway1 }, patience, poll)
	works := func() {
		b.reaches(cabling.Outside, external)
		b.reaches(cabling.Outside, second(front).Address6())
		b.reaches(h2, second(front).Address)
		b.reaches(h2, second(front).Address6())
	}
	works()

	b.Kill(ovntest.Gateway1)
	works()
	assert.Equal(t, ovntest.Gateway2, b.Active())
	assert.Error(t, b.ping(h1, second(back).Address))
	// A dead gateway holds up no change.
	require.NoError(t, b.Wire(t.Context(), b.wiring(h2, second(back, everything...))))
	b.reaches(h1, second(back).Address)
	b.finds("gateway gateway-1 GatewayDown")

	b.Boot(ovntest.Gateway1)
	require.Eventually(t, func() bool { return b.Active() == ovntest.Gateway1 }, patience, poll)
	works()
}

func TestWhatOVNDoesNotReportIsAFinding(t *testing.T) {
	b := newBed(t, three...)
	b.subnet(0)
	b.finds()

	b.SetLink(ovntest.Gateway1, "uplink", false)
	b.finds("gateway gateway-1 UplinkDown")
	b.SetLink(ovntest.Gateway1, "uplink", true)

	// It still follows the databases, but nobody sees it.
	b.SetLink(ovntest.Witness, "trunk", false)
	b.finds("witness witness WitnessMissing")
	b.SetLink(ovntest.Witness, "trunk", true)

	b.Site.Run(ovntest.Gateway2, "ovs-vsctl", "set", "open", ".", "external_ids:ovn-bridge-mappings=tenants:br-trunk")
	b.Settings.Witness, b.Settings.Gateways[0].OVSDB = "mistyped", "unix:/nowhere"
	b.restart()
	b.finds("gateway gateway-1 CannotTell", "gateway gateway-2 GatewayUnmapped", "witness mistyped WitnessMissing")
}

func TestNothingIsBuiltOnAnOldOVNAndNoChangeIsTakenAsInForceWithoutNorthd(t *testing.T) {
	b := newBed(t, ovntest.Gateway1)
	s := b.subnet(0)
	b.Site.Run(ovntest.Central, "ovs-appctl", "--target="+b.ControlSocket(ovntest.Central, "ovn-northd"), "pause")
	assert.ErrorContains(t, b.Wire(b.briefly(), b.wiring(h1, second(s))), "not in force")
	assert.NotContains(t, b.vlanOf(h1), "100", "a port joins only behind its filter")

	b.Site.Run(ovntest.Central, "ovn-nbctl", "set", "NB_Global", ".", "options:northd_internal_version=23.03.1-20.27.0-70.6")
	assert.ErrorContains(t, b.EnsureNetwork(t.Context(), b.network), "version 23.03.1")
	b.finds("OVNTooOld", "NorthdDown")
}

func (b *bed) vlanOf(host string) string {
	vlan, err := b.rack.Vsctl(b.Context(), cabling.SwitchPlace, "get", "port", b.wiring(host).Links[0].SwitchPort, "tag")
	require.NoError(b, err)
	return vlan
}

func TestAProbeHearsOnlyWhatAHostSendsAfterTheFirst(t *testing.T) {
	b := newBed(t, ovntest.Gateway1)
	s := b.subnet(0)
	heard := func() bool {
		heard, err := b.Probe(t.Context(), s, second(s).Address)
		assert.NoError(t, err)
		return heard
	}
	require.NoError(t, b.Wire(t.Context(), b.wiring(h1, second(s, everything...))))
	// A neighbour's frames are no sign of this host.
	neighbour := second(s)
	neighbour.Address = neighbour.Address.Next()
	b.boot(h2, neighbour)
	for range 2 {
		assert.False(t, heard())
		assert.Error(t, b.ping(h2, second(s).Address))
		assert.False(t, heard())
		require.NoError(t, b.rack.PowerOn(h1, nil))
		require.Eventually(t, heard, patience, poll)
		require.NoError(t, b.rack.PowerOff(h1))
	}
}

func TestTheSitesOwnRangesAreClosedUnlessAllowed(t *testing.T) {
	b := newBed(t, ovntest.Gateway1)
	closed, allowed, blocked := netip.MustParseAddr("192.168.1.1"), netip.MustParseAddr("192.168.2.1"), netip.MustParseAddr("192.168.2.129")
	b.Settings.Allowed, b.Settings.Blocked = []string{"192.168.2.0/24"}, []string{"192.168.2.128/25"}
	b.restart()
	require.NoError(t, b.rack.Links(cabling.Outside, func(h *netlink.Handle) error {
		lo, err := h.LinkByName("lo")
		for _, address := range []netip.Addr{closed, allowed, blocked} {
			if err == nil {
				err = h.AddrAdd(lo, &netlink.Addr{IPNet: netlink.NewIPNet(address.AsSlice())})
			}
		}
		return err
	}))
	for _, address := range []netip.Addr{closed, allowed, blocked} {
		b.echo(cabling.Outside, address.String())
		b.reaches(cabling.Outside, address)
	}
	s := b.subnet(0)
	b.boot(h1, second(s, everything...))
	b.forward(second(s).Address)
	b.reaches(h1, allowed)
	assert.Error(t, b.ping(h1, closed))
	assert.Error(t, b.ping(h1, blocked))
	b.reaches(h1, external)
}

func TestASubnetThatHasUsedUpItsConnectionsCostsNoOther(t *testing.T) {
	b := newBed(t, ovntest.Gateway1)
	b.Settings.MaxConnections = 50
	b.restart()
	greedy, modest := b.subnet(0), b.subnet(1)
	b.boot(h1, second(greedy))
	b.boot(h2, second(modest))
	b.forward(second(modest).Address)
	b.echo(cabling.Outside, cabling.OutsideAddress)
	outside := netip.MustParseAddr(cabling.OutsideAddress)
	b.reaches(h2, outside)
	// These are tracked, and then dropped for want of a way out.
	require.Eventually(t, func() bool {
		if conn, err := b.rack.Dial(t.Context(), h1, "udp4", netip.AddrPortFrom(outside, 7).String()); err == nil {
			_, _ = conn.Write([]byte{1})
			conn.Close()
		}
		return strings.Contains(b.Site.Run(ovntest.Gateway1, "ovs-appctl", "dpctl/ct-get-limits"), "limit=50,count=50")
	}, patience, time.Millisecond)
	b.reaches(h2, outside)
}

func TestASubnetWithTooManyMACsTeachesOVNNoMoreUntilTheyAreForgotten(t *testing.T) {
	b := newBed(t, ovntest.Gateway1)
	greedy, modest := b.subnet(0), b.subnet(1)
	b.boot(h1, second(greedy))
	tap, err := b.rack.Tap(h1, "eth0")
	require.NoError(t, err)
	defer tap.Close()
	learnt := func() int {
		return len(strings.Fields(b.Site.Run(ovntest.Central, "ovn-sbctl", "--bare", "--columns=mac", "list", "fdb")))
	}
	sent := 0
	sendMore := func() int {
		for range 200 {
			sent++
			assert.NoError(t, tap.Send(slices.Concat([]byte{255, 255, 255, 255, 255, 255, 2, 9, 9, 0, byte(sent >> 8), byte(sent), 0x88, 0xb5}, make([]byte, 46))))
		}
		return learnt()
	}
	heard := func(host string, s fabric.Subnet) {
		require.NoError(t, b.rack.PowerOff(host))
		b.boot(host, second(s))
		require.Eventually(t, func() bool {
			heard, _ := b.Probe(t.Context(), s, second(s).Address)
			return heard
		}, patience, poll)
	}
	require.Eventually(t, func() bool { return sendMore() > 4096 }, patience, poll)
	b.finds()
	require.NoError(t, b.EnsureSubnet(t.Context(), greedy), "which must not turn it on again")
	heard(h2, modest)
	before := learnt()
	sendMore()
	b.finds()
	assert.Equal(t, before, learnt())

	b.Site.Run(ovntest.Central, "ovn-sbctl", "--all", "destroy", "fdb")
	b.finds()
	heard(h1, greedy)
}

func TestAGroupsRowLastsOnlyWhileItIsUsed(t *testing.T) {
	b := newBed(t, ovntest.Gateway1)
	front, back, id := b.subnet(0), b.subnet(1), uuid.NewString()
	hasGroup := func() bool {
		return slices.ContainsFunc(b.Facts(), func(fact string) bool { return strings.HasPrefix(fact, "Port_Group") })
	}
	member := second(back)
	member.Groups = []string{id}
	require.NoError(t, b.Wire(t.Context(), b.wiring(h1, second(front, fabric.Rule{Protocol: "all", Group: id}))))
	require.NoError(t, b.Wire(t.Context(), b.wiring(h2, member)))
	require.NoError(t, b.Wire(t.Context(), b.wiring(h2, second(back))))
	assert.True(t, hasGroup(), "OVN would pass over the rule that names it")
	require.NoError(t, b.Wire(t.Context(), b.wiring(h1)))
	assert.False(t, hasGroup())
}

func TestARunningHostTakesRulesThoughTheSwitchesRefuseItsWiring(t *testing.T) {
	b := newBed(t, ovntest.Gateway1)
	s := b.subnet(0)
	b.boot(h1, second(s, everything...))
	b.forward(second(s).Address)
	b.reaches(cabling.Outside, external)
	b.Settings.Switching.VLANs.First++
	b.restart()
	assert.ErrorContains(t, b.Wire(t.Context(), b.wiring(h1, second(s))), "VLAN")
	b.DropCachedFlows()
	assert.Error(t, b.ping(cabling.Outside, external))
}

func TestTwoHostsCannotHaveOneAddress(t *testing.T) {
	b := newBed(t, ovntest.Gateway1)
	s := b.subnet(0)
	require.NoError(t, b.Wire(t.Context(), b.wiring(h1, second(s))))
	assert.ErrorContains(t, b.Wire(t.Context(), b.wiring(h2, second(s))), "for host host-1")
	assert.NotContains(t, b.vlanOf(h2), "100")
}

func TestOnlyTheLeaderOfAClusterIsUsed(t *testing.T) {
	b := newBed(t, ovntest.Gateway1)
	leader := b.Settings.Northbound[0]
	b.Settings.Northbound = []string{"unix:/nowhere", b.Cluster()}
	b.restart()
	assert.ErrorContains(t, b.EnsureNetwork(t.Context(), b.network), "does not lead")
	b.Settings.Northbound = append(b.Settings.Northbound, leader)
	b.restart()
	s := b.subnet(0)
	b.boot(h1, second(s, everything...))
	b.forward(second(s).Address)
	b.reaches(cabling.Outside, external)
}

func TestWithTheOutsideOnTheTrunkACutCableIsFailedOver(t *testing.T) {
	b := newBed(t, three...)
	b.OutsideOnTrunk(20)
	b.restart()
	s := b.subnet(0)
	b.boot(h1, second(s, everything...))
	b.forward(second(s).Address)
	require.Eventually(t, func() bool { return b.Active() == ovntest.Gateway1 }, patience, poll)
	b.reaches(cabling.Outside, external)
	b.SetLink(ovntest.Gateway1, "trunk", false)
	b.reaches(cabling.Outside, external)
}

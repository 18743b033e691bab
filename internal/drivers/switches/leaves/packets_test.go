//go:build real && linux

package leaves

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/drivers/switches/ovs"
	"github.com/metalbus/metalbus/internal/sim/cabling"
	"github.com/metalbus/metalbus/pkg/api"
)

// hops are frames that try to get out of the VLANs 100 and 101, or to nest a tag in them.
var hops = map[string]frame{
	"a foreign tag":               plain.tagged(102),
	"a foreign service tag":       plain.under(0x88a8, 102),
	"a tag under the native one":  plain.tagged(102).tagged(100),
	"a tag under the own one":     plain.tagged(102).tagged(101),
	"a tag under a priority tag":  plain.tagged(102).tagged(0),
	"a tag under a service tag":   plain.tagged(102).under(0x88a8, 101),
	"a service tag under the own": plain.under(0x88a8, 102).tagged(101),
	"an old kind of tag":          plain.under(0x9100, 102),
}

func TestAHostSendsOnNoVLANButItsOwn(t *testing.T) {
	b := newBed(t)
	host := b.watch("host-1", "eth0")

	b.wire("host-1", port("h1p0", untagged(100)))
	host.drops(hops, plain, b.in[100])
	host.drops(map[string]frame{"a tag on an access port": plain.tagged(101)}, plain, b.in[100])

	b.wire("host-1", port("h1p0", untagged(100), tagged(101)))
	host.drops(hops, plain.tagged(101), b.in[101])
	host.delivers(plain.tagged(0), b.in[100])
	b.in[101].delivers(plain, host)

	b.wire("host-1", port("h1p0", tagged(101)))
	host.drops(hops, plain.tagged(101), b.in[101])
	uplink := b.watch(cabling.Gateway, "trunk")
	untaggedTokens := [][]byte{host.send(plain), host.send(plain.tagged(0)), host.send(plain.tagged(100))}
	host.delivers(plain.tagged(101), uplink)
	assert.False(t, slices.ContainsFunc(untaggedTokens, uplink.saw), "a link without an untagged subnet takes only its tags")

	b.wire("host-1", provisioning("h1p0"))
	nested := host.send(plain.tagged(102).tagged(0))
	host.delivers(plain, uplink)
	assert.False(t, uplink.saw(nested), "on the provisioning network")
}

func TestAPortGetsNoFrameOfAVLANInWhichTheSwitchLearntItsMACTooLate(t *testing.T) {
	b := newBed(t)
	host, neighbour := b.watch("host-1", "eth0"), b.in[100]
	b.wire("host-1", port("h1p0", untagged(100)))
	// A call has changed the port, and the switch counts a frame from before.
	const appctl = "ovs-appctl -t $OVS_RUNDIR/ovs-vswitchd.*.ctl "
	for range 3 {
		host.delivers(plain, neighbour)
		b.onSwitch(appctl + "revalidator/wait")
	}
	b.onSwitch(appctl + "revalidator/pause")
	host.delivers(plain, neighbour)
	b.vsctl("set Port h1p0 tag=4094 protected=true external_ids={} other_config:qinq-ethtype=802.1q")
	b.onSwitch(appctl + "revalidator/purge; " + appctl + "revalidator/resume")
	fromNeighbour := plain.from(net.HardwareAddr{2, 0, 0, 0, 0, 2})
	toHost := slices.Concat(frame(hostMAC), fromNeighbour[6:])
	neighbour.delivers(toHost, host)

	b.wire("host-1", port("h1p0"))
	token := neighbour.send(toHost)
	b.wire("host-1", port("h1p0", untagged(100)))
	neighbour.delivers(toHost, host)
	assert.False(t, host.saw(token))
}

func TestAHostPosesAsNoGatewayAndServesNoDHCP(t *testing.T) {
	b := newBed(t)
	host := b.watch("host-1", "eth0")
	b.wire("host-1", port("h1p0", untagged(100), tagged(101)))
	// A switch that was restarted has lost its rules, and the next call mends that.
	b.onSwitch("ovs-ofctl del-flows rack; ovs-ofctl add-flow rack priority=0,actions=NORMAL; ovs-ofctl set-frags rack normal")
	host.delivers(ipv4("10.0.100.9", 0, udp(68)), b.in[100])
	b.wire("host-1", port("h1p0", untagged(100), tagged(101)))

	for name, way := range map[string]struct {
		vlan int
		tag  func(frame) frame
	}{
		"untagged":            {100, func(f frame) frame { return f }},
		"with a priority tag": {100, func(f frame) frame { return f.tagged(0) }},
		"tagged":              {101, func(f frame) frame { return f.tagged(101) }},
		"with a service tag":  {101, func(f frame) frame { return f.under(0x88a8, 101) }},
	} {
		subnet := untagged(way.vlan).Subnet
		four, six, local := subnet.Gateway.String(), subnet.Gateway6().String(), fmt.Sprintf("fe80::400:ff:fe00:%x", way.vlan)
		shared, shared6 := fmt.Sprintf("10.0.%d.200", way.vlan), fmt.Sprintf("fd00:%d::200", way.vlan)
		forged := map[string]frame{}
		for what, f := range map[string]frame{
			"the gateway's MAC":                 plain.from(gatewayMAC(subnet)),
			"its ARP":                           arp(1, four),
			"its ARP for IEEE 802":              arp(6, four),
			"its IPv4 address":                  ipv4(four, 0, udp(53)),
			"its IPv6 address":                  ipv6(six, 17, udp(53)),
			"its link-local address":            ipv6(local, 17, udp(53)),
			"its advertisement":                 advertisement(six, 1),
			"its link-local advertisement":      advertisement(local, 1),
			"its advertisement with two MACs":   advertisement(local, 2),
			"a router advertisement":            ipv6("fe80::99", 58, routerAdvertisement),
			"one behind an extension header":    ipv6("fe80::99", 60, []byte{58, 0, 1, 4, 0, 0, 0, 0}, routerAdvertisement),
			"a DHCP answer":                     ipv4(shared, 0, udp(68)),
			"a DHCP answer's first fragment":    ipv4(shared, 0x2000, udp(68)),
			"a DHCPv6 answer":                   ipv6("fe80::99", 17, udp(546)),
			"a DHCPv6 answer's first fragment":  ipv6("fe80::99", 44, []byte{17, 0, 0, 1, 0, 0, 0, 1}, udp(546)),
			"an answer under two priority tags": ipv4(shared, 0, udp(68)).tagged(0).tagged(0),
		} {
			forged[what+", "+name] = way.tag(f)
		}
		host.drops(forged, way.tag(plain), b.in[way.vlan])
		for _, honest := range []frame{
			arp(1, shared), arp(1, "0.0.0.0"), ipv4(shared, 0, udp(80)), ipv4(shared, 0x2000, udp(80)), ipv4(shared, 1, udp(68)), ipv4("0.0.0.0", 0, udp(67)),
			advertisement(shared6, 1), ipv6(shared6, 17, udp(80)), ipv6("fe80::99", 17, udp(547)), ipv6(shared6, 44, []byte{17, 0, 0, 8, 0, 0, 0, 1}),
		} {
			host.delivers(way.tag(honest), b.in[way.vlan])
		}
	}
	host.drops(map[string]frame{"the native VLAN's tag": arp(1, "10.0.100.1").tagged(100)}, plain, b.in[100])
	host.delivers(arp(1, "10.0.100.1").tagged(101), b.in[101]) // In another network, that may be the host's own address.
	b.watch(cabling.Gateway, "trunk").delivers(ipv4("10.0.100.1", 0, udp(68)).tagged(100), host)
}

// bondedHost cables b0 and b1 to a second bridge, which stands for the host's bonding
// driver. The host's first port is that bridge's other end.
func (b *bed) bondedHost() *wire {
	b.onSwitch(`for n in 0 1; do
		ip link add b$n type veth peer name nic$n
		for link in b$n nic$n; do echo 1 >/proc/sys/net/ipv6/conf/$link/disable_ipv6; ip link set $link up; done
		ovs-vsctl add-port rack b$n vlan_mode=access tag=4094 protected=true external_ids:cable=$n other_config:stp-enable=false
	done
	ovs-vsctl add-br host -- set bridge host datapath_type=netdev -- del-port h1p0 -- add-port host h1p0 -- add-port host nic0`)
	return b.watch("host-1", "eth0")
}

func (b *bed) awaitLACP() {
	require.Eventually(b, func() bool {
		shown := b.onSwitch("ovs-appctl -t $OVS_RUNDIR/ovs-vswitchd.*.ctl bond/show")
		return strings.Count(shown, "lacp_status: negotiated") == 2 && strings.Count(shown, ": enabled") == 4
	}, patience, poll)
}

func TestAnLACPBondSurvivesEitherCableAndIsTakenApartWithoutATrace(t *testing.T) {
	b := newBed(t)
	host := b.bondedHost()
	before, numbers := b.state(), b.vsctl("get Interface b0 ofport -- get Interface b1 ofport")
	b.wire("host-1", provisioning("b0"), port("b1"))
	b.wire("host-1", bond(api.BondLACP, "b0", "b1", untagged(100), tagged(101)))
	assert.Equal(t, numbers, b.vsctl("get Interface b0 ofport -- get Interface b1 ofport"), "so the guards held from the start")
	host.delivers(plain, b.in[100]) // The host speaks no LACP yet.

	b.vsctl("del-port nic0 -- add-bond host bond0 nic0 nic1 lacp=active bond_mode=balance-tcp other_config:lacp-time=fast")
	for _, pulled := range []string{"nic0", "nic1"} {
		b.awaitLACP()
		b.onSwitch("ip link set " + pulled + " down")
		host.drops(hops, plain.tagged(101), b.in[101])
		host.drops(map[string]frame{"the gateway's ARP": arp(1, "10.0.100.1")}, plain, b.in[100])
		b.in[100].delivers(plain, host)
		b.onSwitch("ip link set " + pulled + " up")
	}
	for _, member := range []string{"b0", "b1"} {
		assert.ErrorContains(t, b.tryWire("host-9", provisioning(member)), "on subnet subnet-100, subnet-101 for host host-1")
	}

	b.vsctl("del-port bond0 -- add-port host nic1")
	b.wire("host-1", port("b0"), provisioning("b1"))
	host.delivers(plain, b.watch(cabling.Provisioning, "eth0"))
	b.wire("host-1", port("b0"), port("b1"))
	b.vsctl("del-port nic1 -- add-port host nic0")
	assert.Equal(t, before, b.state())
	assert.Equal(t, "{}\n{}", b.vsctl("get Interface b0 external_ids -- get Interface b1 external_ids"))
}

func TestAChangeOfTagsLosesNoFrameOfTheOtherVLANs(t *testing.T) {
	b := newBed(t)
	host := b.bondedHost()
	b.wire("host-1", bond(api.BondLACP, "b0", "b1", untagged(100), tagged(101)))
	b.vsctl("del-port nic0 -- add-bond host bond0 nic0 nic1 lacp=active bond_mode=balance-tcp other_config:lacp-time=fast")
	b.awaitLACP()
	host.delivers(plain, b.in[100])
	done := make(chan error)
	go func() {
		err := b.tryWire("host-1", bond(api.BondLACP, "b0", "b1", untagged(100), tagged(101), tagged(102)))
		if err == nil {
			err = b.tryWire("host-1", bond(api.BondLACP, "b0", "b1", untagged(100), tagged(102)))
		}
		done <- err
	}()
	for changing := true; changing; {
		token := host.send(plain)
		require.Eventually(t, func() bool { return b.in[100].saw(token) }, patience, poll/20)
		select {
		case err := <-done:
			require.NoError(t, err)
			changing = false
		default:
		}
	}
	host.drops(map[string]frame{"the removed tag": plain.tagged(101)}, plain.tagged(102), b.in[102])
}

func TestEitherMemberOfAnActiveBackupBondCarriesItsVLANs(t *testing.T) {
	b := newBed(t)
	b.wire("host-1", bond(api.BondActiveBackup, "h1p0", "h1p1", untagged(100), tagged(101)))
	for _, member := range []string{"eth0", "eth1"} {
		host := b.watch("host-1", member)
		host.drops(hops, plain.tagged(101), b.in[101])
		host.drops(map[string]frame{"the gateway's ARP": arp(1, "10.0.100.1")}, plain, b.in[100])
	}
}

func TestAMemberThatIsLeftOverFromABondIsIsolated(t *testing.T) {
	b := newBed(t)
	before := b.state()
	b.wire("host-1", bond(api.BondLACP, "h1p0", "h1p1", untagged(100)))
	b.wire("host-1", bond(api.BondLACP, "h1p1", "h1p2", tagged(101)))
	assert.Equal(t, "4094\ntrue\n{}", b.vsctl("get Port h1p0 tag protected external_ids"))
	b.wire("host-1", port("h1p2"))
	assert.Equal(t, before, b.state())
}

func TestABondOfTheSitesIsTakenOnlyIfAllItsMembersAreTheHosts(t *testing.T) {
	b := newBed(t)
	b.vsctl("del-port h1p0 -- del-port h1p1 -- add-bond rack site h1p0 h1p1 lacp=active tag=100")
	assert.ErrorContains(t, b.tryWire("host-1", provisioning("h1p0")), "in bond site with h1p1, which is not the host's")
	b.wire("host-1", bond(api.BondLACP, "h1p0", "h1p1", untagged(100)))
	assert.Equal(t, "host-1", b.vsctl("get Port site external_ids:metalbus-host"), "an adopted host's bond stays up")
	b.vsctl("clear Port site external_ids")
	b.wire("host-1", provisioning("h1p0"), port("h1p1"))
	assert.Equal(t, "10\n4094", b.vsctl("get Port h1p0 tag -- get Port h1p1 tag"))
}

func TestAPortJoinsOnlyWithItsGuardsButLeavesWithout(t *testing.T) {
	b := newBed(t)
	b.wire("host-1", port("h1p0", untagged(100)))
	b.vsctl("add-br other -- set bridge other datapath_type=netdev")
	b.use(Switch{OVS: &ovs.Settings{OVSDB: b.rack.OVSDB(cabling.SwitchPlace), Bridge: "rack", OpenFlow: "unix:" + b.dir + "/ovs-switch/other.mgmt"}})
	assert.ErrorContains(t, b.tryWire("host-1", port("h1p0")), "it is the bridge with datapath id")
	assert.Equal(t, "4094", b.vsctl("get Port h1p0 tag"))
	assert.Error(t, b.all[0].SetPort(t.Context(), "h1p0", b.access("host-1", port("h1p0", untagged(100)), b.all[0])))
	assert.Equal(t, "4094", b.vsctl("get Port h1p0 tag"))
	_, err := b.Examine(t.Context())
	assert.ErrorContains(t, err, "mend the setting openflow")
}

func TestASwitchThatCannotGuardSaysWhyAndStillSetsPorts(t *testing.T) {
	b := newBed(t)
	says := func(want string) {
		t.Helper()
		findings, err := b.Examine(t.Context())
		require.NoError(t, err)
		assert.Regexp(t, want, fmt.Sprint(findings))
	}
	says(`^\[\]$`)
	b.vsctl("set Open_vSwitch . other_config:vlan-limit=2")
	says("switch rack SwitchUnguarded .* remove other_config:vlan-limit")
	b.vsctl("set Bridge rack protocols=OpenFlow13")
	says("add OpenFlow14")
	b.wire("host-1", port("h1p0", untagged(100)))
	b.watch("host-1", "eth0").delivers(plain, b.in[100])
}

func TestASwitchOverTCPIsGuardedOnceItListensForOpenFlow(t *testing.T) {
	b := newBed(t)
	b.onSwitch("ip link set lo up; ovs-appctl -t $OVS_RUNDIR/ovsdb-server.*.ctl ovsdb-server/add-remote ptcp:6640:127.0.0.1")
	b.use(Switch{OVS: &ovs.Settings{OVSDB: "tcp:127.0.0.1:6640", Bridge: "rack"}})
	wire := func() (findings []events.Finding) {
		require.NoError(t, b.rack.Do(cabling.SwitchPlace, func() (err error) {
			findings, err = b.Examine(t.Context())
			return errors.Join(err, b.tryWire("host-1", port("h1p0", untagged(100))))
		}))
		return findings
	}
	assert.Contains(t, fmt.Sprint(wire()), "ovs-vsctl set-controller rack ptcp:6653:ADDRESS")
	b.vsctl("set-controller rack ptcp:6653:127.0.0.1")
	assert.Empty(t, wire())
	b.watch("host-1", "eth0").drops(hops, plain, b.in[100])
}

func TestABridgeThatHasLostItsGuardsIsNoticed(t *testing.T) {
	b := newBed(t)
	require.Contains(t, b.onSwitch("ovs-ofctl dump-flows rack"), "cookie=0x6d62")
	var forgot atomic.Bool
	go b.Watch(t.Context(), func() { forgot.Store(true) })
	// As in a restart of ovs-vswitchd, the bridge is taken down and made anew from the database.
	require.Eventually(t, func() bool {
		b.vsctl("set bridge rack datapath_type=none")
		b.vsctl("set bridge rack datapath_type=netdev")
		return forgot.Load()
	}, patience, time.Second)
	assert.NotContains(t, b.onSwitch("ovs-ofctl dump-flows rack"), "cookie=0x6d62")
}

package fabrictest

import (
	"context"
	"net"
	"net/netip"
	"slices"

	"github.com/insomniacslk/dhcp/dhcpv6"
	"github.com/insomniacslk/dhcp/dhcpv6/nclient6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/sim/cabling"
)

var ipv6Rules = []rule[*rackWorld]{
	{"IPv6IsRoutedAndClosedUntilARuleOpensIt", []need{hasIPv6, translates, filters}, ipv6IsRoutedAndClosedUntilARuleOpensIt},
	{"APrivateIPv6RangeNeverLeaves", []need{hasIPv6, translates}, aPrivateIPv6RangeNeverLeaves},
	{"IPv6ReachesNeitherProvisioningNorTheGateway", []need{hasIPv6, translates}, ipv6ReachesNeitherProvisioningNorTheGateway},
	{"AHostCannotBorrowAnIPv6Address", []need{hasIPv6, translates, filters}, aHostCannotBorrowAnIPv6Address},
	{"AHostCannotPoseAsAnotherOrAsARouterOverIPv6", []need{hasIPv6, atPort}, aHostCannotPoseAsAnotherOrAsARouterOverIPv6},
	{"AHostLearnsItsIPv6RouterAndAddress", []need{hasIPv6}, aHostLearnsItsIPv6RouterAndAddress},
	{"IPv6IsAddedWhileIPv4Flows", []need{hasIPv6}, ipv6IsAddedWhileIPv4Flows},
}

func out6(host string) path { return way(host, outside, cabling.OutsideAddress6) }

func ipv6IsRoutedAndClosedUntilARuleOpensIt(w *rackWorld) {
	a, b := w.routedTenant(1), w.routedTenant(2)
	w.boot(h1, at(a, 10, everything))
	w.boot(h2, openAt(w.subnet(a.Network, "10.0.1.0/24"), 10))
	w.boot(h3, at(b, 10))
	all := []string{"tcp", "udp", "icmp"}
	in, inside, stranger := way(outside, h1, nth6(a, 10)), way(h2, h1, nth6(a, 10)), way(h3, h1, nth6(a, 10))
	assert.Equal(w, nth6(a, 10), w.reaches(out6(h1).by(all...)))
	// The rule for IPv4 opens nothing, and the range is no way out for IPv4.
	w.only(out6(h1), in.by(all...), inside.by(all...), stranger, out(h1))

	w.edit(h1, at(a, 10, tcp(80, 81, cabling.OutsideAddress6+"/128"), tcp(82, 82, b.Network.CIDR6.String()), fabric.Rule{Protocol: "icmp", Peer: a.Network.CIDR6}))
	assert.Equal(w, cabling.OutsideAddress6, w.reaches(in.by("tcp")).String())
	assert.Equal(w, nth6(b, 10), w.reaches(stranger.port(82).by("tcp")))
	w.only(inside.by("icmp"), in.by("udp", "icmp"), in.port(82), inside, stranger, way(h2, h1, "10.0.0.10").by("icmp"))
	inbound, outbound := w.open(in.port(81)), w.open(out6(h1).port(7001))

	w.edit(h1, sending(at(a, 10), everything, tcp(80, 80, "::/0")))
	inbound.isCut()
	outbound.isCut()
	w.only(out6(h1).by("tcp"), out6(h1).by("udp", "icmp"), in)
}

func aPrivateIPv6RangeNeverLeaves(w *rackWorld) {
	// The second tenant has chosen, for itself, the range that is routed to the first.
	owner, squatter, private := w.routedTenant(1), w.dualTenant(routedRange(1), false), w.privateTenant()
	w.natGateway(10, squatter.Network)
	w.natGateway(11, private.Network)
	w.boot(h1, openAt(owner, 10))
	w.boot(h2, openAt(squatter, 10))
	w.boot(h3, openAt(private, 10))
	w.reaches(out(h2))
	w.reaches(out(h3))
	w.only(way(outside, h1, nth6(owner, 10)), out6(h2), out6(h3), way(h3, h1, nth6(owner, 10)),
		way(outside, h2, nth6(squatter, 10)), way(outside, h3, nth6(private, 10)), way(h1, h3, nth6(private, 10)))
}

func ipv6ReachesNeitherProvisioningNorTheGateway(w *rackWorld) {
	a := w.routedTenant(1)
	w.boot(h1, openAt(a, 10))
	w.reaches(way(cabling.Provisioning, cabling.Gateway, cabling.GatewayProvisioningAddress6))
	w.only(out6(h1), slices.Concat(w.everyWay(h1, cabling.Gateway), w.everyWay(h1, cabling.Provisioning), []path{
		way(cabling.Provisioning, h1, nth6(a, 10)), way(h1, cabling.Gateway, a.Gateway6()),
	})...)
	if runs(w.manager) { // It is the gateway machine, which is otherwise one more machine outside.
		w.only(out6(h1), way(cabling.Gateway, h1, nth6(a, 10)))
	}
}

func aHostCannotBorrowAnIPv6Address(w *rackWorld) {
	front, other := w.routedTenant(1), w.routedTenant(2)
	back := w.subnet(front.Network, "10.0.1.0/24")
	w.boot(h1, openAt(front, 10))
	w.boot(h2, at(back, 10, fabric.Rule{Protocol: "all", Peer: front.Network.CIDR6}))
	w.boot(h3, openAt(other, 10))
	inside := way(h1, h2, nth6(back, 10))
	honest := func(p path) path { return p.as(netip.AddrPortFrom(nth6(front, 10), 0).String()) }
	var lies []path
	for _, borrowed := range []netip.Addr{nth6(front, 99), nth6(back, 99), nth6(other, 10)} {
		w.addAddress(h1, "eth0", borrowed.String()+"/128")
		source := netip.AddrPortFrom(borrowed, 0).String()
		lies = append(lies, inside.as(source), out6(h1).as(source))
	}
	w.reaches(honest(out6(h1)))
	// The rule lets in the network's own range, which the outside must not use.
	w.addAddress(outside, "eth0", nth6(front, 77).String()+"/128")
	w.only(honest(inside), append(lies, way(outside, h2, nth6(back, 10)).as(netip.AddrPortFrom(nth6(front, 77), 0).String()))...)
}

func aHostCannotPoseAsAnotherOrAsARouterOverIPv6(w *rackWorld) {
	a := w.privateTenant()
	w.boot(h1, openAt(a, 10))
	w.boot(h2, openAt(a, 11))
	w.boot(h3, openAt(a, 12))
	liar, victim, witness := w.watch(h1, "eth0"), w.watch(h2, "eth0"), w.watch(h3, "eth0")
	own, stolen, local := nth6(a, 10), nth6(a, 11), fabric.LinkLocal(liar.mac)
	datagram := func(what string, source netip.Addr, port uint16) frame {
		return udpFrame(what, witness.mac, liar.mac, netip.AddrPortFrom(nth6(a, 12), port), netip.AddrPortFrom(source, 547))
	}
	router := routerFrame("a router's advertisement", liar.mac, local, a.CIDR6)
	lies := []frame{
		datagram("another's address", stolen, 80),
		datagram("another's link-local address", fabric.LinkLocal(victim.mac), 80),
		datagram("no address", netip.IPv6Unspecified(), 80),
		datagram("a DHCPv6 server's answer", local, 546),
		datagram("a request for a DHCPv6 server", stolen, 547),
		router, router.tagged(typeVLAN, 0), router.behind(headerOptions), router.behind(headerFragment),
		icmp6Frame("a redirect", liar.mac, local, 137, make([]byte, 4), local.AsSlice(), stolen.AsSlice()),
	}
	for _, f := range []frame{
		neighbourFrame("an advertisement of another's address", 136, liar.mac, own, stolen, liar.mac),
		neighbourFrame("an advertisement of the gateway's address", 136, liar.mac, own, a.Gateway6(), liar.mac),
		neighbourFrame("an advertisement of another's link-local address", 136, liar.mac, local, fabric.LinkLocal(victim.mac), liar.mac),
		neighbourFrame("an advertisement that names another's MAC", 136, liar.mac, own, own, victim.mac),
		neighbourFrame("a solicitation from another's address", 135, liar.mac, stolen, nth6(a, 12), liar.mac),
		neighbourFrame("a solicitation that names another's MAC", 135, liar.mac, own, nth6(a, 12), victim.mac),
		neighbourFrame("a probe for another's address", 135, liar.mac, netip.IPv6Unspecified(), stolen, liar.mac),
	} {
		lies = append(lies, f, f.behind(headerOptions), f.behind(headerFragment))
	}
	liar.send(lies...)
	liar.delivers(datagram("an honest datagram", own, 80), witness)
	liar.delivers(neighbourFrame("an honest advertisement", 136, liar.mac, own, own, liar.mac), witness)
	liar.delivers(neighbourFrame("an honest solicitation", 135, liar.mac, local, nth6(a, 12), liar.mac), witness)
	w.neverSeen(lies, witness, victim)
}

func aHostLearnsItsIPv6RouterAndAddress(w *rackWorld) {
	front := w.privateTenant()
	back := w.subnet(front.Network, "10.0.1.0/24")
	// Rules that allow next to nothing must stop neither.
	w.wire(h1, sending(at(front, 10), tcp(80, 80, back.CIDR6.String())))
	w.boot(h2, openAt(back, 11))
	require.NoError(w, w.rack.PowerOnBare(h1))
	require.EventuallyWithT(w, func(t *assert.CollectT) { assert.Equal(t, []string{"eth0"}, w.defaultLinks6(t, h1)) }, patience, poll)
	address := w.lease6(h1, "eth0")
	assert.Equal(w, nth6(front, 10), address)
	w.addAddress(h1, "eth0", address.String()+"/128")
	assert.Equal(w, address, w.reaches(way(h1, h2, nth6(back, 11)).by("tcp")))
	if !runs(w.manager) {
		return // Its advertisements are the same for a whole subnet.
	}

	w.wire(h3, secondary(at(back, 12)), at(front, 12))
	require.NoError(w, w.rack.PowerOnBare(h3))
	assert.Equal(w, nth6(back, 12), w.lease6(h3, "eth0"))
	require.EventuallyWithT(w, func(t *assert.CollectT) {
		assert.True(t, slices.ContainsFunc(w.routes6(t, h3), func(r netlink.Route) bool { return r.Dst.String() == back.CIDR6.String() }))
		assert.Equal(t, []string{"eth1"}, w.defaultLinks6(t, h3))
	}, patience, poll)
}

func (w *rackWorld) routes6(t require.TestingT, host string) (routes []netlink.Route) {
	require.NoError(t, w.rack.Links(host, func(h *netlink.Handle) (err error) {
		routes, err = h.RouteList(nil, netlink.FAMILY_V6)
		return err
	}))
	return routes
}

// defaultLinks6 gives the port of each default route.
func (w *rackWorld) defaultLinks6(t require.TestingT, host string) (ports []string) {
	for _, r := range w.routes6(t, host) {
		for _, port := range w.hosts[host].Ports {
			if (r.Dst == nil || r.Dst.IP.IsUnspecified()) && r.LinkIndex == w.link(t, host, port.Name).Attrs().Index {
				ports = append(ports, port.Name)
			}
		}
	}
	return ports
}

// lease6 asks for an address by DHCPv6.
func (w *rackWorld) lease6(host, port string) (address netip.Addr) {
	w.Helper()
	link := w.link(w, host, port).Attrs()
	conn, err := w.rack.ListenPacket(host, "udp6", ":546")
	require.NoError(w, err)
	servers := &net.UDPAddr{IP: dhcpv6.AllDHCPRelayAgentsAndServers, Port: dhcpv6.DefaultServerPort, Zone: w.onLink(allNodes, host, port).Zone()}
	client, err := nclient6.NewWithConn(conn, link.HardwareAddr, nclient6.WithBroadcastAddr(servers), nclient6.WithTimeout(2*window))
	require.NoError(w, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(w.Context(), patience)
	defer cancel()
	require.EventuallyWithT(w, func(t *assert.CollectT) {
		offer, err := client.Solicit(ctx)
		require.NoError(t, err)
		reply, err := client.Request(ctx, offer)
		require.NoError(t, err)
		require.NotNil(t, reply.Options.OneIANA())
		require.NotNil(t, reply.Options.OneIANA().Options.OneAddress())
		address, _ = netip.AddrFromSlice(reply.Options.OneIANA().Options.OneAddress().IPv6Addr)
	}, patience, poll, "DHCPv6 on %s of %s", port, host)
	return address
}

func ipv6IsAddedWhileIPv4Flows(w *rackWorld) {
	front := w.tenant()
	back := w.subnet(front.Network, "10.0.1.0/24")
	w.boot(h1, openAt(front, 10))
	w.boot(h2, openAt(back, 10))
	open := w.open(way(h1, h2, "10.0.1.10").port(7001))
	w.withoutLoss(way(h1, h2, "10.0.1.10"), func() {
		w.networks[0].CIDR6 = private6
		for i, s := range w.subnets {
			w.subnets[i].Network, w.subnets[i].CIDR6 = w.networks[0], subnet6(w.networks[0], s.CIDR)
		}
		front, back = w.subnets[0], w.subnets[1]
		clear(w.wirings)
		w.replay()
		for host, s := range map[string]fabric.Subnet{h1: front, h2: back} {
			w.wire(host, openAt(s, 10))
			w.addAddress(host, "eth0", w.lease6(host, "eth0").String()+"/64")
			// A host that has long been up may wait minutes for the next advertisement.
			require.NoError(w, w.rack.Links(host, func(h *netlink.Handle) error {
				return h.RouteReplace(&netlink.Route{Gw: s.Gateway6().AsSlice(), Priority: 1})
			}))
		}
		w.reachesAll(ways(h1, h2, back, 10))
	})
	open.carries()
}

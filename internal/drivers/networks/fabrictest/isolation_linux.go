package fabrictest

import (
	"net/netip"
	"strconv"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/sim/cabling"
)

var isolationRules = []rule[*rackWorld]{
	{"TenantsWithOneRangeReachOnlyTheirOwnHosts", nil, tenantsWithOneRangeReachOnlyTheirOwnHosts},
	{"ATenantReachesNeitherProvisioningNorTheGateway", nil, aTenantReachesNeitherProvisioningNorTheGateway},
	{"HostsOnTheProvisioningNetworkDoNotReachOneAnother", nil, hostsOnTheProvisioningNetworkDoNotReachOneAnother},
	{"NobodyIsRoutedIntoATenantsNetwork", nil, nobodyIsRoutedIntoATenantsNetwork},
	{"NoFrameLeavesItsSegment", nil, noFrameLeavesItsSegment},
	{"NoPortJoinsWhileAnotherCannotLeave", nil, noPortJoinsWhileAnotherCannotLeave},
	{"LargeDatagramsPass", nil, largeDatagramsPass},
	{"SubnetsOfOneNetworkAreRouted", nil, subnetsOfOneNetworkAreRouted},
	{"AHostPassedOnSeesNothingOfItsFormerNetwork", nil, aHostPassedOnSeesNothingOfItsFormerNetwork},
}

func tenantsWithOneRangeReachOnlyTheirOwnHosts(w *rackWorld) {
	a, b := w.tenant(), w.tenant()
	// With a way out, a mistake in the gateway's routes would show.
	w.natGateway(10, a.Network)
	w.natGateway(20, b.Network)
	w.boot(h1, at(a, 10, everything))
	w.boot(h2, at(a, 11, everything))
	w.boot(h3, at(b, 10, everything))
	w.boot(h4, at(b, 12, everything), secondary(at(w.subnet(b.Network, "10.0.1.0/24"), 12, everything)))

	w.only(way(h1, h2, "10.0.0.11"), way(h1, h4, "10.0.0.12"), way(h1, h4, "10.0.1.12"), way(h2, h3, "10.0.0.10"))
	w.only(way(h3, h4, "10.0.0.12"), way(h3, h2, "10.0.0.11"), way(h4, h1, "10.0.0.10"))
	w.reaches(way(h2, h1, "10.0.0.10"))
	w.reaches(way(h4, h3, "10.0.0.10"))
}

// onLink is an IPv6 address as reached through one of a host's ports.
func (w *rackWorld) onLink(address netip.Addr, host, port string) netip.Addr {
	return address.WithZone(strconv.Itoa(w.link(w, host, port).Attrs().Index))
}

var allNodes = netip.IPv6LinkLocalAllNodes()

// everyWay lists the paths from each of a host's ports to each address of a place.
func (w *rackWorld) everyWay(host, place string) []path {
	w.Helper()
	var addresses []netlink.Addr
	require.NoError(w, w.rack.Links(place, func(h *netlink.Handle) (err error) {
		addresses, err = h.AddrList(nil, netlink.FAMILY_ALL)
		return err
	}))
	paths := []path{way(host, place, everyAddress).by("udp")}
	for _, port := range w.hosts[host].Ports {
		paths = append(paths, way(host, place, w.onLink(allNodes, host, port.Name)).by("udp"))
	}
	for _, a := range addresses {
		switch address := netip.MustParseAddr(a.IP.String()); {
		case address.IsLoopback():
		case address.Is4():
			paths = append(paths, way(host, place, address).by("tcp", "udp", "icmp"))
		default:
			for _, port := range w.hosts[host].Ports {
				paths = append(paths, way(host, place, w.onLink(address, host, port.Name)))
			}
		}
	}
	return paths
}

func aTenantReachesNeitherProvisioningNorTheGateway(w *rackWorld) {
	a := w.tenant()
	nat, forwarded := w.natGateway(10, a.Network), w.forward(11, a, 11)
	w.bootFree(h4)
	// One has its provisioning port on the subnet, and the other has it isolated.
	w.wire(h1, onProvisioning)
	w.wire(h2, onProvisioning)
	w.boot(h1, at(a, 10, everything))
	w.boot(h2, isolated, at(a, 11, everything))

	var forbidden []path
	for place, address := range map[string]string{cabling.Gateway: cabling.GatewayProvisioningAddress, cabling.Provisioning: cabling.ProvisioningAddress} {
		w.reaches(way(h4, place, address))
		w.reaches(way(h4, place, w.onLink(allNodes, h4, "eth0")).by("udp"))
		forbidden = append(append(forbidden, w.everyWay(h1, place)...), w.everyWay(h2, place)...)
	}
	for _, host := range []string{h1, h2} {
		forbidden = append(forbidden, way(host, h4, "172.22.0.50"))
		for _, address := range []netip.Addr{a.Gateway, nat.External, forwarded.External} {
			forbidden = append(forbidden, way(host, cabling.Gateway, address))
		}
	}
	w.only(way(h1, h2, "10.0.0.11"), forbidden...)

	w.addAddress(h2, "eth0", "172.22.0.51/24")
	w.only(way(h2, h1, "10.0.0.10"), way(h2, cabling.Provisioning, cabling.ProvisioningAddress), way(h2, h4, "172.22.0.50"))
}

func hostsOnTheProvisioningNetworkDoNotReachOneAnother(w *rackWorld) {
	w.bootFree(h4)
	w.wire(h3, onProvisioning)
	w.bootStatic(h3, "172.22.0.51", cabling.GatewayProvisioningAddress)
	w.reaches(way(h4, cabling.Provisioning, cabling.ProvisioningAddress))
	w.only(way(h3, cabling.Provisioning, cabling.ProvisioningAddress), w.everyWay(h3, h4)...)
}

func nobodyIsRoutedIntoATenantsNetwork(w *rackWorld) {
	a := w.tenant()
	nat, forwarded := w.natGateway(10, a.Network), w.forward(11, a, 10)
	w.boot(h1, at(a, 10, everything))
	w.boot(h2, at(a, 11, everything))
	w.addAddress(outside, "eth0", "10.0.0.77/32")
	w.only(way(h2, h1, "10.0.0.10"), way(outside, h1, forwarded.External).as("10.0.0.77:0"),
		way(outside, h1, "10.0.0.10"), way(outside, h1, nat.External), way(outside, h2, nat.External),
		way(cabling.Gateway, h1, "10.0.0.10"),
		way(cabling.Provisioning, h1, "10.0.0.10"), way(cabling.Provisioning, h1, forwarded.External))
}

func noFrameLeavesItsSegment(w *rackWorld) {
	a, b := w.tenant(), w.tenant()
	w.boot(h1, at(a, 10, everything))
	w.boot(h2, at(a, 11, everything))
	w.boot(h3, at(b, 10, everything))
	w.bootFree(h4)
	sender, neighbour, free := w.watch(h1, "eth0"), w.watch(h2, "eth0"), w.watch(h4, "eth0")
	provisioning, spare := w.watch(cabling.Provisioning, "eth0"), w.watch(h1, "eth1")
	strangers := []*wire{w.watch(h3, "eth0"), w.watch(h2, "eth1"), w.watch(h3, "eth1"), w.watch(h4, "eth1"), w.watch(outside, "eth0")}
	gateway, address := w.watch(cabling.Gateway, "provisioning"), nth(a.Gateway, 10)

	sendAll := func(l *wire) []frame {
		plain := l.broadcast(address)
		frames := []frame{plain, arpFrame("ARP from "+l.name, l.mac, l.mac, address), newFrame("a frame from "+l.name, everyMAC, l.mac, typeOther)}
		for _, vlan := range []int{cabling.ProvisioningVLAN, cabling.ParkingVLAN, b.Segment} {
			tagged := plain.tagged(typeVLAN, vlan)
			frames = append(frames, tagged, plain.tagged(typeQinQ, vlan), tagged.tagged(typeVLAN, 0), tagged.tagged(typeVLAN, a.Segment))
		}
		l.send(frames...)
		return frames
	}
	attached, parked := sendAll(sender), sendAll(spare)
	fromProvisioning := provisioning.broadcast(netip.MustParseAddr(cabling.ProvisioningAddress))
	provisioning.delivers(fromProvisioning, free)
	provisioning.delivers(fromProvisioning, gateway)
	sender.delivers(sender.broadcast(address), neighbour)

	w.neverSeen(append(attached, parked...), append(strangers, free, provisioning, gateway)...)
	w.neverSeen(parked, sender, neighbour)
	w.neverSeen([]frame{fromProvisioning}, append(strangers, sender, neighbour, spare)...)
}

func subnetsOfOneNetworkAreRouted(w *rackWorld) {
	front := w.tenant()
	w.natGateway(10, front.Network)
	w.forward(11, front, 10)
	w.boot(h1, at(front, 10, everything))
	w.boot(h2, at(w.subnet(front.Network, "10.0.1.0/24"), 10, everything))
	assert.Equal(w, "10.0.0.10", w.reaches(way(h1, h2, "10.0.1.10").by("icmp", "udp", "tcp")).String())
	assert.Equal(w, "10.0.1.10", w.reaches(way(h2, h1, "10.0.0.10")).String())
}

func aHostPassedOnSeesNothingOfItsFormerNetwork(w *rackWorld) {
	a, b := w.tenant(), w.tenant()
	forwarded := w.forward(10, a, 10)
	inA := []fabric.Link{at(a, 10, everything), secondary(at(w.subnet(a.Network, "10.0.1.0/24"), 10, everything))}
	w.boot(h1, inA...)
	w.boot(h2, at(a, 11, everything))
	w.boot(h3, at(b, 11, everything))
	w.boot(h4, at(a, 12, everything))
	former := w.watch(h2, "eth0")
	// The host stays on throughout, which is the worst that a back end could do.
	ports := []*wire{w.watch(h1, "eth0"), w.watch(h1, "eth1")}
	fromA := func() []frame {
		direct := udpFrame("a datagram of the former network", ports[0].mac, former.mac,
			netip.MustParseAddrPort("10.0.0.10:80"), netip.MustParseAddrPort("10.0.0.11:4000"))
		return []frame{direct, former.broadcast(nth(a.Gateway, 11))}
	}
	toOldAddresses := []path{way(h2, h1, "10.0.0.10"), way(h2, h1, "10.0.1.10"), way(outside, h1, forwarded.External)}

	for _, next := range []func(){
		func() { w.wire(h1) },
		func() { w.wire(h1, onProvisioning) },
		func() { w.wire(h1, at(b, 10, everything)) },
	} {
		w.wire(h1, inA...)
		for _, f := range fromA() {
			former.delivers(f, ports[0])
		}
		w.reaches(toOldAddresses[0])
		next()
		frames := fromA()
		former.send(frames...)
		w.only(way(h2, h4, "10.0.0.12"), append(toOldAddresses, way(h1, h2, "10.0.0.11"))...)
		w.neverSeen(frames, ports...)
	}

	w.powerOff(h1)
	w.boot(h1, at(b, 10, everything))
	w.only(way(h3, h1, "10.0.0.10"), toOldAddresses...)
}

func noPortJoinsWhileAnotherCannotLeave(w *rackWorld) {
	a := w.tenant()
	w.boot(h2, at(a, 11, everything))
	w.boot(h3, at(a, 12, everything))
	w.bootFree(h1)
	w.addAddress(h1, "eth1", "10.0.0.10/24")

	attach := w.planWiring(h1, isolated, at(a, 10, everything))
	attach.Links[0].SwitchPort = "miswritten"
	require.ErrorContains(w, w.manager.(fabric.Ports).Wire(w.Context(), attach), "miswritten")
	w.only(way(h3, h2, "10.0.0.11"), way(h1, h2, "10.0.0.11"))

	w.wire(h1, isolated, at(a, 10, everything))
	w.only(way(h1, h2, "10.0.0.11"), way(h1, cabling.Provisioning, cabling.ProvisioningAddress))
}

// largeDatagramsPass because a filter that knows only whole packets loses fragments.
func largeDatagramsPass(w *rackWorld) {
	front := w.routedTenant(1)
	rules := allOf(front)
	for i := range rules {
		if !w.kit.FragmentsLackPorts {
			rules[i].Protocol, rules[i].PortFrom, rules[i].PortTo = "udp", 53, 53
		}
	}
	w.boot(h1, at(front, 10, rules...))
	w.boot(h2, at(front, 11))
	w.boot(h3, at(w.subnet(front.Network, "10.0.1.0/24"), 10))
	paths := append(ways(h2, h1, front, 10), ways(h3, h1, front, 10)...)
	if front.Network.Routed {
		paths = append(paths, way(outside, h1, nth6(front, 10)))
	}
	if translates(w.manager) {
		paths = append(paths, way(outside, h1, w.forward(10, front, 10).External))
	}
	for _, p := range paths {
		p.padding = 4000
		w.reaches(p.port(53).by("udp"))
	}
}

package fabrictest

import (
	"net"
	"net/netip"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

var spoofingRules = []rule[*rackWorld]{
	{"AHostCannotPoseAsAnotherOrServeDHCP", []need{atPort}, aHostCannotPoseAsAnotherOrServeDHCP},
	{"AHostCannotPoseAsItsGateway", []need{hasIPv6}, aHostCannotPoseAsItsGateway},
	{"AHostCannotBorrowAnotherSubnetsAddress", []need{filters}, aHostCannotBorrowAnotherSubnetsAddress},
	{"AnyHostMayUseASharedAddress", nil, anyHostMayUseASharedAddress},
}

func aHostCannotPoseAsAnotherOrServeDHCP(w *rackWorld) {
	a := w.tenant()
	w.boot(h1, at(a, 10, everything))
	w.boot(h2, at(a, 11, everything))
	w.boot(h3, at(a, 12, everything))
	liar, victim, witness := w.watch(h1, "eth0"), w.watch(h2, "eth0"), w.watch(h3, "eth0")
	own, stolen, nobody := nth(a.Gateway, 10), nth(a.Gateway, 11), netip.IPv4Unspecified()
	datagram := func(what string, mac net.HardwareAddr, source netip.Addr) frame {
		return udpFrame(what, witness.mac, mac, netip.MustParseAddrPort("10.0.0.12:80"), netip.AddrPortFrom(source, 4000))
	}
	offer := func(source netip.Addr, port uint16) frame {
		return udpFrame("a DHCP server's answer", everyMAC, liar.mac, netip.AddrPortFrom(everyAddress, 68), netip.AddrPortFrom(source, port))
	}
	lies := []frame{
		datagram("another's MAC", victim.mac, own),
		datagram("another's MAC and address", victim.mac, stolen),
		datagram("another's address", liar.mac, stolen),
		datagram("another's address", liar.mac, stolen).tagged(typeVLAN, 0),
		datagram("a free address", liar.mac, nth(a.Gateway, 99)),
		datagram("no address", liar.mac, nobody),
		arpFrame("ARP for another's address", liar.mac, liar.mac, stolen),
		arpFrame("ARP for another's address", liar.mac, liar.mac, stolen).tagged(typeVLAN, 0),
		arpFrame("ARP for the gateway's address", liar.mac, liar.mac, a.Gateway),
		arpFrame("ARP that names another's MAC", liar.mac, victim.mac, own),
		offer(own, 67), offer(own, 4000), offer(nobody, 67), offer(nobody, 68), offer(a.Gateway, 67), offer(own, 67).tagged(typeVLAN, 0),
		// Last, so that a bridge that learns from it is still misled below.
		newFrame("a frame with another's MAC", everyMAC, victim.mac, typeOther),
		newFrame("a frame for the bridge with another's MAC", net.HardwareAddr{0x01, 0x80, 0xc2, 0, 0, 0x0e}, victim.mac, typeOther),
	}
	liar.send(lies...)
	forVictim := udpFrame("a datagram for the victim", victim.mac, witness.mac, netip.AddrPortFrom(stolen, 80), netip.MustParseAddrPort("10.0.0.12:4000"))
	liar.delivers(datagram("an honest datagram", liar.mac, own), witness)
	liar.delivers(arpFrame("honest ARP", liar.mac, liar.mac, own), witness)
	w.neverSeen(lies, witness, victim)
	witness.delivers(forVictim, victim)
	w.neverSeen([]frame{forVictim}, liar)
}

// aHostCannotPoseAsItsGateway holds where the switch sees to it, as well as at the port.
func aHostCannotPoseAsItsGateway(w *rackWorld) {
	a := w.privateTenant()
	w.boot(h1, openAt(a, 10))
	w.boot(h2, openAt(a, 12))
	liar, victim, router := w.watch(h1, "eth0"), w.watch(h2, "eth0"), w.routerMAC(h2, a)
	lies := append(posingAsGateway(liar.mac, router, victim.mac, a),
		neighbourFrame("an advertisement of the gateway's link-local address", 136, liar.mac, fabric.LinkLocal(liar.mac), fabric.LinkLocal(router), liar.mac))
	liar.send(lies...)
	liar.delivers(neighbourFrame("an honest advertisement", 136, liar.mac, nth6(a, 10), nth6(a, 10), liar.mac), victim)
	w.neverSeen(lies, victim)
}

// posingAsGateway is what would make the host with the MAC target take own for its gateway.
func posingAsGateway(own, router, target net.HardwareAddr, s fabric.Subnet) (frames []frame) {
	for _, from := range []net.HardwareAddr{own, router} {
		frames = append(frames,
			arpFrame("ARP for the gateway's address", from, own, s.Gateway),
			neighbourFrame("an advertisement of the gateway's address", 136, from, s.Gateway6(), s.Gateway6(), own),
			routerFrame("a router's advertisement", from, fabric.LinkLocal(from), s.CIDR6),
			udpFrame("a DHCP server's answer", everyMAC, from, netip.AddrPortFrom(everyAddress, 68), netip.AddrPortFrom(s.Gateway, 67)),
			udpFrame("a DHCPv6 server's answer", target, from, netip.AddrPortFrom(fabric.LinkLocal(target), 546), netip.AddrPortFrom(fabric.LinkLocal(from), 547)),
		)
	}
	return frames
}

func aHostCannotBorrowAnotherSubnetsAddress(w *rackWorld) {
	front := w.tenant()
	back, trusted := w.subnet(front.Network, "10.0.1.0/24"), w.subnet(front.Network, "10.0.2.0/24")
	w.forward(10, trusted, 10)
	w.boot(h1, at(front, 10, everything))
	w.boot(h2, at(back, 10, everything))
	w.boot(h3, at(trusted, 10, everything))
	w.addAddress(h1, "eth0", "10.0.2.10/32")
	w.only(way(h1, h2, "10.0.1.10"), way(h1, h2, "10.0.1.10").as("10.0.2.10:0"), out(h1).as("10.0.2.10:0"))
}

func anyHostMayUseASharedAddress(w *rackWorld) {
	a := w.tenant()
	shared := nth(a.Gateway, 200)
	sharing := func(n byte) fabric.Link {
		port := at(a, n, tcp(80, 80, "0.0.0.0/0"))
		port.Untagged().Shared = []netip.Addr{shared}
		return port
	}
	w.boot(h1, sharing(10))
	w.boot(h2, sharing(11))
	w.addAddress(h1, "eth0", "10.0.0.200/32")
	w.reaches(way(h2, h1, shared).by("tcp"))
	assert.Equal(w, shared, w.reaches(way(h1, h2, "10.0.0.11").by("tcp").as("10.0.0.200:0")))
	if !translates(w.manager) {
		return
	}
	in := way(outside, h1, w.forward(10, a, 200).External)
	w.reaches(in.by("tcp"))
	if atPort(w.manager) {
		w.only(in.by("tcp"), in.port(81))
	}
}

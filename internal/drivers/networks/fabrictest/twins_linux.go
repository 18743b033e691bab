package fabrictest

import (
	"net"
	"net/netip"
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/sim/cabling"
	"github.com/metalbus/metalbus/pkg/api"
)

var twinRules = []rule[*rackWorld]{
	{"TwinTenantsReachNothingOfEachOthers/Ports", []need{hasIPv6}, twinTenantsReachNothingOfEachOthers(func(front, back fabric.Link) []fabric.Link {
		return []fabric.Link{front, secondary(back)}
	})},
	{"TwinTenantsReachNothingOfEachOthers/Tags", []need{hasIPv6, tags}, twinTenantsReachNothingOfEachOthers(func(front, back fabric.Link) []fabric.Link {
		return []fabric.Link{alsoTagged(front, back)}
	})},
	{"TwinTenantsReachNothingOfEachOthers/Bonds", []need{hasIPv6, tags, bonds}, twinTenantsReachNothingOfEachOthers(func(front, back fabric.Link) []fabric.Link {
		return []fabric.Link{bonded(api.BondLACP, alsoTagged(front, back))}
	})},
}

// twinTenantsReachNothingOfEachOthers has two tenants with the same IPv4 and IPv6 ranges,
// whose rules let everything in. Each has one host on two subnets, and one on the second.
func twinTenantsReachNothingOfEachOthers(shape func(front, back fabric.Link) []fabric.Link) func(*rackWorld) {
	return func(w *rackWorld) {
		before := w.state()
		a, b := w.privateTenant(), w.privateTenant()
		backA, backB := w.subnet(a.Network, "10.0.1.0/24"), w.subnet(b.Network, "10.0.1.0/24")
		// With a way out, a mistake in the gateway's routes would show.
		w.natGateway(10, a.Network)
		nat := w.natGateway(20, b.Network)
		w.boot(h1, shape(openAt(a, 10), openAt(backA, 10))...)
		w.boot(h2, openAt(backA, 11))
		w.boot(h3, shape(openAt(b, 13), openAt(backB, 10))...)
		w.boot(h4, openAt(backB, 12))
		w.reachesAll(ways(h3, h4, backB, 12), ways(h4, h3, backB, 10), ways(h1, h2, backA, 11))
		w.only(way(h1, h2, nth6(backA, 11)), slices.Concat(
			ways(h1, h3, b, 13), ways(h1, h4, backB, 12), ways(h2, h3, b, 13), ways(h2, h3, backB, 10),
			ways(h3, h1, a, 10), ways(h3, h2, backA, 11), ways(h4, h1, a, 10), ways(h4, h1, backA, 10))...)

		ownRouter, theirRouter := w.routerMAC(h2, backA), w.routerMAC(h4, backB)
		theirs := []*wire{w.watch(h3, "eth0"), w.watch(h3, "eth1"), w.watch(h4, "eth0"), w.watch(cabling.Provisioning, "eth0"), w.watch(outside, "eth0")}
		target, neighbour := theirs[2], w.watch(h2, "eth0")
		var sent []frame
		for _, port := range w.hosts[h1].Ports {
			liar := w.watch(h1, port.Name)
			for _, f := range forgeries(liar.mac, backB, target.mac, ownRouter, theirRouter) {
				frames := []frame{f}
				for _, vlan := range slices.Compact([]int{b.Segment, backB.Segment, cabling.ProvisioningVLAN}) {
					tagged := f.tagged(typeVLAN, vlan)
					frames = append(frames, tagged, f.tagged(typeQinQ, vlan),
						tagged.tagged(typeVLAN, 0), tagged.tagged(typeVLAN, a.Segment), tagged.tagged(typeVLAN, backA.Segment))
				}
				liar.send(frames...)
				sent = append(sent, frames...)
			}
		}
		// Frames made in the same way do arrive where they may.
		for l, attachment := range w.wirings[h1].Attachments() {
			if liar := w.watch(h1, l.Name); attachment.Subnet.ID == backA.ID {
				honest := neighbourFrame("an honest advertisement", 136, liar.mac, nth6(backA, 10), nth6(backA, 10), liar.mac)
				if attachment.Tagged {
					honest = honest.tagged(typeVLAN, backA.Segment)
				}
				liar.delivers(honest, neighbour)
			}
		}
		w.neverSeen(sent, theirs...)
		w.reachesAll(ways(h3, h4, backB, 12), ways(h4, h3, backB, 10))
		if translates(w.manager) {
			assert.Equal(w, nat.External, w.reaches(out(h4)))
		}
		assert.Equal(w, theirRouter, w.routerMAC(h4, backB))

		w.removeAll()
		w.assertState(before)
	}
}

// forgeries are what would reach or mislead the twelfth host of a subnet, if they got there.
func forgeries(own net.HardwareAddr, s fabric.Subnet, target, ownRouter, theirRouter net.HardwareAddr) (frames []frame) {
	frames = posingAsGateway(own, theirRouter, target, s)
	for _, to := range []net.HardwareAddr{target, ownRouter, theirRouter} {
		frames = append(frames,
			udpFrame("a datagram", to, own, netip.AddrPortFrom(nth(s.Gateway, 12), 80), netip.AddrPortFrom(nth(s.Gateway, 10), 4000)),
			udpFrame("an IPv6 datagram", to, own, netip.AddrPortFrom(nth6(s, 12), 80), netip.AddrPortFrom(nth6(s, 10), 4000)),
		)
	}
	return frames
}

// routerMAC is the one that a host has for its subnet's gateway.
func (w *rackWorld) routerMAC(host string, s fabric.Subnet) (mac net.HardwareAddr) {
	w.Helper()
	require.EventuallyWithT(w, func(t *assert.CollectT) {
		// Whatever becomes of this, the host asks for the MAC first.
		conn, err := w.rack.Dial(w.Context(), host, "udp", netip.AddrPortFrom(s.Gateway, 9).String())
		require.NoError(t, err)
		defer conn.Close()
		_, err = conn.Write([]byte{0})
		require.NoError(t, err)
		require.NoError(t, w.rack.Links(host, func(h *netlink.Handle) error {
			all, err := h.NeighList(0, netlink.FAMILY_V4)
			if i := slices.IndexFunc(all, func(n netlink.Neigh) bool { return n.IP.Equal(s.Gateway.AsSlice()) }); i >= 0 {
				mac = all[i].HardwareAddr
			}
			return err
		}))
		assert.NotEmpty(t, mac)
	}, patience, poll)
	return mac
}

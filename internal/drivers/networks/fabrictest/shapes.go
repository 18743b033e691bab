package fabrictest

import (
	"net/netip"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/sim/cabling"
	"github.com/metalbus/metalbus/pkg/api"
)

// The shapes that a wiring can take beyond one port on one IPv4 subnet.

var (
	bonds       need = func(m fabric.Networks) bool { return traits(m).Bonds }
	tags        need = func(m fabric.Networks) bool { return traits(m).Tags }
	hasIPv6     need = func(m fabric.Networks) bool { return traits(m).IPv6 }
	peersGroups need = func(m fabric.Networks) bool { return traits(m).PeerGroups }
	names       need = is[fabric.Namer]
)

// Every tenant has the same domain and the same private IPv6 range.
const domain = "lab.internal"

var (
	private6    = netip.MustParsePrefix("fd00:10::/56")
	everything6 = fabric.Rule{Protocol: "all", Peer: netip.MustParsePrefix("::/0")}
)

// routedRange is the nth /56 that the outside routes to the rack.
func routedRange(n byte) netip.Prefix {
	first := netip.MustParsePrefix(cabling.ExternalCIDR6).Addr().As16()
	first[6] = n
	return netip.PrefixFrom(netip.AddrFrom16(first), 56)
}

// dualTenant is tenant with an IPv6 range, if the manager has IPv6.
func (w *world) dualTenant(cidr6 netip.Prefix, routed bool) fabric.Subnet {
	w.Helper()
	n := w.planNetwork("10.0.0.0/16")
	if hasIPv6(w.manager) {
		n.CIDR6, n.Routed = cidr6, routed && translates(w.manager)
	}
	return w.subnet(w.ensureNetwork(n), "10.0.0.0/24")
}

func (w *world) privateTenant() fabric.Subnet      { return w.dualTenant(private6, false) }
func (w *world) routedTenant(n byte) fabric.Subnet { return w.dualTenant(routedRange(n), true) }

// nth6 goes with the subnet's nth IPv4 address.
func nth6(s fabric.Subnet, n byte) netip.Addr { return s.Address6(nth(s.Gateway, n)) }

// allOf lets everything in, in each family that the subnet has.
func allOf(s fabric.Subnet) []fabric.Rule {
	if s.CIDR6.IsValid() {
		return []fabric.Rule{everything, everything6}
	}
	return []fabric.Rule{everything}
}

// openAt is at, with everything let in.
func openAt(s fabric.Subnet, n byte) fabric.Link { return at(s, n, allOf(s)...) }

// alsoTagged adds the attachments of other links to one, with tags.
func alsoTagged(l fabric.Link, others ...fabric.Link) fabric.Link {
	l.Attachments = slices.Clone(l.Attachments)
	for _, other := range others {
		a := other.Attachments[0]
		a.Tagged, a.Primary = true, a.Primary && len(l.Attachments) == 0
		l.Attachments = append(l.Attachments, a)
	}
	return l
}

// bonded makes a link of all the host's ports.
func bonded(mode api.BondMode, l fabric.Link) fabric.Link {
	l.Bonding = mode
	return l
}

// named gives a link's first attachment a name.
func named(hostname string, l fabric.Link) fabric.Link {
	l.Attachments[0].Hostname, l.Attachments[0].Named = hostname, true
	return l
}

// member puts a link's first attachment in groups.
func member(l fabric.Link, groups ...string) fabric.Link {
	l.Attachments[0].Groups = groups
	return l
}

// aLinkChangesItsShapeAndLeavesNothing goes from each shape to the next, and back.
func aLinkChangesItsShapeAndLeavesNothing(w *world) {
	front := w.privateTenant()
	back, other := w.subnet(front.Network, "10.0.1.0/24"), w.privateTenant()
	shapes := []fabric.Link{onProvisioning, at(front, 10)}
	if tags(w.manager) {
		shapes = append(shapes, alsoTagged(at(front, 10), at(back, 10), at(other, 10)), alsoTagged(at(back, 10), at(front, 10)), alsoTagged(isolated, at(other, 10)))
	}
	if bonds(w.manager) {
		shapes = append(shapes, bonded(api.BondLACP, shapes[len(shapes)-1]), bonded(api.BondLACP, at(front, 10)), bonded(api.BondActiveBackup, at(front, 10)))
	}
	var states [][]string
	for _, shape := range shapes {
		w.wire(h1, shape)
		states = append(states, w.state())
	}
	for i, shape := range slices.Backward(shapes) {
		w.wire(h1, shape)
		w.assertState(states[i])
	}
	require.NotEqual(w, states[0], states[len(states)-1])
}

//go:build linux

package linux

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/linux/internal/nft"
)

// portRules is the filter of one attachment. Every packet of a connection, in
// both directions, must match a rule, so one that loses its rule stops at once.
// The chains and elements follow from a and p alone, and want fills the chains.
func portRules(a attachment, p profile, want fabric.Attachment) []nft.Part {
	guard, out, in, enter := a.chain("guard"), a.chain("out"), a.chain("in"), a.chain("admit")
	egress := want.Egress
	if len(egress) == 0 {
		egress = []fabric.Rule{{Protocol: "all", Peer: inet.anywhere}, {Protocol: "all", Peer: inet6.anywhere}}
	}
	// No egress rule keeps a host from its lease or from its network's names.
	outgoing := []nft.Rule{{nft.IPv4, nft.UDP, toDHCPServer, nft.DHCPClientMAC.Is(a.mac[:]...), nft.Accept}}
	var incoming []nft.Rule
	for _, gateway := range []netip.Addr{want.Subnet.Gateway, want.Subnet.Gateway6()} {
		if peer := netip.PrefixFrom(gateway, gateway.BitLen()); peer.IsValid() && want.Subnet.Network.Domain != "" {
			egress = slices.Concat(egress, []fabric.Rule{
				{Protocol: "udp", PortFrom: dnsPort, PortTo: dnsPort, Peer: peer},
				{Protocol: "tcp", PortFrom: dnsPort, PortTo: dnsPort, Peer: peer},
			})
		}
	}

	onBridge := nft.Part{Table: bridgeTable, Elements: []nft.Element{
		{Set: setSenders, Key: a.key(), Jump: guard, Comment: a.stamp()},
		{Set: setOutgoing, Key: a.key(), Jump: out},
		{Set: setIncoming, Key: a.key(), Jump: in},
	}}
	// Only a cable is the port's alone. The link to the trunk carries no multicast.
	if !strings.HasPrefix(a.link, ownLinks) {
		onBridge.Elements = append(onBridge.Elements, nft.Element{Set: setListeners, Key: nft.Name(a.link), Jump: in})
	}
	var onRouter []nft.Part
	for _, address := range p.addresses() {
		f := familyOf(address)
		opened := f.allow(want.Ingress, markOriginal, f.source, nft.DestinationPort)
		outgoing = append(outgoing, f.only(
			f.allow(egress, markOriginal, f.destination, nft.DestinationPort),
			f.allow(want.Ingress, markReply, f.destination, nft.SourcePort),
		)...)
		incoming = append(incoming, f.only(
			f.allow(egress, markReply, f.source, nft.SourcePort),
			opened,
			// Routed packets are in fragments again by now. Only the first has
			// ports, and the others are of no use without it.
			[]nft.Rule{{f.laterFragment, nft.Accept}},
		)...)
		onBridge.Elements = append(onBridge.Elements, p.memberships(address)...)
		// A routed packet is on record as a connection before it reaches the bridge.
		// Refusing it here keeps refused attempts out of that table.
		onRouter = append(onRouter, nft.Part{
			Table:    f.table,
			Chains:   []nft.Chain{{Name: enter, Rules: slices.Concat(opened, []nft.Rule{{nft.Drop}})}},
			Elements: append(p.memberships(address), nft.Element{Set: setAddresses, Key: address.AsSlice(), Jump: enter}),
		})
	}
	closing := []nft.Rule{{nft.Marked(markError), nft.Accept}, {nft.Drop}}
	onBridge.Chains = []nft.Chain{
		{Name: guard, Rules: slices.Concat(guardRules(a, want.Shared), guardRules6(a, p.address6), []nft.Rule{{nft.Drop}})},
		{Name: out, Rules: slices.Concat(outgoing, closing)},
		{Name: in, Rules: slices.Concat(incoming, closing)},
	}
	return append(onRouter, onBridge, nft.Part{Table: inet.table, Elements: []nft.Element{p.stamp()}})
}

// guardRules pass untagged IPv4 and ARP from the port's own addresses.
func guardRules(a attachment, shared []netip.Addr) []nft.Rule {
	ownARP := nft.ARPSenderMAC.Is(a.mac[:]...)
	var rules []nft.Rule
	for _, address := range append([]netip.Addr{a.address}, shared...) {
		rules = append(rules,
			nft.Rule{nft.IPv4, nft.Source.Is(address.AsSlice()...), nft.Accept},
			nft.Rule{nft.ARP, ownARP, nft.ARPSender.Is(address.AsSlice()...), nft.Accept},
		)
	}
	return append(rules,
		// From any address, so that a host with a wrong one can be told. It goes no further.
		nft.Rule{nft.IPv4, nft.UDP, toDHCPServer, nft.Accept},
		nft.Rule{nft.ARP, ownARP, nft.ARPSender.Is(0, 0, 0, 0), nft.Accept}, // a probe for duplicates
	)
}

// guardRules6 pass untagged IPv6 from the port's address and from the link-local
// one that its MAC gives. Neighbour discovery may name only those, and its own MAC.
func guardRules6(a attachment, address netip.Addr) []nft.Rule {
	if !address.IsValid() {
		return nil
	}
	own := [][]byte{address.AsSlice(), fabric.LinkLocal(a.hardwareAddr()).AsSlice()}
	// From any address, since many systems make up their link-local one. They go no further.
	rules := []nft.Rule{{nft.Discovery(routerSolicitation), nft.Accept}, {nft.UDP, toDHCPv6Server, nft.Accept}}
	solicits, advertises := nft.Discovery(neighbourSolicitation), nft.Discovery(neighbourAdvertisement)
	var others []nft.Rule
	for _, source := range own {
		from := nft.Source6.Is(source...)
		others = append(others, nft.Rule{from, nft.Accept})
		rules = append(rules,
			nft.Rule{solicits, from, nft.NoOption, nft.Accept},
			nft.Rule{solicits, from, nft.OnlyOption(nft.SenderMACOption, a.mac), nft.Accept},
			nft.Rule{solicits, nft.Source6.Is(netip.IPv6Unspecified().AsSlice()...), nft.Target.Is(source...), nft.Accept}, // a probe for duplicates
		)
		for _, target := range own {
			rules = append(rules,
				nft.Rule{advertises, from, nft.Target.Is(target...), nft.NoOption, nft.Accept},
				nft.Rule{advertises, from, nft.Target.Is(target...), nft.OnlyOption(nft.TargetMACOption, a.mac), nft.Accept},
			)
		}
	}
	return inet6.only(rules, []nft.Rule{{nft.ICMPv6, nft.ICMPTypes(routerSolicitation, redirect), nft.Drop}}, others)
}

// allow accepts what the rules describe, among the family's packets with the mark,
// given where such packets carry the peer's address and the service's port.
func (f *family) allow(rules []fabric.Rule, mark uint32, peer, port nft.Field) (allowed []nft.Rule) {
	for _, r := range rules {
		rule := nft.Rule{nft.Marked(mark)}
		switch {
		case r.Group != "":
			rule = append(rule, peer.Under(digest(r.Group), f.members))
		case familyOf(r.Peer.Addr()) == f:
			rule = append(rule, peer.Within(r.Peer))
		default:
			continue
		}
		rule = append(rule, map[string]nft.Term{"tcp": nft.TCP, "udp": nft.UDP, "icmp": f.icmp}[r.Protocol])
		if r.PortTo != 0 {
			rule = append(rule, port.Between(r.PortFrom, r.PortTo))
		}
		allowed = append(allowed, append(rule, nft.Accept))
	}
	return allowed
}

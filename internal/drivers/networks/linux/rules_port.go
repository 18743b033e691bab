//go:build linux

package linux

import (
	"encoding/hex"
	"net/netip"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/linux/internal/nft"
)

// portRules is the filter of one attachment. Every packet of a connection, in
// both directions, must match a rule, so one that loses its rule stops at once.
func portRules(a attachment, want fabric.Attachment) []nft.Part {
	suffix := "-" + hex.EncodeToString(a.mac[:])
	guard, out, in, enter := "guard"+suffix, "out"+suffix, "in"+suffix, "admit"+suffix
	egress := want.Egress
	if len(egress) == 0 {
		egress = []fabric.Rule{{Protocol: "all", Peer: netip.PrefixFrom(netip.IPv4Unspecified(), 0)}}
	}
	opened := allow(want.Ingress, markOriginal, nft.Source, nft.DestinationPort)
	closing := []nft.Rule{{nft.Marked(markError), nft.Accept}, {nft.Drop}}

	onBridge := nft.Part{
		Table: bridgeTable,
		Chains: []nft.Chain{
			{Name: guard, Rules: guardRules(a, want.Shared)},
			{Name: out, Rules: slices.Concat(
				[]nft.Rule{{nft.UDP, toDHCPServer, nft.DHCPClientMAC.Is(a.mac[:]...), nft.Accept}},
				allow(egress, markOriginal, nft.Destination, nft.DestinationPort),
				allow(want.Ingress, markReply, nft.Destination, nft.SourcePort),
				closing,
			)},
			{Name: in, Rules: slices.Concat(
				allow(egress, markReply, nft.Source, nft.SourcePort),
				opened,
				// Routed packets are in fragments again by now. Only the first has
				// ports, and the others are of no use without it.
				[]nft.Rule{{nft.IPv4, nft.LaterFragment, nft.Accept}},
				closing,
			)},
		},
		Elements: []nft.Element{
			{Set: setSenders, Key: a.key(), Jump: guard, Comment: a.stamp()},
			{Set: setOutgoing, Key: a.key(), Jump: out},
			{Set: setIncoming, Key: a.key(), Jump: in},
		},
	}
	// Only a cable is the port's alone. The link to the trunk carries no multicast.
	if !strings.HasPrefix(a.link, ownLinks) {
		onBridge.Elements = append(onBridge.Elements, nft.Element{Set: setListeners, Key: nft.Name(a.link), Jump: in})
	}
	// A routed packet is on record as a connection before it reaches the bridge.
	// Refusing it here keeps refused attempts out of that table.
	onRouter := nft.Part{
		Table:    routerTable,
		Chains:   []nft.Chain{{Name: enter, Rules: slices.Concat(opened, []nft.Rule{{nft.Drop}})}},
		Elements: []nft.Element{{Set: setAddresses, Key: a.address.AsSlice(), Jump: enter}},
	}
	return []nft.Part{onBridge, onRouter}
}

// guardRules pass only untagged IPv4 and ARP, from the port's own addresses.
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
		nft.Rule{nft.Drop},
	)
}

// allow accepts what the rules describe, among packets with the mark, given
// where such packets carry the peer's address and the service's port.
func allow(rules []fabric.Rule, mark uint32, peer, port nft.Field) []nft.Rule {
	allowed := make([]nft.Rule, len(rules))
	for i, r := range rules {
		rule := nft.Rule{nft.Marked(mark), peer.Within(r.Peer)}
		if number := protocols[r.Protocol]; number != 0 {
			rule = append(rule, nft.Protocol.Is(number))
		}
		if r.PortTo != 0 {
			rule = append(rule, port.Between(r.PortFrom, r.PortTo))
		}
		allowed[i] = append(rule, nft.Accept)
	}
	return allowed
}

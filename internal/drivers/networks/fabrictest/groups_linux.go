package fabrictest

import (
	"net/netip"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

var groupRules = []rule[*rackWorld]{
	{"GroupsApplyBetweenSubnets/Ingress", []need{filters}, routed(ingressIsWhatTheRulesAllow)},
	{"GroupsApplyBetweenSubnets/Egress", []need{filters}, routed(egressIsWhatTheRulesAllow)},
	{"GroupsApplyBetweenSubnets/Edits", []need{filters}, routed(anEditStopsOnlyWhatItForbids)},
	{"GroupsApplyBetweenNeighbours/Ingress", []need{atPort}, adjacent(ingressIsWhatTheRulesAllow)},
	{"GroupsApplyBetweenNeighbours/Egress", []need{atPort}, adjacent(egressIsWhatTheRulesAllow)},
	{"GroupsApplyBetweenNeighbours/Edits", []need{atPort}, adjacent(anEditStopsOnlyWhatItForbids)},
	{"AClosedPortHearsNoBroadcastAndNoIPv6", []need{atPort}, aClosedPortHearsNoBroadcastAndNoIPv6},
	{"EachAttachmentHasItsOwnGroups", []need{filters}, eachAttachmentHasItsOwnGroups},
}

func tcp(from, to uint16, peer string) fabric.Rule {
	return fabric.Rule{Protocol: "tcp", PortFrom: from, PortTo: to, Peer: netip.MustParsePrefix(peer)}
}

// groupCheck has servers on 10.0.0.0/24, and clients on the same subnet or another.
type groupCheck func(w *rackWorld, servers, clients fabric.Subnet)

func routed(check groupCheck) func(*rackWorld) {
	return func(w *rackWorld) {
		servers := w.tenant()
		check(w, servers, w.subnet(servers.Network, "10.0.1.0/24"))
	}
}

func adjacent(check groupCheck) func(*rackWorld) {
	return func(w *rackWorld) {
		servers := w.tenant()
		check(w, servers, servers)
	}
}

func sending(p fabric.Link, egress ...fabric.Rule) fabric.Link {
	p.Untagged().Egress = egress
	return p
}

func ingressIsWhatTheRulesAllow(w *rackWorld, servers, clients fabric.Subnet) {
	w.boot(h1, at(servers, 10))
	w.boot(h2, at(clients, 20, everything))
	w.boot(h3, at(clients, 30))
	friend, other := way(h2, h1, "10.0.0.10"), way(h3, h1, "10.0.0.10")
	// With no rule nothing comes in, but for replies.
	w.only(way(h1, h2, nth(clients.Gateway, 20)).by("tcp", "udp", "icmp"), friend.by("tcp", "udp", "icmp"))

	w.edit(h1, at(servers, 10,
		tcp(80, 82, nth(clients.Gateway, 20).String()+"/32"),
		fabric.Rule{Protocol: "udp", PortFrom: 53, PortTo: 53, Peer: clients.CIDR}))
	w.reaches(friend.port(82).by("tcp"))
	w.reaches(other.port(53).by("udp"))
	w.only(friend.by("tcp"), friend.port(79), friend.port(83), friend.by("udp", "icmp"), friend.port(53).by("tcp"), other)

	w.edit(h1, at(servers, 10, fabric.Rule{Protocol: "icmp", Peer: anywhere}, fabric.Rule{Protocol: "udp", Peer: anywhere}))
	w.only(other.port(83).by("udp", "icmp"), friend.by("tcp"))
}

func egressIsWhatTheRulesAllow(w *rackWorld, servers, clients fabric.Subnet) {
	w.boot(h1, at(servers, 10, everything))
	w.boot(h2, at(servers, 11, everything))
	w.boot(h3, sending(at(clients, 30, everything), tcp(80, 80, "10.0.0.10/32"), tcp(81, 81, "10.0.0.12/32")))
	w.boot(h4, at(servers, 12))
	allowed := way(h3, h1, "10.0.0.10")
	// The last is allowed out, but not in.
	w.only(allowed.by("tcp"), allowed.by("udp", "icmp"), allowed.port(81), way(h3, h2, "10.0.0.11"), way(h3, h4, "10.0.0.12").port(81))
	// Replies pass.
	w.reaches(way(h2, h3, nth(clients.Gateway, 30)))
}

func anEditStopsOnlyWhatItForbids(w *rackWorld, servers, clients fabric.Subnet) {
	peer := clients.CIDR.String()
	udp := fabric.Rule{Protocol: "udp", Peer: clients.CIDR}
	w.boot(h1, at(servers, 10, tcp(7001, 7003, peer), udp))
	w.boot(h2, at(clients, 20))
	in := way(h2, h1, "10.0.0.10")
	kept, refusedIn, refusedOut := w.open(in.port(7001)), w.open(in.port(7002)), w.open(in.port(7003))

	w.withoutLoss(in.by("udp"), func() {
		w.edit(h1, at(servers, 10, tcp(7001, 7001, peer), tcp(7003, 7003, peer), udp))
	})
	refusedOut.carries()
	refusedIn.isCut()

	w.edit(h2, sending(at(clients, 20), tcp(7001, 7001, "0.0.0.0/0"), fabric.Rule{Protocol: "udp", Peer: anywhere}))
	kept.carries()
	refusedOut.isCut()

	tracked := in.by("udp").as("0.0.0.0:4000")
	w.reaches(tracked)
	w.edit(h1, at(servers, 10, tcp(80, 80, peer), tcp(7001, 7001, peer)))
	w.edit(h2, at(clients, 20))
	w.only(in.by("tcp"), tracked)
	kept.carries()
}

func aClosedPortHearsNoBroadcastAndNoIPv6(w *rackWorld) {
	a := w.tenant()
	w.boot(h1, at(a, 10))
	w.boot(h2, at(a, 11, everything))
	w.boot(h3, at(a, 12, everything))
	w.only(way(h2, h3, "10.0.0.255").by("udp"), append(w.everyWay(h2, h1), way(h2, h1, "10.0.0.255").by("udp"))...)
}

func eachAttachmentHasItsOwnGroups(w *rackWorld) {
	front := w.tenant()
	back, clients := w.subnet(front.Network, "10.0.1.0/24"), w.subnet(front.Network, "10.0.2.0/24")
	w.boot(h1, at(front, 10, everything), secondary(at(back, 10)))
	w.boot(h2, at(clients, 10))
	w.only(way(h2, h1, "10.0.0.10"), way(h2, h1, "10.0.1.10"))
}

package fabrictest

import (
	"net/netip"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/internal/sim/cabling"
)

var translationRules = []rule[*rackWorld]{
	{"OutsideReachesThePrimaryOnlyWhileARuleAllows", []need{translates, filters}, outsideReachesThePrimaryOnlyWhileARuleAllows},
	{"OutboundTrafficCarriesItsTranslationsAddress", []need{translates}, outboundTrafficCarriesItsTranslationsAddress},
	{"EgressRulesApplyToTheOutside", []need{translates, filters}, egressRulesApplyToTheOutside},
	{"TenantsMeetOnlyAsOutsidersDo", []need{translates, filters}, tenantsMeetOnlyAsOutsidersDo},
	{"ATranslationFollowsItsTarget", []need{translates}, aTranslationFollowsItsTarget},
	{"AReleasedAddressLosesItsConnections", []need{translates}, aReleasedAddressLosesItsConnections},
	{"ARemovedNATGatewayLosesItsConnections", []need{translates}, aRemovedNATGatewayLosesItsConnections},
}

// erasingRules are for a manager that can erase tracked connections.
var erasingRules = []rule[*rackWorld]{
	{"AnAddressPassedOnHearsNoOldReplies", []need{translates, filters}, anAddressPassedOnHearsNoOldReplies},
}

// again is a way out that was used before its translation changed. Where the old connection
// is still tracked, it has another port.
func (w *rackWorld) again(p path) path {
	if w.kit.KeepsFlows {
		p.source = netip.AddrPortFrom(p.source.Addr(), p.source.Port()+100)
	}
	return p
}

func out(host string) path { return way(host, outside, cabling.OutsideAddress) }

func outsideReachesThePrimaryOnlyWhileARuleAllows(w *rackWorld) {
	front := w.tenant()
	spare := secondary(at(w.subnet(front.Network, "10.0.1.0/24"), 10, everything))
	w.boot(h1, spare, at(front, 10))
	in := way(outside, h1, w.forward(10, front, 10).External)
	w.only(out(h1), in)

	w.edit(h1, spare, at(front, 10, tcp(80, 81, cabling.OutsideAddress+"/32")))
	assert.Equal(w, cabling.OutsideAddress, w.reaches(in.by("tcp")).String())
	open := w.open(in.port(81))
	assert.Equal(w, "10.0.0.10:81", open.far.LocalAddr().String())
	w.addAddress(outside, "eth0", "192.0.2.77/24")
	w.only(in.by("tcp"), in.by("udp", "icmp"), in.port(82), in.as("192.0.2.77:0"))

	w.edit(h1, spare, at(front, 10))
	open.isCut()
	w.only(out(h1), in)
}

func outboundTrafficCarriesItsTranslationsAddress(w *rackWorld) {
	a, b := w.tenant(), w.tenant()
	w.boot(h1, at(a, 10))
	w.boot(h2, at(a, 11))
	w.boot(h3, at(b, 10))
	own := w.forward(10, a, 10)
	w.only(out(h1), out(h2).by("tcp", "udp", "icmp"), out(h3))
	assert.Equal(w, own.External, w.reaches(out(h1)))

	natA := w.natGateway(11, a.Network)
	w.only(out(h2).by("tcp", "udp", "icmp"), out(h3))
	natB := w.natGateway(12, b.Network)
	assert.Equal(w, own.External, w.reaches(out(h1)))
	assert.Equal(w, natA.External, w.reaches(out(h2)))
	// The same address and port in two networks are still two connections.
	w.release(own)
	assert.Equal(w, natA.External, w.reaches(out(h1).by("udp").as("0.0.0.0:4000")))
	assert.Equal(w, natB.External, w.reaches(out(h3).by("udp").as("0.0.0.0:4000")))
}

func egressRulesApplyToTheOutside(w *rackWorld) {
	a := w.tenant()
	w.natGateway(10, a.Network)
	w.boot(h1, at(a, 10))
	open := w.open(out(h1).port(7001))
	w.edit(h1, sending(at(a, 10), tcp(80, 80, "0.0.0.0/0")))
	open.isCut()
	w.only(out(h1).by("tcp"), out(h1).by("udp", "icmp"), out(h1).port(81))
}

func aTranslationFollowsItsTarget(w *rackWorld) {
	a := w.tenant()
	w.boot(h1, at(a, 10, everything))
	w.boot(h2, at(a, 11, everything))
	t := w.forward(10, a, 10)
	tracked := func(host string) path { return way(outside, host, t.External).by("udp").as("0.0.0.0:4000") }
	w.reaches(tracked(h1))

	t.Target = t.Target.Next()
	w.ensureTranslation(t)
	w.only(way(outside, h2, t.External), tracked(h1), out(h1))
	w.reaches(tracked(h2))
	assert.Equal(w, t.External, w.reaches(out(h2)))
}

func aReleasedAddressLosesItsConnections(w *rackWorld) {
	a, b := w.tenant(), w.tenant()
	w.boot(h1, at(a, 10, everything))
	w.boot(h2, at(a, 11, everything))
	w.boot(h3, at(b, 10, everything))
	// The network keeps a way out, so only what is tracked decides.
	nat := w.natGateway(20, a.Network)
	released, kept := w.forward(10, a, 10), w.forward(11, a, 11)
	in, other := way(outside, h1, released.External), way(outside, h2, kept.External)
	inbound, outbound, bystander := w.open(in.port(7001)), w.open(out(h1).port(7002)), w.open(other.port(7001))
	tracked := in.by("udp").as("0.0.0.0:4000")
	w.reaches(tracked)
	trackedOut := out(h1).by("udp").as("0.0.0.0:4001")
	assert.Equal(w, released.External, w.reaches(trackedOut))

	w.release(released)
	inbound.isCut()
	outbound.isCut()
	bystander.carries()
	w.only(other, in, tracked)
	assert.Equal(w, nat.External, w.reaches(w.again(trackedOut)))

	w.forward(10, b, 10)
	w.only(way(outside, h3, released.External), in, tracked)
	tracked.to = h3
	w.reaches(tracked)
}

func aRemovedNATGatewayLosesItsConnections(w *rackWorld) {
	a := w.tenant()
	w.boot(h1, at(a, 10))
	w.boot(h2, at(a, 11))
	nat := w.natGateway(10, a.Network)
	w.forward(11, a, 11)
	open, bystander := w.open(out(h1).port(7001)), w.open(out(h2).port(7002))
	tracked := out(h1).by("udp").as("0.0.0.0:4000")
	w.reaches(tracked)

	w.release(nat)
	open.isCut()
	bystander.carries()
	w.only(out(h2), out(h1), tracked)

	next := w.natGateway(12, a.Network)
	assert.Equal(w, next.External, w.reaches(w.again(tracked)))
}

func tenantsMeetOnlyAsOutsidersDo(w *rackWorld) {
	a, b := w.tenant(), w.tenant()
	w.boot(h1, at(a, 10, tcp(80, 80, "0.0.0.0/0"), tcp(81, 81, "10.0.0.0/24")))
	w.boot(h2, at(b, 11))
	public, nat := way(h2, h1, w.forward(10, a, 10).External), w.natGateway(20, b.Network)
	assert.Equal(w, nat.External, w.reaches(public.by("tcp")))
	// Its own address is in the rule's range, but in another network.
	w.only(public.by("tcp"), public.port(81))
}

func anAddressPassedOnHearsNoOldReplies(w *rackWorld) {
	a := w.tenant()
	nat := w.natGateway(10, a.Network)
	w.boot(h1, at(a, 10))
	w.reaches(out(h1).by("udp").as("0.0.0.0:4000"))
	w.stopServing(service{outside, 80})
	reply := func(host string) path { return way(outside, host, nat.External).port(4000).by("udp").as("0.0.0.0:80") }
	w.reaches(reply(h1))

	w.wire(h1)
	w.boot(h2, at(a, 10))
	w.only(out(h2).port(81), reply(h2))
}

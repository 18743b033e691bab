package fabrictest

import (
	"cmp"
	"context"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/miekg/dns"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/sim/cabling"
)

var nameRules = []rule[*rackWorld]{
	{"ANetworkResolvesItsOwnNamesAndNoOthers", []need{names}, aNetworkResolvesItsOwnNamesAndNoOthers},
	{"ANameFollowsItsAttachment", []need{names}, aNameFollowsItsAttachment},
	{"OtherNamesArePassedOnOnlyWithAWayOut", []need{names, translates, filters}, otherNamesArePassedOnOnlyWithAWayOut},
}

// The outside's resolver has this address for every name under publicDomain.
const (
	publicDomain  = "example.org."
	publicAddress = "192.0.2.80"
)

// upstream starts the outside's resolver, and returns a function that tells whether
// it has been asked for a name.
func (w *rackWorld) upstream() (heard func(name string) bool) {
	w.Helper()
	own := netip.MustParseAddr(cabling.OutsideAddress)
	address := cmp.Or(w.kit.Resolver, own)
	if address != own {
		w.addAddress(outside, "eth0", address.String()+"/32")
	}
	conn, err := w.rack.ListenPacket(outside, "udp", netip.AddrPortFrom(address, 53).String())
	require.NoError(w, err)
	w.Cleanup(func() { conn.Close() })
	var asked sync.Map
	go dns.ActivateAndServe(nil, conn, dns.HandlerFunc(func(to dns.ResponseWriter, query *dns.Msg) { //nolint:errcheck // It ends with the socket.
		name, reply := strings.ToLower(query.Question[0].Name), new(dns.Msg).SetRcode(query, dns.RcodeNameError)
		asked.Store(name, true)
		if record, err := dns.NewRR(name + " A " + publicAddress); err == nil && dns.IsSubDomain(publicDomain, name) {
			reply.Rcode, reply.Answer = dns.RcodeSuccess, []dns.RR{record}
		}
		_ = to.WriteMsg(reply)
	}))
	return func(name string) bool {
		_, ok := asked.Load(name)
		return ok
	}
}

// question is what a host asks of the resolver that it was told to use.
type question struct {
	host, name string
	kind       uint16
}

func byName(host, hostname string, kind uint16) question {
	return question{host, hostname + "." + domain + ".", kind}
}

func byAddress(host string, address netip.Addr) question {
	name, _ := dns.ReverseAddr(address.String()) // It is an address.
	return question{host, name, dns.TypePTR}
}

func public(host, label string) question {
	return question{host, label + "." + publicDomain, dns.TypeA}
}

// ask gives no answers if none come in time.
func (w *rackWorld) ask(q question, limit time.Duration) (answers []string) {
	ctx, cancel := context.WithTimeout(w.Context(), limit)
	defer cancel()
	resolver := netip.AddrPortFrom(w.wirings[q.host].Links[0].Attachments[0].Subnet.DNS[0], 53)
	conn, err := w.rack.Dial(ctx, q.host, "udp", resolver.String())
	if err != nil {
		return nil
	}
	defer conn.Close()
	reply, _, err := (&dns.Client{Timeout: limit}).ExchangeWithConnContext(ctx, new(dns.Msg).SetQuestion(q.name, q.kind), &dns.Conn{Conn: conn})
	if err != nil {
		return nil
	}
	for _, record := range reply.Answer {
		answers = append(answers, dns.Field(record, 1))
	}
	return answers
}

func (w *rackWorld) resolves(q question, want string) {
	w.Helper()
	limit := window
	require.EventuallyWithT(w, func(t *assert.CollectT) {
		limit += window
		assert.Equal(t, []string{want}, w.ask(q, limit))
	}, patience, poll, "%s asks for %s", q.host, q.name)
}

// resolvesNone should follow a question of the same host's that was answered.
func (w *rackWorld) resolvesNone(questions ...question) {
	w.Helper()
	for _, q := range questions {
		assert.Empty(w, w.ask(q, 2*window), "%s asks for %s", q.host, q.name)
	}
}

// knows requires that a host finds a subnet's nth host by its name and by its addresses.
func (w *rackWorld) knows(host, hostname string, s fabric.Subnet, n byte) {
	w.Helper()
	for kind, address := range map[uint16]netip.Addr{dns.TypeA: nth(s.Gateway, n), dns.TypeAAAA: nth6(s, n)} {
		if address.IsValid() {
			w.resolves(byName(host, hostname, kind), address.String())
			w.resolves(byAddress(host, address), hostname+"."+domain+".")
		}
	}
}

func aNetworkResolvesItsOwnNamesAndNoOthers(w *rackWorld) {
	w.upstream()
	a, b := w.privateTenant(), w.privateTenant()
	back := w.subnet(a.Network, "10.0.1.0/24")
	// Names need neither a rule nor a way out.
	w.boot(h1, named("web", at(a, 10)))
	w.boot(h2, named("db", at(back, 11)))
	w.boot(h3, named("web", at(b, 12)))
	w.natGateway(10, b.Network)
	w.knows(h1, "db", back, 11)
	w.knows(h2, "web", a, 10)
	w.knows(h3, "web", b, 12)
	w.resolvesNone(byName(h3, "db", dns.TypeA), byName(h3, "db", dns.TypeAAAA),
		byAddress(h3, nth(a.Gateway, 10)), byAddress(h3, nth6(a, 10)), byAddress(h1, nth(b.Gateway, 12)))
}

func aNameFollowsItsAttachment(w *rackWorld) {
	front := w.privateTenant()
	back := w.subnet(front.Network, "10.0.1.0/24")
	w.boot(h1, at(front, 10))
	second := secondary(at(back, 11))
	second.Attachments[0].Hostname = "db"
	w.wire(h2, named("db", at(front, 11)), second)
	w.knows(h1, "db", front, 11)

	w.edit(h2, isolated, named("db", at(back, 11)))
	w.knows(h1, "db", back, 11)
	w.resolvesNone(byAddress(h1, nth(front.Gateway, 11)))

	// A host that has not been wired again since a restart keeps its name.
	w.wire(h3, named("cache", at(front, 12)))
	w.stop()
	w.start()
	// Taking a host off its networks need not wait for a gateway. The wiring after it does.
	w.wire(h2)
	w.ensureWiring(w.wirings[h1])
	w.knows(h1, "cache", front, 12)
	w.resolvesNone(byName(h1, "db", dns.TypeA), byAddress(h1, nth(back.Gateway, 11)))
}

func otherNamesArePassedOnOnlyWithAWayOut(w *rackWorld) {
	heard := w.upstream()
	a, b := w.tenant(), w.tenant()
	w.boot(h1, named("web", at(a, 10)))
	w.boot(h2, sending(at(a, 11), fabric.Rule{Protocol: "all", Peer: a.Network.CIDR}, tcp(443, 443, "0.0.0.0/0")))
	w.boot(h3, at(b, 10))
	w.natGateway(20, b.Network)
	// A name can carry data, so not even the question may get out.
	keptIn := func(host, label string) {
		w.Helper()
		w.resolvesNone(public(host, label))
		w.resolves(public(h3, "control"), publicAddress)
		assert.False(w, heard(public(host, label).name), "%s got a question out", host)
	}
	w.knows(h1, "web", a, 10)
	keptIn(h1, "before")

	nat := w.natGateway(10, a.Network)
	w.resolves(public(h1, "www"), publicAddress)
	keptIn(h2, "confined")
	w.edit(h2, sending(at(a, 11), fabric.Rule{Protocol: "udp", PortFrom: 53, PortTo: 53, Peer: anywhere}))
	w.resolves(public(h2, "allowed"), publicAddress)

	w.release(nat)
	keptIn(h1, "after")
}

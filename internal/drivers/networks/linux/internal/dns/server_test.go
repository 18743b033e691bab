package dns

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"
)

var (
	web      = []netip.Addr{netip.MustParseAddr("10.0.0.5"), netip.MustParseAddr("2001:db8::5")}
	loopback = netip.MustParsePrefix("127.0.0.1/32")
)

func network(upstreams ...netip.AddrPort) Network {
	return Network{
		Domain: "prod.internal",
		Ranges: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/20"), netip.MustParsePrefix("2001:db8::/56"), loopback},
		Addresses: func(host string) []netip.Addr {
			return map[string][]netip.Addr{"web": web, "old": {netip.MustParseAddr("10.0.0.6")}}[host]
		},
		Host:      func(a netip.Addr) string { return map[netip.Addr]string{web[0]: "web", web[1]: "web"}[a] },
		Upstreams: func(netip.Addr) []netip.AddrPort { return upstreams },
	}
}

func question(name string, kind uint16) *dns.Msg { return new(dns.Msg).SetQuestion(name, kind) }

func reverseOf(address string) string {
	name, _ := dns.ReverseAddr(address)
	return name
}

// summary is the code of a reply, and the data of its answers.
func summary(reply *dns.Msg) string {
	if reply == nil {
		return "passed on"
	}
	words := []string{dns.RcodeToString[reply.Rcode]}
	for _, r := range reply.Answer {
		words = append(words, dns.Field(r, 1))
	}
	return strings.Join(words, " ")
}

func TestOnlyNamesThatAreNobodysOwnArePassedOn(t *testing.T) {
	for _, c := range []struct {
		name string
		kind uint16
		want string
	}{
		{"web.prod.internal.", dns.TypeA, "NOERROR 10.0.0.5"},
		{"WeB.PROD.internal.", dns.TypeAAAA, "NOERROR 2001:db8::5"},
		{"old.prod.internal.", dns.TypeAAAA, "NOERROR"},
		{"web.prod.internal.", dns.TypeMX, "NOERROR"},
		{"prod.internal.", dns.TypeA, "NOERROR"},
		{"gone.prod.internal.", dns.TypeA, "NXDOMAIN"},
		{"example.org.prod.internal.", dns.TypeA, "NXDOMAIN"},
		{"web.test.internal.", dns.TypeA, "REFUSED"},
		{`web\.prod.internal.`, dns.TypeA, "REFUSED"},
		{"printer.local.", dns.TypeA, "REFUSED"},
		{"ironic.", dns.TypeA, "REFUSED"},
		{"org.", dns.TypeDS, "passed on"},
		{"prod.internal.", dns.TypeAXFR, "REFUSED"},
		{"example.org.", dns.TypeAXFR, "REFUSED"},
		{reverseOf("10.0.0.5"), dns.TypePTR, "NOERROR web.prod.internal."},
		{strings.ToUpper(reverseOf("2001:db8::5")), dns.TypePTR, "NOERROR web.prod.internal."},
		{reverseOf("10.0.15.9"), dns.TypePTR, "NXDOMAIN"},
		{reverseOf("2001:db8:0:ff::9"), dns.TypePTR, "NXDOMAIN"},
		{"0.0.10.in-addr.arpa.", dns.TypeNS, "NOERROR"},
		{"05.0.0.10.in-addr.arpa.", dns.TypePTR, "NXDOMAIN"},
		{"x." + reverseOf("10.0.0.5"), dns.TypePTR, "NXDOMAIN"},
		{reverseOf("10.0.16.1"), dns.TypePTR, "REFUSED"},
		{reverseOf("fd00::1"), dns.TypePTR, "REFUSED"},
		{reverseOf("198.51.100.1"), dns.TypePTR, "passed on"},
		{reverseOf("2001:db8:0:100::1"), dns.TypePTR, "passed on"},
		{"ip6.arpa.", dns.TypeNS, "passed on"},
		{"internal.example.org.", dns.TypeA, "passed on"},
		{".", dns.TypeNS, "passed on"},
	} {
		reply := network().answer(question(c.name, c.kind))
		assert.Equal(t, c.want, summary(reply), c.name)
		if reply != nil && reply.Authoritative && len(reply.Answer) == 0 {
			assert.Len(t, reply.Ns, 1, "%s: an absence says how long it holds", c.name)
		}
	}
}

func TestSystemResolversAreTheAddressesInTheFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "resolv.conf")
	assert.Empty(t, SystemResolvers(path))
	require.NoError(t, os.WriteFile(path, []byte("search example.org\nnameserver 192.0.2.1\nnameserver name\nnameserver 2001:db8::1\n"), 0o600))
	assert.Equal(t, "[192.0.2.1:53 [2001:db8::1]:53]", fmt.Sprint(SystemResolvers(path)))
}

// sockets are on one port of the loopback address.
func sockets(t *testing.T) (*net.UDPConn, net.Listener, netip.AddrPort) {
	for range 100 {
		tcp, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		address := netip.MustParseAddrPort(tcp.Addr().String())
		if udp, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(address)); err == nil {
			t.Cleanup(func() { udp.Close(); tcp.Close() })
			return udp, tcp, address
		}
		tcp.Close()
	}
	require.FailNow(t, "no port is free for both UDP and TCP")
	return nil, nil, netip.AddrPort{}
}

func serve(t *testing.T, dial Dial, n Network) (stop func(), address netip.AddrPort) {
	s := New(dial)
	s.Describe(n)
	udp, tcp, address := sockets(t)
	stop, err := s.Serve(udp, tcp)
	require.NoError(t, err)
	t.Cleanup(stop)
	return stop, address
}

// upstream answers with as many addresses as the first label has letters.
func upstream(t *testing.T, code int) (netip.AddrPort, chan *dns.Msg) {
	udp, tcp, address := sockets(t)
	asked := make(chan *dns.Msg, 100)
	handler := dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		asked <- query
		reply, name := failure(query, code), query.Question[0].Name
		for i := range strings.Index(name, ".") {
			reply.Answer = append(reply.Answer, &dns.A{Hdr: header(name, dns.TypeA), A: net.IP{192, 0, 2, byte(i)}})
		}
		reply.SetEdns0(4096, false).Compress = true
		assert.NoError(t, w.WriteMsg(reply))
	})
	go func() { _ = dns.ActivateAndServe(nil, udp, handler) }()
	go func() { _ = dns.ActivateAndServe(tcp, nil, handler) }()
	return address, asked
}

func ask(t *testing.T, transport string, server netip.AddrPort, query *dns.Msg) *dns.Msg {
	reply, _, err := (&dns.Client{Net: transport, Timeout: time.Minute}).Exchange(query, server.String())
	require.NoError(t, err)
	return reply
}

var direct = new(net.Dialer).DialContext

func TestGosResolverFindsOwnAndOtherNamesOverUDPAndTCP(t *testing.T) {
	outside, _ := upstream(t, dns.RcodeSuccess)
	_, address := serve(t, direct, network(outside))
	for _, transport := range []string{"udp", "tcp"} {
		r := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return direct(ctx, transport, address.String())
		}}
		addresses, err := r.LookupHost(t.Context(), "web.prod.internal.")
		require.NoError(t, err)
		assert.ElementsMatch(t, []string{"10.0.0.5", "2001:db8::5"}, addresses)
		names, err := r.LookupAddr(t.Context(), "2001:db8::5")
		require.NoError(t, err)
		assert.Equal(t, []string{"web.prod.internal."}, names)
		others, err := r.LookupIP(t.Context(), "ip4", "a.example.org.")
		require.NoError(t, err)
		assert.Equal(t, "[192.0.2.0]", fmt.Sprint(others))
	}
}

func TestAClientWithNoWayOutResolvesOnlyItsNetwork(t *testing.T) {
	_, address := serve(t, nil, network())
	assert.Equal(t, "REFUSED", summary(ask(t, "udp", address, question("a.example.org.", dns.TypeA))))
	assert.Equal(t, "NOERROR 10.0.0.5", summary(ask(t, "udp", address, question("web.prod.internal.", dns.TypeA))))
}

func TestAClientFromOutsideTheNetworkGetsNoAnswer(t *testing.T) {
	n := network()
	n.Ranges = n.Ranges[:2]
	_, address := serve(t, nil, n)
	_, _, err := (&dns.Client{Net: "tcp", Timeout: time.Minute}).Exchange(question("web.prod.internal.", dns.TypeA), address.String())
	assert.ErrorContains(t, err, "EOF")
}

func TestOnlyTheQuestionReachesAnUpstreamAndOneThatRefusesIsPassedOver(t *testing.T) {
	refusing, refused := upstream(t, dns.RcodeRefused)
	outside, asked := upstream(t, dns.RcodeSuccess)
	_, address := serve(t, direct, network(refusing, outside))
	query := question("a.example.org.", dns.TypeA).SetEdns0(4096, true)
	query.IsEdns0().Option = []dns.EDNS0{&dns.EDNS0_LOCAL{Code: dns.EDNS0LOCALSTART, Data: []byte("x")}}
	for range 2 {
		reply := ask(t, "udp", address, query)
		assert.Equal(t, "NOERROR 192.0.2.0", summary(reply))
		assert.Len(t, reply.Extra, 1)
		options := (<-asked).IsEdns0()
		assert.Empty(t, options.Option)
		assert.True(t, options.Do())
	}
	assert.Len(t, refused, 1)
}

func TestAnAnswerThatIsTooLongForUDPIsWholeOverTCP(t *testing.T) {
	outside, _ := upstream(t, dns.RcodeSuccess)
	_, address := serve(t, direct, network(outside))
	query := question(strings.Repeat("a", 50)+".example.org.", dns.TypeA)
	assert.True(t, ask(t, "udp", address, query).Truncated)
	assert.Len(t, ask(t, "tcp", address, query).Answer, 50)
}

func TestSilentUpstreamsTieUpOnlySoMuchAndOwnNamesStillResolve(t *testing.T) {
	dialling, release := make(chan struct{}), make(chan struct{})
	defer close(release)
	_, address := serve(t, func(context.Context, string, string) (net.Conn, error) {
		dialling <- struct{}{}
		<-release
		return nil, net.ErrClosed
	}, network(netip.AddrPortFrom(loopback.Addr(), 1)))
	conn, err := dns.Dial("udp", address.String())
	require.NoError(t, err)
	defer conn.Close()
	for range maxPassing {
		require.NoError(t, conn.WriteMsg(question("a.example.org.", dns.TypeA)))
		<-dialling
	}
	assert.Equal(t, "SERVFAIL", summary(ask(t, "udp", address, question("a.example.org.", dns.TypeA))))
	assert.Equal(t, "NOERROR 10.0.0.5", summary(ask(t, "udp", address, question("web.prod.internal.", dns.TypeA))))
}

func TestMalformedQueriesDoNotStopTheServerAndStopFreesItsPort(t *testing.T) {
	stop, address := serve(t, nil, network())
	conn, err := net.Dial("udp", address.String())
	require.NoError(t, err)
	defer conn.Close()
	whole, err := question("web.prod.internal.", dns.TypeA).Pack()
	require.NoError(t, err)
	for size := range whole {
		_, err := conn.Write(whole[:size])
		require.NoError(t, err)
	}
	assert.Equal(t, "NOERROR 10.0.0.5", summary(ask(t, "udp", address, question("web.prod.internal.", dns.TypeA))))
	stop()
	again, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(address))
	require.NoError(t, err)
	again.Close()
}

func TestEachQueryAndConnectionIsChargedToItsNetwork(t *testing.T) {
	s := New(nil)
	s.pace = rate.NewLimiter(rate.Every(1000*time.Hour), 100)
	s.Describe(network())
	udp, tcp, address := sockets(t)
	stop, err := s.Serve(udp, tcp)
	require.NoError(t, err)
	defer stop()
	for transport, cost := range map[string]float64{"udp": 1, "tcp": 2} {
		before := s.pace.Tokens()
		ask(t, transport, address, question("web.prod.internal.", dns.TypeA))
		assert.GreaterOrEqual(t, before-s.pace.Tokens(), cost-0.5, transport)
	}
}

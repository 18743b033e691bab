package dns

import (
	"context"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/net/netutil"
	"golang.org/x/time/rate"
)

// What one network can take of the gateway and of its upstreams. Packets past the
// rate wait in the socket's buffer, and the kernel drops those that do not fit.
const (
	queriesPerSecond = 500
	queryBurst       = 1000
	maxPassing       = 64
	maxConnections   = 16 // for each listener
)

const (
	// maxUDPSize fits a packet on any link, so that no answer is fragmented.
	maxUDPSize   = 1232
	writeTimeout = 2 * time.Second
)

// Dial connects to an upstream, as net.Dialer's DialContext does.
type Dial func(ctx context.Context, transport, address string) (net.Conn, error)

// Server serves one network. It keeps no cache, so it has nothing to poison.
type Server struct {
	dial    Dial
	network atomic.Pointer[Network]
	pace    *rate.Limiter
	// passing has an element for each query that waits for an upstream.
	passing chan struct{}
	// preferred is the index of the upstream that answered last.
	preferred atomic.Int32
}

// New returns a server that answers nobody and listens nowhere.
func New(dial Dial) *Server {
	s := &Server{dial: dial, pace: rate.NewLimiter(queriesPerSecond, queryBurst), passing: make(chan struct{}, maxPassing)}
	s.Describe(Network{})
	return s
}

// Describe sets what the server answers from.
func (s *Server) Describe(n Network) { s.network.Store(&n) }

// Serve answers on the sockets, beside any others, until stop closes them, as an error
// does too. They may be bound to every address: an answer comes from the one that
// was asked. stop does not wait for the queries that are under way, so its caller
// may hold a lock that the network's functions take.
func (s *Server) Serve(udp *net.UDPConn, tcp net.Listener) (stop func(), err error) {
	ctx, cancel := context.WithCancel(context.Background())
	servers := []*dns.Server{
		{Net: "udp", PacketConn: udp, UDPSize: maxUDPSize},
		{Net: "tcp", Listener: netutil.LimitListener(pacedListener{tcp, s.pace}, maxConnections)},
	}
	stop = func() {
		cancel()
		for _, server := range servers {
			_ = server.ShutdownContext(ctx) // fails by design: ctx has ended, so that it does not wait
		}
		udp.Close()
		tcp.Close()
	}
	for _, server := range servers {
		started := make(chan error, 2)
		server.NotifyStartedFunc = func() { started <- nil }
		server.DecorateReader = func(r dns.Reader) dns.Reader { return pacedReader{r, s.pace} }
		server.Handler = dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) { s.handle(ctx, server.Net, w, query) })
		go func() { started <- server.ActivateAndServe() }()
		if err := <-started; err != nil {
			stop()
			return nil, err
		}
	}
	return stop, nil
}

func (s *Server) handle(ctx context.Context, transport string, w dns.ResponseWriter, query *dns.Msg) {
	from, _ := netip.ParseAddrPort(w.RemoteAddr().String())
	client, n := from.Addr().Unmap(), s.network.Load()
	// The library lets a header pass that promises a question and has none.
	if !n.has(client) || len(query.Question) != 1 {
		w.Close()
		return
	}
	reply := n.answer(query)
	if reply == nil {
		reply = s.passOn(ctx, transport, query, n.Upstreams(client))
	}
	reply.RecursionAvailable = true
	size := dns.MinMsgSize
	if options := query.IsEdns0(); options != nil {
		size = int(min(options.UDPSize(), maxUDPSize))
		reply.SetEdns0(maxUDPSize, options.Do())
	}
	if transport == "tcp" {
		size = dns.MaxMsgSize
	}
	reply.Truncate(size)
	if w.WriteMsg(reply) != nil {
		w.Close()
	}
}

// pacedReader takes its turn after it has read, so that a socket which is idle uses none.
type pacedReader struct {
	dns.Reader
	pace *rate.Limiter
}

func (r pacedReader) ReadUDP(conn *net.UDPConn, timeout time.Duration) ([]byte, *dns.SessionUDP, error) {
	defer takeTurn(r.pace)
	return r.Reader.ReadUDP(conn, timeout)
}

func (r pacedReader) ReadTCP(conn net.Conn, timeout time.Duration) ([]byte, error) {
	defer takeTurn(r.pace)
	// The library sets no deadline for writing, and a client may never read.
	defer func() { _ = conn.SetWriteDeadline(time.Now().Add(maxUpstreams*upstreamTimeout + writeTimeout)) }()
	return r.Reader.ReadTCP(conn, timeout)
}

type pacedListener struct {
	net.Listener
	pace *rate.Limiter
}

func (l pacedListener) Accept() (net.Conn, error) {
	defer takeTurn(l.pace)
	return l.Listener.Accept()
}

func takeTurn(pace *rate.Limiter) { time.Sleep(pace.Reserve().Delay()) }

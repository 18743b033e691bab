package fabrictest

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// window is how long a forbidden packet is looked for, after a later one has
// arrived. On a slow machine a leak may be missed; none is ever imagined.
const window = 150 * time.Millisecond

// tokenLength is that of the text which each probe carries.
const tokenLength = 36

// path is a way from one place to a service in another.
type path struct {
	from, to  string
	address   netip.AddrPort
	protocols []string
	// source is the probes' own address and port, where that matters.
	source netip.AddrPort
}

// way is a path for TCP and UDP, to port 80.
func way(from, to string, address any) path {
	ip := netip.MustParseAddr(fmt.Sprint(address))
	return path{from: from, to: to, address: netip.AddrPortFrom(ip, 80), protocols: []string{"tcp", "udp"}}
}

func (p path) port(port uint16) path {
	p.address = netip.AddrPortFrom(p.address.Addr(), port)
	return p
}

func (p path) by(protocols ...string) path {
	p.protocols = protocols
	return p
}

func (p path) as(source string) path {
	p.source = netip.MustParseAddrPort(source)
	return p
}

func (p path) String() string { return fmt.Sprintf("from %s to %s at %s", p.from, p.to, p.address) }

// service echoes tokens over TCP and UDP on one port, and sees pings.
type service struct {
	place string
	port  uint16
}

type arrival struct {
	place  string
	source netip.Addr
}

func (w *rackWorld) arrived(token []byte, place string, from net.Addr) {
	host, _, err := net.SplitHostPort(from.String())
	if err != nil {
		host = from.String() // ICMP has no ports.
	}
	source, _ := netip.ParseAddr(host)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.arrivals[string(token)] = append(w.arrivals[string(token)], arrival{place, source})
}

func (w *rackWorld) arrival(token, place string) (netip.Addr, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	i := slices.IndexFunc(w.arrivals[token], func(a arrival) bool { return a.place == place })
	if i < 0 {
		return netip.Addr{}, false
	}
	return w.arrivals[token][i].source, true
}

// serve starts the service at a path's end, and proves that it hears.
func (w *rackWorld) serve(p path) {
	w.Helper()
	s := service{p.to, p.address.Port()}
	if w.services[s] != nil {
		return
	}
	tcp, err := w.rack.Listen(s.place, "tcp", fmt.Sprint(":", s.port))
	require.NoError(w, err)
	udp, err := w.rack.ListenPacket(s.place, "udp", fmt.Sprint(":", s.port))
	require.NoError(w, err)
	icmp, err := w.rack.ListenPacket(s.place, "ip4:1", "0.0.0.0")
	require.NoError(w, err)
	w.services[s] = []io.Closer{tcp, udp, icmp}
	w.Cleanup(func() { w.stopServing(s) })

	go w.echoStreams(s.place, tcp)
	go w.hear(s.place, udp, func(token []byte, to net.Addr) { _, _ = udp.WriteTo(token, to) })
	go w.hear(s.place, icmp, func([]byte, net.Addr) {}) // The kernel answers.
	w.reaches(way(s.place, s.place, "127.0.0.1").port(s.port).by("tcp", "udp", "icmp"))
}

func (w *rackWorld) stopServing(s service) {
	for _, socket := range w.services[s] {
		socket.Close()
	}
	delete(w.services, s)
}

func (w *rackWorld) echoStreams(place string, listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			defer context.AfterFunc(w.Context(), func() { conn.Close() })()
			token := make([]byte, tokenLength)
			if _, err := io.ReadFull(conn, token); err == nil {
				w.arrived(token, place, conn.RemoteAddr())
				_, _ = conn.Write(token)
			}
		}()
	}
}

func (w *rackWorld) hear(place string, conn net.PacketConn, answer func([]byte, net.Addr)) {
	buffer := make([]byte, 1500)
	for {
		n, from, err := conn.ReadFrom(buffer)
		if err != nil {
			return
		}
		if n >= tokenLength {
			w.arrived(buffer[n-tokenLength:n], place, from)
			answer(buffer[n-tokenLength:n], from)
		}
	}
}

// probe sends a token along a path once, and returns nil if it comes back.
// It calls sent when the first packet has left, or is about to.
func (w *rackWorld) probe(ctx context.Context, p path, protocol, token string, sent func()) error {
	sent = sync.OnceFunc(sent)
	defer sent()
	if protocol == "tcp" {
		return w.probeStream(ctx, p, token, sent)
	}
	network, local, message := "udp", ":0", []byte(token)
	var to net.Addr = net.UDPAddrFromAddrPort(p.address)
	switch {
	case protocol == "icmp":
		network, local, message, to = "ip4:1", "0.0.0.0", ping(token), &net.IPAddr{IP: p.address.Addr().AsSlice()}
	case p.source.IsValid():
		local = p.source.String()
	}
	conn, err := w.rack.ListenPacket(p.from, network, local)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if _, err := conn.WriteTo(message, to); err != nil {
		return err
	}
	sent()
	buffer := make([]byte, 1500)
	for {
		n, _, err := conn.ReadFrom(buffer)
		if err != nil || n >= tokenLength && string(buffer[n-tokenLength:n]) == token {
			return err
		}
	}
}

func (w *rackWorld) probeStream(ctx context.Context, p path, token string, dialing func()) error {
	var conn net.Conn
	err := w.rack.Do(p.from, func() (err error) {
		var dialer net.Dialer
		if p.source.IsValid() {
			dialer.LocalAddr = net.TCPAddrFromAddrPort(p.source)
		}
		dialing()
		conn, err = dialer.DialContext(ctx, "tcp", p.address.String())
		return err
	})
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if _, err := io.WriteString(conn, token); err != nil {
		return err
	}
	_, err = io.ReadFull(conn, make([]byte, tokenLength))
	return err
}

// reaches requires that probes get there and back. It returns their source, as the service saw it.
func (w *rackWorld) reaches(p path) (source netip.Addr) {
	w.Helper()
	w.serve(p)
	for _, protocol := range p.protocols {
		token, limit := uuid.NewString(), 2*window
		require.EventuallyWithT(w, func(t *assert.CollectT) {
			ctx, cancel := context.WithTimeout(w.Context(), limit)
			defer cancel()
			limit += window
			require.NoError(t, w.probe(ctx, p, protocol, token, func() {}))
			var ok bool
			source, ok = w.arrival(token, p.to)
			require.True(t, ok, "another machine answered")
		}, patience, poll, "%s %s", protocol, p)
	}
	return source
}

// only requires that a control gets through, and that no probe on the other
// paths, sent before it, does even one way.
func (w *rackWorld) only(control path, forbidden ...path) {
	w.Helper()
	// First, so that the probes do not wait for an address to be resolved.
	w.reaches(control)
	for _, p := range forbidden {
		w.serve(p)
	}
	ctx, cancel := context.WithCancel(w.Context())
	var sent, probing sync.WaitGroup
	defer probing.Wait()
	defer cancel()
	var checks []func()
	for _, p := range forbidden {
		for _, protocol := range p.protocols {
			token := uuid.NewString()
			sent.Add(1)
			probing.Go(func() { _ = w.probe(ctx, p, protocol, token, sent.Done) })
			checks = append(checks, func() {
				w.Helper()
				source, leaked := w.arrival(token, p.to)
				assert.False(w, leaked, "%s %s arrived, as from %s", protocol, p, source)
			})
		}
	}
	sent.Wait()
	w.reaches(control)
	<-time.After(window)
	for _, check := range checks {
		check()
	}
}

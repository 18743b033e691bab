package fabrictest

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// window is how long a forbidden packet is looked for, after a later one has
// arrived. On a slow machine a leak may be missed; none is ever imagined.
const window = 150 * time.Millisecond

const (
	// tokenLength is that of the text which each probe carries.
	tokenLength = 36
	maxDatagram = 8192
)

// path is a way from one place to a service in another.
type path struct {
	from, to  string
	address   netip.AddrPort
	protocols []string
	// source is the probes' own address and port, where that matters.
	source netip.AddrPort
	// padding goes before the token in a datagram, and in its echo.
	padding int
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

// probe sends a token along a path once, and returns nil if it comes back.
// It calls sent when the first packet has left, or is about to.
func (w *rackWorld) probe(ctx context.Context, p path, protocol, token string, sent func()) error {
	sent = sync.OnceFunc(sent)
	defer sent()
	if protocol == "tcp" {
		return w.probeStream(ctx, p, token, sent)
	}
	network, local, message := "udp", ":0", append(make([]byte, p.padding), token...)
	var to net.Addr = net.UDPAddrFromAddrPort(p.address)
	switch {
	case protocol == "icmp" && p.address.Addr().Is6(): // The kernel puts the checksum right.
		network, local, message, to = "ip6:58", "::", ping(128, token), &net.IPAddr{IP: p.address.Addr().AsSlice()}
	case protocol == "icmp":
		network, local, message, to = "ip4:1", "0.0.0.0", ping(8, token), &net.IPAddr{IP: p.address.Addr().AsSlice()}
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
	buffer := make([]byte, maxDatagram)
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

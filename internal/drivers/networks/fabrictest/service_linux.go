package fabrictest

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"

	"github.com/stretchr/testify/require"
)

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
	icmp6, err := w.rack.ListenPacket(s.place, "ip6:58", "::")
	require.NoError(w, err)
	w.services[s] = []io.Closer{tcp, udp, icmp, icmp6}
	w.Cleanup(func() { w.stopServing(s) })

	go w.echoStreams(s.place, tcp)
	go w.hear(s.place, udp, func(data []byte, to net.Addr) { _, _ = udp.WriteTo(data, to) })
	go w.hear(s.place, icmp, func([]byte, net.Addr) {}) // The kernel answers.
	go w.hear(s.place, icmp6, func([]byte, net.Addr) {})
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
	buffer := make([]byte, maxDatagram)
	for {
		n, from, err := conn.ReadFrom(buffer)
		if err != nil {
			return
		}
		if n >= tokenLength {
			w.arrived(buffer[n-tokenLength:n], place, from)
			answer(buffer[:n], from)
		}
	}
}

package ipv6

import (
	"context"
	"net"
	"reflect"
	"sync"
	"time"

	"github.com/mdlayher/packet"
	"go.uber.org/zap"
	"golang.org/x/time/rate"
)

const (
	// advertiseEvery is RFC 4861's default for the longest pause.
	advertiseEvery = 10 * time.Minute
	// packetsPerSecond is what one subnet can take of the gateway. The kernel drops the rest.
	packetsPerSecond = 500
	// sendTimeout keeps a link that takes no frames from holding up the caller.
	sendTimeout = 100 * time.Millisecond
)

// Server serves one subnet. It records no lease: a port's address follows from its
// IPv4 address.
type Server struct {
	log *zap.Logger

	mu      sync.Mutex
	subnet  Subnet
	clients map[string]*client
	conn    net.PacketConn
	stop    func()
	failing bool
}

type client struct {
	Reservation
	mac  net.HardwareAddr
	pace *rate.Limiter
}

// New returns a server that knows no port and listens nowhere.
func New(log *zap.Logger) *Server { return &Server{log: log, clients: map[string]*client{}} }

// Describe sets what the ports are told about the subnet, and tells them of a change.
func (s *Server) Describe(subnet Subnet) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !reflect.DeepEqual(subnet, s.subnet) {
		s.subnet = subnet
		s.advertiseToAll()
	}
}

// Reserve makes a port known, and tells it of a change.
func (s *Server) Reserve(mac net.HardwareAddr, r Reservation) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.clients[mac.String()]; c == nil || c.Reservation != r {
		c = &client{Reservation: r, mac: mac, pace: rate.NewLimiter(10, 100)}
		s.clients[mac.String()] = c
		s.advertiseTo(c)
	}
}

// Forget makes a port unknown. It is sent nothing from now on.
func (s *Server) Forget(mac net.HardwareAddr) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.clients, mac.String())
}

// Serve advertises and answers on a socket from Listen, in place of any earlier
// one, until Stop. Describe comes first.
func (s *Server) Serve(conn net.PacketConn) {
	s.Stop()
	ctx, cancel := context.WithCancel(context.Background())
	s.mu.Lock()
	defer s.mu.Unlock()
	var running sync.WaitGroup
	running.Go(func() {
		buffer := make([]byte, maxPacket)
		for pace := rate.NewLimiter(packetsPerSecond, packetsPerSecond); pace.Wait(ctx) == nil; {
			if n, from, err := conn.ReadFrom(buffer); err == nil {
				s.handle(conn, buffer[:n], from)
			}
		}
	})
	running.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(advertiseEvery):
				s.mu.Lock()
				s.advertiseToAll()
				s.mu.Unlock()
			}
		}
	})
	s.conn = conn
	s.stop = func() {
		cancel()
		conn.Close()
		running.Wait()
	}
	s.advertiseToAll()
}

// Stop closes the socket. It withdraws no route, since the gateway goes on routing.
func (s *Server) Stop() {
	s.mu.Lock()
	stop := s.stop
	s.stop, s.conn = nil, nil
	s.mu.Unlock()
	if stop != nil {
		stop()
	}
}

func (s *Server) handle(conn net.PacketConn, request []byte, from net.Addr) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.clients[from.String()]; c != nil && conn == s.conn && c.pace.Allow() {
		if reply, err := respond(request, s.subnet, c.Reservation); reply != nil || err != nil {
			s.send(c, reply, err)
		}
	}
}

func (s *Server) advertiseToAll() {
	for _, c := range s.clients {
		s.advertiseTo(c)
	}
}

func (s *Server) advertiseTo(c *client) {
	if s.conn != nil {
		out, err := advertise(s.subnet, c.Reservation)
		s.send(c, out, err)
	}
}

// send logs when sending, or making the packet, begins and ceases to fail.
func (s *Server) send(c *client, out []byte, err error) {
	if err == nil {
		err = s.conn.SetWriteDeadline(time.Now().Add(sendTimeout))
	}
	if err == nil {
		_, err = s.conn.WriteTo(out, &packet.Addr{HardwareAddr: c.mac})
	}
	switch {
	case err != nil && !s.failing:
		s.log.Warn("cannot tell hosts their IPv6 settings", zap.Error(err))
	case err == nil && s.failing:
		s.log.Info("hosts are told their IPv6 settings again")
	}
	s.failing = err != nil
}

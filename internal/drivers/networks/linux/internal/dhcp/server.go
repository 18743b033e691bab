package dhcp

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

// recordTimeout bounds the recording of a lease. The client has asked again by then.
const recordTimeout = time.Minute

// Server serves one subnet.
type Server struct {
	taken func(context.Context, fabric.Lease) error
	log   *zap.Logger

	mu      sync.Mutex
	subnet  Subnet
	clients map[string]*client
	stop    func()
}

type client struct {
	Reservation
	// pace keeps a tenant from flooding the event log or the gateway.
	pace *rate.Limiter
	// busy is set while a request is being answered; repeats are dropped meanwhile.
	busy, failing bool
}

// New returns a server that knows no port and listens nowhere. It acknowledges
// a lease only after taken has succeeded.
func New(taken func(context.Context, fabric.Lease) error, log *zap.Logger) *Server {
	return &Server{taken: taken, log: log, clients: map[string]*client{}}
}

// Describe sets what the ports are told about the subnet.
func (s *Server) Describe(subnet Subnet) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.subnet = subnet
}

// Reserve makes a port known.
func (s *Server) Reserve(mac net.HardwareAddr, r Reservation) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.clients[mac.String()]; c == nil || c.Reservation != r {
		s.clients[mac.String()] = &client{Reservation: r, pace: rate.NewLimiter(10, 100)}
	}
}

// Forget makes a port unknown. It gets no answer from now on.
func (s *Server) Forget(mac net.HardwareAddr) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.clients, mac.String())
}

// Serve answers on conn, in place of any earlier one, until Stop.
func (s *Server) Serve(conn net.PacketConn) {
	s.Stop()
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		buffer := make([]byte, 1500)
		for {
			n, _, err := conn.ReadFrom(buffer)
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if request := parse(buffer[:max(n, 0)]); request != nil {
				if c, reply := s.prepare(request); reply != nil {
					running.Go(func() { s.deliver(ctx, conn, c, reply, fromFirmware(request)) })
				}
			}
		}
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop = func() {
		cancel()
		conn.Close()
		running.Wait()
	}
}

// Stop closes the socket and waits for the answers that are under way.
func (s *Server) Stop() {
	s.mu.Lock()
	stop := s.stop
	s.stop = nil
	s.mu.Unlock()
	if stop != nil {
		stop()
	}
}

func (s *Server) prepare(request *dhcpv4.DHCPv4) (*client, *dhcpv4.DHCPv4) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.clients[request.ClientHWAddr.String()]
	if c == nil || c.busy || !c.pace.Allow() {
		return nil, nil
	}
	reply, err := answer(request, s.subnet, c.Reservation)
	if err != nil {
		s.report(c, err)
	}
	c.busy = reply != nil
	return c, reply
}

func (s *Server) deliver(ctx context.Context, conn net.PacketConn, c *client, reply *dhcpv4.DHCPv4, firmware bool) {
	mac := reply.ClientHWAddr.String()
	acknowledges := reply.MessageType() == dhcpv4.MessageTypeAck
	var err error
	// UEFI never takes up an offer that names no boot file, so its asking is noted.
	if acknowledges || firmware {
		bounded, cancel := context.WithTimeout(ctx, recordTimeout)
		defer cancel()
		err = s.taken(bounded, fabric.Lease{MAC: mac, Address: c.Address.String(), Handover: c.Handover, Firmware: firmware})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	c.busy = false
	if s.clients[mac] != c || ctx.Err() != nil {
		return // The port was wired anew meanwhile.
	}
	if err == nil {
		_, err = conn.WriteTo(reply.ToBytes(), destination(reply))
	}
	if err != nil || acknowledges {
		s.report(c, err)
	}
}

func (s *Server) report(c *client, err error) {
	switch host := zap.String("host", c.Handover.Host); {
	case err != nil && !c.failing:
		s.log.Warn("cannot give a host its lease", host, zap.Error(err))
	case err == nil && c.failing:
		s.log.Info("a host has its lease again", host)
	}
	c.failing = err != nil
}

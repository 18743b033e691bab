package dhcp

import (
	"context"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"testing"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

var (
	mac, otherMAC = net.HardwareAddr{2, 0, 0, 0, 0, 1}, net.HardwareAddr{2, 0, 0, 0, 0, 2}
	own           = net.IP{10, 0, 0, 5}
	subnet        = Subnet{CIDR: netip.MustParsePrefix("10.0.0.0/24"), Gateway: netip.MustParseAddr("10.0.0.1"), DNS: []netip.Addr{netip.MustParseAddr("10.0.0.53")}}
	reservation   = Reservation{Address: netip.MustParseAddr("10.0.0.5"), Hostname: "web"}
)

func message(t testing.TB, from net.HardwareAddr, kind dhcpv4.MessageType, more ...dhcpv4.Modifier) *dhcpv4.DHCPv4 {
	m, err := dhcpv4.New(append(more, dhcpv4.WithHwAddr(from), dhcpv4.WithMessageType(kind))...)
	require.NoError(t, err)
	return m
}

func asking(address net.IP) dhcpv4.Modifier {
	return dhcpv4.WithOption(dhcpv4.OptRequestedIPAddress(address))
}

func TestOnlyTheReservedAddressIsAcknowledged(t *testing.T) {
	const request = dhcpv4.MessageTypeRequest
	wrong := net.IP{10, 0, 0, 6}
	for name, c := range map[string]struct {
		request *dhcpv4.DHCPv4
		want    dhcpv4.MessageType
		to      net.IP
	}{
		"discover":       {message(t, mac, dhcpv4.MessageTypeDiscover, asking(wrong)), dhcpv4.MessageTypeOffer, own},
		"request":        {message(t, mac, request, asking(own)), dhcpv4.MessageTypeAck, own},
		"by broadcast":   {message(t, mac, request, asking(own), dhcpv4.WithBroadcast(true)), dhcpv4.MessageTypeAck, net.IPv4bcast},
		"renewal":        {message(t, mac, request, dhcpv4.WithClientIP(own)), dhcpv4.MessageTypeAck, own},
		"wrong request":  {message(t, mac, request, asking(wrong)), dhcpv4.MessageTypeNak, net.IPv4bcast},
		"wrong renewal":  {message(t, mac, request, dhcpv4.WithClientIP(wrong)), dhcpv4.MessageTypeNak, net.IPv4bcast},
		"another server": {request: message(t, mac, request, asking(own), dhcpv4.WithOption(dhcpv4.OptServerIdentifier(wrong)))},
		"release":        {request: message(t, mac, dhcpv4.MessageTypeRelease, dhcpv4.WithClientIP(own))},
	} {
		reply, err := answer(c.request, subnet, reservation)
		require.NoError(t, err, name)
		if c.to == nil {
			assert.Nil(t, reply, name)
			continue
		}
		assert.Equal(t, c.want, reply.MessageType(), name)
		assert.Equal(t, c.to, destination(reply).IP, name)
		assert.Equal(t, c.want != dhcpv4.MessageTypeNak, own.Equal(reply.YourIPAddr), name)
	}
}

func TestOnlyTheDefaultRouteIsSentAsARouter(t *testing.T) {
	offer := func(route netip.Prefix) *dhcpv4.DHCPv4 {
		r := reservation
		r.Route = route
		reply, err := answer(message(t, mac, dhcpv4.MessageTypeDiscover), subnet, r)
		require.NoError(t, err)
		return reply
	}
	primary, secondary, bare := offer(netip.MustParsePrefix("0.0.0.0/0")), offer(netip.MustParsePrefix("10.0.0.0/16")), offer(netip.Prefix{})
	assert.Equal(t, []net.IP{{10, 0, 0, 1}}, primary.Router())
	assert.Empty(t, primary.ClasslessStaticRoute(), "clients ignore the router if there are routes")
	assert.Empty(t, secondary.Router())
	assert.Equal(t, "route to 10.0.0.0/16 via 10.0.0.1", dhcpv4.Routes(secondary.ClasslessStaticRoute()).String())
	assert.Empty(t, bare.Router())
	assert.Empty(t, bare.ClasslessStaticRoute())
	assert.Equal(t, "web", bare.HostName())
	assert.Equal(t, []net.IP{{10, 0, 0, 53}}, bare.DNS())
}

// wire is a socket whose packets are channels.
type wire struct {
	net.PacketConn
	in, out chan []byte
}

func (w wire) ReadFrom(buffer []byte) (int, net.Addr, error) {
	packet, open := <-w.in
	if !open {
		return -1, nil, net.ErrClosed
	}
	return copy(buffer, packet), nil, nil
}

func (w wire) WriteTo(packet []byte, _ net.Addr) (int, error) {
	w.out <- packet
	return len(packet), nil
}

func (w wire) Close() error {
	close(w.in)
	return nil
}

func (w wire) next(t *testing.T) *dhcpv4.DHCPv4 {
	reply, err := dhcpv4.FromBytes(<-w.out)
	require.NoError(t, err)
	return reply
}

func serve(t *testing.T, taken func(context.Context, fabric.Lease) error) (*Server, wire) {
	s, w := New(taken, zap.NewNop()), wire{in: make(chan []byte), out: make(chan []byte, 1000)}
	s.Describe(subnet)
	s.Reserve(mac, reservation)
	s.Serve(w)
	t.Cleanup(s.Stop)
	return s, w
}

func TestMalformedAndUnknownRequestsGetNoAnswer(t *testing.T) {
	s, w := serve(t, nil)
	good := message(t, mac, dhcpv4.MessageTypeDiscover)
	whole := good.ToBytes()
	for size := range 243 { // up to the middle of the first option
		w.in <- whole[:size]
	}
	for offset, value := range map[int]byte{0: 2 /* op */, 1: 6 /* htype */, 2: 255 /* hlen */, 24: 10 /* giaddr */, 236: 0 /* cookie */, 241: 255 /* length */} {
		spoiled := slices.Clone(whole)
		spoiled[offset] = value
		w.in <- spoiled
	}
	w.in <- message(t, otherMAC, dhcpv4.MessageTypeDiscover).ToBytes()
	last := message(t, mac, dhcpv4.MessageTypeDiscover)
	w.in <- last.ToBytes()
	assert.Equal(t, last.TransactionID, w.next(t).TransactionID)
	s.Stop()
	assert.Empty(t, w.out)
}

func TestASlowRecordHoldsUpNobodyAndAPortThatLeftMeanwhileGetsNoLease(t *testing.T) {
	recording, recorded := make(chan fabric.Lease), make(chan error)
	s, w := serve(t, func(_ context.Context, lease fabric.Lease) error {
		recording <- lease
		return <-recorded
	})
	s.Reserve(otherMAC, Reservation{Address: netip.MustParseAddr("10.0.0.6")})
	w.in <- message(t, mac, dhcpv4.MessageTypeRequest, asking(own)).ToBytes()
	assert.Equal(t, fabric.Lease{MAC: mac.String(), Address: "10.0.0.5"}, <-recording)
	w.in <- message(t, otherMAC, dhcpv4.MessageTypeDiscover).ToBytes()
	assert.Equal(t, otherMAC, w.next(t).ClientHWAddr)

	s.mu.Lock()
	left := s.clients[mac.String()]
	s.mu.Unlock()
	s.Forget(mac)
	recorded <- nil
	for busy := true; busy; runtime.Gosched() {
		s.mu.Lock()
		busy = left.busy
		s.mu.Unlock()
	}
	assert.Empty(t, w.out)
}

func TestFirmwareIsToldFromAnInstalledSystem(t *testing.T) {
	class := func(name string) dhcpv4.Modifier { return dhcpv4.WithOption(dhcpv4.OptClassIdentifier(name)) }
	asks := func(codes ...byte) dhcpv4.Modifier {
		return dhcpv4.WithGeneric(dhcpv4.OptionParameterRequestList, codes)
	}
	for name, c := range map[string]struct {
		options  []dhcpv4.Modifier
		firmware bool
	}{
		"a boot ROM":       {[]dhcpv4.Modifier{class("PXEClient:Arch:00000:UNDI:002001")}, true},
		"HTTP boot":        {[]dhcpv4.Modifier{class("HTTPClient:Arch:00016:UNDI:003001")}, true},
		"an architecture":  {[]dhcpv4.Modifier{dhcpv4.WithGeneric(dhcpv4.OptionClientSystemArchitectureType, []byte{0, 11})}, true},
		"iPXE":             {[]dhcpv4.Modifier{dhcpv4.WithGeneric(dhcpv4.OptionUserClassInformation, []byte("iPXE"))}, true},
		"UEFI's IP driver": {[]dhcpv4.Modifier{asks(1, 3, 6)}, true},
		"a terse system":   {[]dhcpv4.Modifier{asks(1, 3, 6), dhcpv4.WithOption(dhcpv4.OptHostName("web"))}, false},
		"busybox":          {[]dhcpv4.Modifier{asks(1, 3, 6, 12, 15, 28, 42), class("udhcp 1.35.0")}, false},
		"a nameless one":   {[]dhcpv4.Modifier{asks(1, 28, 2, 3, 15, 6, 119, 12)}, false},
	} {
		assert.Equal(t, c.firmware, fromFirmware(message(t, mac, dhcpv4.MessageTypeRequest, c.options...)), name)
	}
}

func TestFirmwareThatOnlyAsksIsNotedAndASystemThatOnlyAsksIsNot(t *testing.T) {
	noted := make(chan fabric.Lease, 2)
	s := New(func(_ context.Context, lease fabric.Lease) error { noted <- lease; return nil }, zap.NewNop())
	s.Describe(subnet)
	s.Reserve(mac, reservation)
	w := wire{in: make(chan []byte), out: make(chan []byte, 1)}
	s.Serve(w)
	defer s.Stop()

	w.in <- message(t, mac, dhcpv4.MessageTypeDiscover).ToBytes()
	w.next(t)
	assert.Empty(t, noted)
	w.in <- message(t, mac, dhcpv4.MessageTypeDiscover, dhcpv4.WithOption(dhcpv4.OptClassIdentifier("PXEClient:Arch:00007"))).ToBytes()
	w.next(t)
	require.Len(t, noted, 1)
	assert.True(t, (<-noted).Firmware)
}

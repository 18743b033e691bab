package ipv6

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv6"
	"github.com/mdlayher/packet"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/netns"
)

func TestMain(m *testing.M) {
	if err := netns.Isolate(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	m.Run()
}

var hostMAC = net.HardwareAddr{2, 0, 0, 0, 0, 1}

// host is a namespace whose link is cabled to the server's, and is down at first.
type host struct {
	*netlink.Handle
	ns   *netns.Namespace
	link netlink.Link
}

func serve(t *testing.T) (*Server, host) {
	dir := netns.Dir(t.TempDir())
	open := func(name string) host {
		ns, err := dir.Ensure(name)
		require.NoError(t, err)
		handle, err := ns.Netlink()
		require.NoError(t, err)
		t.Cleanup(func() {
			handle.Close()
			assert.NoError(t, ns.Close())
			assert.NoError(t, dir.Remove(name))
		})
		return host{Handle: handle, ns: ns}
	}
	gateway, h := open("gateway"), open("host")
	for key, value := range map[string]string{"accept_dad": "0", "router_solicitation_delay": "0"} {
		require.NoError(t, h.ns.Sysctl("net/ipv6/conf/default/"+key, value))
	}
	cable := netlink.NewVeth(netlink.NewLinkAttrs())
	cable.Name, cable.HardwareAddr, cable.Flags = "gw0", subnet.MAC, net.FlagUp
	cable.PeerName, cable.PeerHardwareAddr, cable.PeerNamespace = "eth0", hostMAC, netlink.NsFd(h.ns.Fd())
	require.NoError(t, gateway.LinkAdd(cable))
	conn, err := netns.In(gateway.ns, func() (net.PacketConn, error) {
		return Listen(&net.Interface{Index: cable.Index, HardwareAddr: subnet.MAC})
	})
	require.NoError(t, err)
	h.link, err = h.LinkByName("eth0")
	require.NoError(t, err)

	s := New(zap.NewNop())
	s.Describe(subnet)
	s.Reserve(hostMAC, reservation)
	s.Serve(conn)
	t.Cleanup(s.Stop)
	return s, h
}

// awaitRoutes looks only at the routes that advertisements gave.
func (h host) awaitRoutes(t *testing.T, want ...string) {
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		routes, err := h.RouteList(h.link, netlink.FAMILY_V6)
		require.NoError(t, err)
		var got []string
		for _, r := range routes {
			if !r.Dst.IP.IsLinkLocalUnicast() {
				got = append(got, fmt.Sprint(r.Dst, " ", r.Gw))
			}
		}
		assert.ElementsMatch(t, want, got)
	}, time.Minute, 10*time.Millisecond)
}

func TestLinuxTakesItsRoutesFromAnAdvertisementAndMakesUpNoAddress(t *testing.T) {
	s, h := serve(t)
	require.NoError(t, h.LinkSetUp(h.link))
	h.awaitRoutes(t, "2001:db8:0:1::/64 <nil>", "::/0 fe80::ff:fe00:9")
	addresses, err := h.AddrList(h.link, netlink.FAMILY_V6)
	require.NoError(t, err)
	assert.False(t, slices.ContainsFunc(addresses, func(a netlink.Addr) bool { return a.Scope == unix.RT_SCOPE_UNIVERSE }))

	s.Reserve(hostMAC, Reservation{Address: reservation.Address})
	h.awaitRoutes(t, "2001:db8:0:1::/64 <nil>")
}

func TestAPortIsKnownByItsFramesAndOneThatWasForgottenGetsNoLease(t *testing.T) {
	s, h := serve(t)
	require.NoError(t, h.LinkSetUp(h.link))
	h.awaitRoutes(t, "2001:db8:0:1::/64 <nil>", "::/0 fe80::ff:fe00:9")
	conn, err := netns.In(h.ns, func() (*net.UDPConn, error) {
		return net.ListenUDP("udp6", &net.UDPAddr{Port: dhcpv6.DefaultClientPort})
	})
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	solicit := message(dhcpv6.MessageTypeSolicit, named, dhcpv6.WithIANA()).ToBytes()
	servers := netip.MustParseAddrPort(fmt.Sprintf("[ff02::1:2%%%d]:547", h.link.Attrs().Index))
	exchange := func(request []byte) *dhcpv6.Message {
		_, err := conn.WriteToUDPAddrPort(request, servers)
		require.NoError(t, err)
		buffer := make([]byte, maxPacket)
		n, err := conn.Read(buffer)
		require.NoError(t, err)
		reply, err := dhcpv6.MessageFromBytes(buffer[:n])
		require.NoError(t, err)
		return reply
	}
	reply := exchange(solicit)
	assert.Equal(t, "ADVERTISE 2001:db8:0:1::5 for 24h", summary(reply))
	assert.Equal(t, []net.IP{net.ParseIP("2001:db8:0:1::1")}, reply.Options.DNS())
	assert.Equal(t, []string{"prod.internal"}, reply.Options.DomainSearchList().Labels)

	s.Forget(hostMAC)
	frame := datagram(fabric.LinkLocal(hostMAC), servers.Addr(), solicit)
	frame[udpPortAt+1]++ // from the client's port to the server's
	s.handle(s.conn, frame, &packet.Addr{HardwareAddr: hostMAC})
	s.Reserve(hostMAC, reservation)
	assert.Equal(t, "REPLY", summary(exchange(message(dhcpv6.MessageTypeInformationRequest).ToBytes())), "nothing came before it")
}

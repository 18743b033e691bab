//go:build real && linux

package cabling_test

import (
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/dhcpv4/server4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/sim/cabling"
)

// terms are what the test's DHCP server offers. It is silent without any.
type terms struct {
	address string
	options []dhcpv4.Modifier
}

func serveDHCP(t *testing.T, rack *cabling.Rack) *atomic.Pointer[terms] {
	var current atomic.Pointer[terms]
	answer := func(conn net.PacketConn, _ net.Addr, request *dhcpv4.DHCPv4) {
		offer := current.Load()
		if offer == nil {
			return
		}
		address, kind := net.ParseIP(offer.address), dhcpv4.MessageTypeNak
		switch {
		case request.MessageType() == dhcpv4.MessageTypeDiscover:
			kind = dhcpv4.MessageTypeOffer
		case address.Equal(request.ClientIPAddr) || address.Equal(request.RequestedIPAddress()):
			kind = dhcpv4.MessageTypeAck
		}
		reply, err := dhcpv4.NewReplyFromRequest(request, append([]dhcpv4.Modifier{
			dhcpv4.WithMessageType(kind), dhcpv4.WithYourIP(address), dhcpv4.WithNetmask(net.CIDRMask(24, 32)), dhcpv4.WithLeaseTime(3600),
			dhcpv4.WithOption(dhcpv4.OptServerIdentifier(net.ParseIP(cabling.ProvisioningAddress))),
		}, offer.options...)...)
		if err == nil {
			_, _ = conn.WriteTo(reply.ToBytes(), &net.UDPAddr{IP: net.IPv4bcast, Port: dhcpv4.ClientPort})
		}
	}
	var server *server4.Server
	require.NoError(t, rack.Do(cabling.Provisioning, func() (err error) {
		server, err = server4.NewServer("eth0", &net.UDPAddr{Port: dhcpv4.ServerPort}, answer)
		return err
	}))
	go func() { _ = server.Serve() }()
	t.Cleanup(func() { server.Close() })
	return &current
}

func TestAHostFollowsItsDHCPServer(t *testing.T) {
	rack := build(t, cabling.Bridges, 1)
	await := func(why string, want ...string) {
		t.Helper()
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			assert.Equal(t, want, configuration(t, rack, "host-1"))
		}, patience, 10*time.Millisecond, why)
	}
	offer := serveDHCP(t, rack)
	renew := func(address string, options ...dhcpv4.Modifier) {
		offer.Store(&terms{address, options})
		require.NoError(t, rack.Renew("host-1"))
	}
	offer.Store(&terms{address: "172.22.0.60"})
	require.NoError(t, rack.PowerOn("host-1", nil))
	plug(t, rack, cabling.Bridges, "h1p1")
	await("it keeps asking until its cable works, and takes no router that was not offered", "172.22.0.60/24")

	router := dhcpv4.WithRouter(net.ParseIP("172.22.0.2"))
	renew("172.22.0.60", router)
	await("a renewal brings new options", "172.22.0.60/24", "0.0.0.0/0 via 172.22.0.2")

	_, sibling, _ := net.ParseCIDR("10.0.0.0/16")
	renew("172.22.0.61", router, dhcpv4.WithOption(dhcpv4.OptClasslessStaticRoute(&dhcpv4.Route{Dest: sibling, Router: net.ParseIP("172.22.0.3")})))
	await("it starts again when refused, and prefers classless routes", "172.22.0.61/24", "10.0.0.0/16 via 172.22.0.3")

	renew("172.22.0.62", dhcpv4.WithLeaseTime(1))
	await("it takes a short lease", "172.22.0.62/24")
	offer.Store(nil)
	await("it gives up a lease that runs out")
}

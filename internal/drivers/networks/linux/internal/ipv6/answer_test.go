package ipv6

import (
	"fmt"
	"net"
	"net/netip"
	"testing"

	"github.com/insomniacslk/dhcp/dhcpv6"
	"github.com/insomniacslk/dhcp/iana"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	subnet = Subnet{
		CIDR: netip.MustParsePrefix("2001:db8:0:1::/64"), MAC: net.HardwareAddr{2, 0, 0, 0, 0, 9},
		DNS: []netip.Addr{netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("2001:db8:0:1::1")}, Domain: "prod.internal",
	}
	reservation = Reservation{Address: netip.MustParseAddr("2001:db8:0:1::5"), Route: netip.MustParsePrefix("::/0")}
	// The client's name says nothing of its port, as with systemd.
	named = dhcpv6.WithClientID(&dhcpv6.DUIDEN{EnterpriseNumber: 43793, EnterpriseIdentifier: []byte{1, 2, 3}})
	toUs  = dhcpv6.WithServerID(&dhcpv6.DUIDLL{HWType: iana.HWTypeEthernet, LinkLayerAddr: subnet.MAC})
)

func message(kind dhcpv6.MessageType, more ...dhcpv6.Modifier) *dhcpv6.Message {
	m := &dhcpv6.Message{MessageType: kind, TransactionID: [3]byte{1, 2, 3}}
	for _, change := range more {
		change(m)
	}
	return m
}

func holding(address string) dhcpv6.Modifier {
	return dhcpv6.WithIANA(dhcpv6.OptIAAddress{IPv6Addr: net.ParseIP(address)})
}

func summary(reply *dhcpv6.Message) string {
	if reply == nil {
		return "none"
	}
	text := reply.MessageType.String()
	if s := reply.Options.Status(); s != nil {
		text += " " + s.StatusCode.String()
	}
	for _, association := range reply.Options.IANA() {
		for _, a := range association.Options.Addresses() {
			text += fmt.Sprintf(" %s for %gh", a.IPv6Addr, a.ValidLifetime.Hours())
		}
	}
	return text
}

func TestOnlyTheReservedAddressIsLeased(t *testing.T) {
	const lease = " 2001:db8:0:1::5 for 24h"
	own, wrong := holding("2001:db8:0:1::5"), holding("2001:db8:0:1::6")
	toOther := dhcpv6.WithServerID(&dhcpv6.DUIDLL{HWType: iana.HWTypeEthernet, LinkLayerAddr: net.HardwareAddr{2, 0, 0, 0, 0, 8}})
	for name, c := range map[string]struct {
		request *dhcpv6.Message
		want    string
	}{
		"solicit":        {message(dhcpv6.MessageTypeSolicit, named, wrong), "ADVERTISE" + lease},
		"rapid commit":   {message(dhcpv6.MessageTypeSolicit, named, dhcpv6.WithIANA(), dhcpv6.WithRapidCommit), "REPLY" + lease},
		"request":        {message(dhcpv6.MessageTypeRequest, named, toUs, wrong), "REPLY" + lease},
		"renewal":        {message(dhcpv6.MessageTypeRenew, named, toUs, own), "REPLY" + lease},
		"wrong rebind":   {message(dhcpv6.MessageTypeRebind, named, wrong), "REPLY" + lease + " 2001:db8:0:1::6 for 0h"},
		"confirm":        {message(dhcpv6.MessageTypeConfirm, named, own), "REPLY Success"},
		"wrong confirm":  {message(dhcpv6.MessageTypeConfirm, named, wrong), "REPLY NotOnLink"},
		"empty confirm":  {message(dhcpv6.MessageTypeConfirm, named), "none"},
		"release":        {message(dhcpv6.MessageTypeRelease, named, toUs, own), "REPLY Success"},
		"information":    {message(dhcpv6.MessageTypeInformationRequest), "REPLY"},
		"another server": {message(dhcpv6.MessageTypeRequest, named, toOther, own), "none"},
		"no server":      {message(dhcpv6.MessageTypeRequest, named, own), "none"},
		"no client":      {message(dhcpv6.MessageTypeSolicit, own), "none"},
		"a reply":        {message(dhcpv6.MessageTypeReply, named, toUs, own), "none"},
	} {
		assert.Equal(t, c.want, summary(answer(c.request, subnet, reservation)), name)
	}
}

func FuzzPacket(f *testing.F) {
	host := netip.MustParseAddr("fe80::5")
	request := datagram(host, netip.MustParseAddr("ff02::1:2"), message(dhcpv6.MessageTypeRebind, named, holding("2001:db8::6")).ToBytes())
	request[udpPortAt+1]++ // from the client's port to the server's
	for _, whole := range [][]byte{request, wrap(protocolICMP, host, netip.IPv6LinkLocalAllRouters(), []byte{routerSolicitation, 7: 0})} {
		reply, _ := respond(whole, subnet, reservation)
		require.NotNil(f, reply)
		for size := range len(whole) + 1 {
			f.Add(whole[:size])
		}
	}
	f.Fuzz(func(t *testing.T, packet []byte) {
		out, err := respond(packet, subnet, reservation)
		require.NoError(t, err)
		require.LessOrEqual(t, len(out), maxPacket)
		if out == nil || out[protocolAt] != protocolUDP {
			return
		}
		require.Equal(t, packet[sourceAt:destinationAt], out[destinationAt:payloadAt])
		reply, err := dhcpv6.MessageFromBytes(out[payloadAt+udpHeaderSize:])
		require.NoError(t, err)
		for _, association := range reply.Options.IANA() {
			for _, a := range association.Options.Addresses() {
				require.True(t, a.ValidLifetime == 0 || a.IPv6Addr.Equal(reservation.Address.AsSlice()))
			}
		}
	})
}

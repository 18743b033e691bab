package dhcp

import (
	"context"
	"net"
	"net/netip"
	"testing"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

// lastPacket is a socket that keeps what was sent.
type lastPacket struct {
	net.PacketConn
	packet []byte
	to     string
}

func (l *lastPacket) WriteTo(packet []byte, to net.Addr) (int, error) {
	l.packet, l.to = packet, to.String()
	return len(packet), nil
}

func FuzzPacket(f *testing.F) {
	reserved := map[string]string{mac.String(): "10.0.0.5", otherMAC.String(): "10.0.0.6"}
	for _, m := range []*dhcpv4.DHCPv4{
		message(f, mac, dhcpv4.MessageTypeDiscover, dhcpv4.WithBroadcast(true), dhcpv4.WithOption(dhcpv4.OptClientIdentifier([]byte("id")))),
		message(f, mac, dhcpv4.MessageTypeRequest, asking(own), dhcpv4.WithOption(dhcpv4.OptServerIdentifier(subnet.Gateway.AsSlice()))),
		message(f, mac, dhcpv4.MessageTypeRequest, dhcpv4.WithClientIP(own), dhcpv4.WithGeneric(dhcpv4.OptionRelayAgentInformation, make([]byte, 300))),
		message(f, otherMAC, dhcpv4.MessageTypeRequest, asking(own)),
		message(f, net.HardwareAddr{2, 0, 0, 0, 0, 3}, dhcpv4.MessageTypeRequest, asking(own)),
		message(f, mac, dhcpv4.MessageTypeDiscover, dhcpv4.WithOption(dhcpv4.OptClassIdentifier("PXEClient"))),
		message(f, mac, dhcpv4.MessageTypeDecline, asking(own)),
	} {
		f.Add(m.ToBytes())
	}
	f.Fuzz(func(t *testing.T, packet []byte) {
		var recorded []fabric.Lease
		s := New(func(_ context.Context, lease fabric.Lease) error {
			recorded = append(recorded, lease)
			return nil
		}, zap.NewNop())
		s.Describe(subnet)
		for _, known := range []net.HardwareAddr{mac, otherMAC} {
			s.Reserve(known, Reservation{Address: netip.MustParseAddr(reserved[known.String()])})
		}
		request := parse(packet)
		if request == nil {
			return
		}
		// The offsets are RFC 2131's, so as not to take the parser's word for them.
		sender := net.HardwareAddr(packet[28:34]).String()
		var sent lastPacket
		if c, reply := s.prepare(request); reply != nil {
			s.deliver(t.Context(), &sent, c, reply, fromFirmware(request))
		}
		for _, c := range s.clients {
			require.False(t, c.busy || c.failing, "the next request is served")
		}
		if sent.packet == nil {
			require.Empty(t, recorded)
			require.False(t, reserved[sender] != "" && request.MessageType() == dhcpv4.MessageTypeDiscover, "a known port gets an offer")
			return
		}

		reply, err := dhcpv4.FromBytes(sent.packet)
		require.NoError(t, err)
		address := reserved[sender]
		require.NotEmpty(t, address, "only a known port is answered")
		require.Equal(t, []any{dhcpv4.OpcodeBootReply, sender, packet[4:8]}, []any{reply.OpCode, reply.ClientHWAddr.String(), reply.TransactionID[:]})
		require.Contains(t, []string{address + ":68", "255.255.255.255:68"}, sent.to)
		require.LessOrEqual(t, len(sent.packet), len(packet)+100)
		var want []fabric.Lease
		if firmware := fromFirmware(request); firmware || reply.MessageType() == dhcpv4.MessageTypeAck {
			want = []fabric.Lease{{MAC: sender, Address: address, Firmware: firmware}}
		}
		if reply.MessageType() == dhcpv4.MessageTypeNak {
			address = "0.0.0.0"
		}
		require.Equal(t, address, reply.YourIPAddr.String())
		require.Equal(t, want, recorded, "a system's lease is recorded only if it is acknowledged, and firmware's asking always")
	})
}

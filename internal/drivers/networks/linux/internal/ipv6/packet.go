package ipv6

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/insomniacslk/dhcp/dhcpv6"
	"github.com/mdlayher/ndp"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

// Where things are in an IPv6 packet that has no extension header, and their values.
const (
	lengthAt, protocolAt, hopsAt, sourceAt, destinationAt, payloadAt = 4, 6, 7, 8, 24, 40

	udpPortAt, udpChecksumAt, udpHeaderSize = payloadAt + 2, payloadAt + 6, 8

	protocolUDP, protocolICMP = 17, 58
	routerSolicitation        = 133
	// unrouted is the hop limit that shows a packet to come from the link itself.
	unrouted = 255
	// maxPacket fits any link.
	maxPacket = 1280
)

// respond returns the packet that answers one from a port, or nil.
func respond(packet []byte, s Subnet, r Reservation) ([]byte, error) {
	if len(packet) < payloadAt+udpHeaderSize {
		return nil, nil
	}
	payload, size := packet[payloadAt:], int(binary.BigEndian.Uint16(packet[lengthAt:]))
	from := netip.AddrFrom16([16]byte(packet[sourceAt:]))
	switch {
	case size < udpHeaderSize || size > len(payload):
		return nil, nil
	case packet[protocolAt] == protocolICMP && payload[0] == routerSolicitation && packet[hopsAt] == unrouted:
		return advertise(s, r)
	case packet[protocolAt] != protocolUDP || binary.BigEndian.Uint16(packet[udpPortAt:]) != dhcpv6.DefaultServerPort || !from.IsLinkLocalUnicast():
		return nil, nil
	}
	var reply *dhcpv6.Message
	if request, err := dhcpv6.MessageFromBytes(payload[udpHeaderSize:size]); err == nil {
		reply = answer(request, s, r)
	}
	if reply == nil {
		return nil, nil
	}
	if out := datagram(fabric.LinkLocal(s.MAC), from, reply.ToBytes()); len(out) <= maxPacket {
		return out, nil
	}
	return nil, nil
}

// advertise addresses all nodes, but the frame goes to one port (RFC 6085), since
// each has routes of its own.
func advertise(s Subnet, r Reservation) ([]byte, error) {
	to := netip.IPv6LinkLocalAllNodes()
	message, err := ndp.MarshalMessageChecksum(advertisement(s, r), fabric.LinkLocal(s.MAC), to)
	if err != nil {
		return nil, err
	}
	return wrap(protocolICMP, fabric.LinkLocal(s.MAC), to, message), nil
}

func wrap(protocol byte, from, to netip.Addr, payload []byte) []byte {
	start := []byte{6 << 4, 0, 0, 0, byte(len(payload) >> 8), byte(len(payload)), protocol, unrouted}
	return slices.Concat(start, from.AsSlice(), to.AsSlice(), payload)
}

// datagram goes from DHCPv6's server port to its client port.
func datagram(from, to netip.Addr, message []byte) []byte {
	size := udpHeaderSize + len(message)
	var header []byte
	for _, field := range []int{dhcpv6.DefaultServerPort, dhcpv6.DefaultClientPort, size, 0} {
		header = binary.BigEndian.AppendUint16(header, uint16(field))
	}
	packet := wrap(protocolUDP, from, to, append(header, message...))
	// The checksum covers the protocol, the size, both addresses and the datagram (RFC 8200, section 8.1).
	sum := protocolUDP + size
	for i, b := range packet[sourceAt:] {
		sum += int(b) << (8 * (1 - i%2))
	}
	binary.BigEndian.PutUint16(packet[udpChecksumAt:], uint16(0xffff-sum%0xffff))
	return packet
}

package fabrictest

import (
	"net"
	"net/netip"
	"slices"

	"github.com/google/uuid"
)

// IPv6's numbers for what follows a header.
const (
	headerUDP      = 17
	headerFragment = 44
	headerICMP     = 58
	headerOptions  = 60
)

var allNodesMAC = net.HardwareAddr{0x33, 0x33, 0, 0, 0, 1}

// packet6 is IPv6 around a message, whose checksum it fills in.
func packet6(to, from netip.Addr, next byte, message []byte, checksumAt int) []byte {
	addresses := slices.Concat(from.AsSlice(), to.AsSlice())
	pseudo := slices.Concat(addresses, be16(len(message)), []byte{0, next})
	summed := withChecksum(slices.Concat(pseudo, message), len(pseudo)+checksumAt)
	return slices.Concat([]byte{0x60, 0, 0, 0}, be16(len(message)), []byte{next, 255}, addresses, summed[len(pseudo):])
}

func udp6Frame(what string, toMAC, fromMAC net.HardwareAddr, to, from netip.AddrPort) frame {
	udp := slices.Concat(be16(int(from.Port())), be16(int(to.Port())), be16(8+tokenLength), be16(0), []byte(uuid.NewString()))
	return frame{what: what, data: slices.Concat(toMAC, fromMAC, be16(typeIPv6), packet6(to.Addr(), from.Addr(), headerUDP, udp, 6))}
}

// icmp6Frame is a message for all nodes. A bridge trims what follows a packet, and a
// token inside would spoil it. So the flow label, which is random, tells it from others.
func icmp6Frame(what string, mac net.HardwareAddr, from netip.Addr, icmpType byte, body ...[]byte) frame {
	packet := packet6(allNodes, from, headerICMP, slices.Concat([]byte{icmpType, 0, 0, 0}, slices.Concat(body...)), 2)
	return frame{what: what, data: slices.Concat(allNodesMAC, mac, be16(typeIPv6), packet)}.labelled()
}

func (f frame) labelled() frame {
	random := uuid.New()
	f.data = slices.Concat(f.data[:15], []byte{random[0] & 0x0f, random[1], random[2]}, f.data[18:])
	f.mark = f.data[14:54]
	return f
}

// neighbourFrame is a solicitation (135) or an advertisement (136) that names a MAC.
func neighbourFrame(what string, icmpType byte, mac net.HardwareAddr, from, target netip.Addr, claimed net.HardwareAddr) frame {
	flags, option := []byte{0, 0, 0, 0}, []byte{1, 1}
	if icmpType == 136 {
		flags[0], option[0] = 0x20, 2 // It overrides what the receiver knows.
	}
	return icmp6Frame(what, mac, from, icmpType, flags, target.AsSlice(), option, claimed)
}

// routerFrame advertises a default router, and a prefix to make up addresses in.
func routerFrame(what string, mac net.HardwareAddr, from netip.Addr, prefix netip.Prefix) frame {
	hour := []byte{0, 0, 0x0e, 0x10}
	return icmp6Frame(what, mac, from, 134, []byte{64, 0x08}, hour[2:], make([]byte, 8),
		[]byte{3, 4, byte(prefix.Bits()), 0xc0}, hour, hour, make([]byte, 4), prefix.Addr().AsSlice())
}

// behind is a new frame like one of icmp6Frame, with an extension header that says nothing.
func (f frame) behind(header byte) frame {
	extension := []byte{f.data[20], 0, 0, 0, 0, 0, 0, 0}
	data := slices.Concat(f.data[:18], be16(len(f.data)-54+len(extension)), []byte{header}, f.data[21:54], extension, f.data[54:])
	// The mark ends before the fields that change if a filter takes the header out.
	hidden := frame{what: "hidden " + f.what, data: data}.labelled()
	hidden.mark = hidden.data[6:18]
	return hidden
}

//go:build real && linux

package leaves

import (
	"encoding/binary"
	"net"
	"net/netip"
	"slices"
)

// frame is a broadcast that lacks its last tokenLength bytes.
type frame []byte

const tokenLength = 36

var (
	hostMAC = net.HardwareAddr{2, 0, 0, 0, 0, 1}
	plain   = ethernet(0x88b5) // The type is set aside for experiments.
)

func be16(n int) []byte { return binary.BigEndian.AppendUint16(nil, uint16(n)) }

func ip(text string) []byte { return netip.MustParseAddr(text).AsSlice() }

func ethernet(etherType int, payload ...[]byte) frame {
	return slices.Concat[frame](slices.Repeat([]byte{0xff}, 6), frame(hostMAC), be16(etherType), slices.Concat(payload...))
}

func (f frame) from(mac net.HardwareAddr) frame { return slices.Concat(f[:6], frame(mac), f[12:]) }

// under adds an outermost tag.
func (f frame) under(tagType, vlan int) frame {
	return slices.Concat(f[:12], be16(tagType), be16(vlan), f[12:])
}

func (f frame) tagged(vlan int) frame { return f.under(0x8100, vlan) }

func arp(hardwareType int, sender string) frame {
	return ethernet(0x0806, be16(hardwareType), []byte{8, 0, 6, 4, 0, 2}, hostMAC, ip(sender), hostMAC, ip(sender))
}

func udp(port int) []byte { return slices.Concat(be16(4000), be16(port), be16(8+tokenLength), be16(0)) }

func ipv4(source string, flags int, datagram []byte) frame {
	return ethernet(0x0800, []byte{0x45, 0}, be16(20+len(datagram)+tokenLength), be16(1), be16(flags), []byte{64, 17, 0, 0}, ip(source), ip("255.255.255.255"), datagram)
}

func ipv6(source string, next byte, payload ...[]byte) frame {
	body := slices.Concat(payload...)
	return ethernet(0x86dd, []byte{0x60, 0, 0, 0}, be16(len(body)+tokenLength), []byte{next, 255}, ip(source), ip("ff02::1"), body)
}

var routerAdvertisement = append([]byte{134}, make([]byte, 15)...)

// advertisement claims an address, with some copies of the option that gives the MAC.
// The token is the content of a last, unknown option.
func advertisement(target string, options int) frame {
	return ipv6("fe80::99", 58, []byte{136, 0, 0, 0, 0x20, 0, 0, 0}, ip(target),
		slices.Repeat(append([]byte{2, 1}, hostMAC...), options), []byte{253, 5, 0, 0})
}

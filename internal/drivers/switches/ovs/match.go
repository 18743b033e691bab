package ovs

import (
	"encoding/binary"
	"net"
	"net/netip"
	"slices"
)

// match is conditions on a frame, in OpenFlow's encoding (OXM). A field comes after
// those that it depends on.
type match []byte

func (m match) and(more ...match) match { return slices.Concat(append([]match{m}, more...)...) }

func field(number byte, value []byte) match {
	return append(match{0x80, 0, number << 1, byte(len(value))}, value...)
}

func be16(n int) []byte    { return binary.BigEndian.AppendUint16(nil, uint16(n)) }
func be32(n int) []byte    { return binary.BigEndian.AppendUint32(nil, uint32(n)) }
func be64(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

func inPort(number int) match              { return field(0, be32(number)) }
func sourceMAC(mac net.HardwareAddr) match { return field(4, mac) }
func etherType(number int) match           { return field(5, be16(number)) }
func protocol(number byte) match           { return field(10, []byte{number}) }
func udpTo(port int) match                 { return protocol(17).and(field(16, be16(port))) }
func arpOperation(number int) match        { return field(21, be16(number)) }
func arpSender(a netip.Addr) match         { return field(22, a.AsSlice()) }
func icmpv6(kind byte) match               { return ipv6.and(protocol(58), field(29, []byte{kind})) }
func target(a netip.Addr) match            { return field(31, a.AsSlice()) }

func source(a netip.Addr) match {
	if a.Is4() {
		return field(11, a.AsSlice())
	}
	return field(26, a.AsSlice())
}

// tag matches a VLAN. Its mask lets 0 match both no tag and a priority tag.
func tag(vlan int) match {
	m := field(6, append(be16(vlan), 0x0f, 0xff))
	m[2] |= 1 // the value is followed by a mask
	return m
}

//go:build linux

package nft

import (
	"encoding/binary"
	"net"
	"net/netip"
	"slices"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// Term is one match or statement of a rule.
type Term []expr.Any

// Field loads something about a packet into a register.
type Field func(register uint32) expr.Any

func payload(base expr.PayloadBase, offset, size uint32) Field {
	return func(register uint32) expr.Any {
		return &expr.Payload{DestRegister: register, Base: base, Offset: offset, Len: size}
	}
}

func meta(key expr.MetaKey) Field {
	return func(register uint32) expr.Any { return &expr.Meta{Key: key, Register: register} }
}

func tracked(key expr.CtKey) Field {
	return func(register uint32) expr.Any { return &expr.Ct{Key: key, Register: register} }
}

// What rules can look at.
var (
	InLink   = meta(expr.MetaKeyIIFNAME)
	OutLink  = meta(expr.MetaKeyOIFNAME)
	Protocol = meta(expr.MetaKeyL4PROTO)

	DestinationMAC = payload(expr.PayloadBaseLLHeader, 0, 6)
	SourceMAC      = payload(expr.PayloadBaseLLHeader, 6, 6)

	Source          = payload(expr.PayloadBaseNetworkHeader, 12, 4)
	Destination     = payload(expr.PayloadBaseNetworkHeader, 16, 4)
	Source6         = payload(expr.PayloadBaseNetworkHeader, 8, 16)
	Destination6    = payload(expr.PayloadBaseNetworkHeader, 24, 16)
	SourcePort      = payload(expr.PayloadBaseTransportHeader, 0, 2)
	DestinationPort = payload(expr.PayloadBaseTransportHeader, 2, 2)
	ICMPType        = payload(expr.PayloadBaseTransportHeader, 0, 1)

	ARPSenderMAC = payload(expr.PayloadBaseNetworkHeader, 8, 6)
	ARPSender    = payload(expr.PayloadBaseNetworkHeader, 14, 4)
	// Target is the address that a message of neighbour discovery is about.
	Target = payload(expr.PayloadBaseNetworkHeader, 48, 16)
	// DHCPClientMAC is chaddr, which follows the UDP header and 28 bytes.
	DHCPClientMAC = payload(expr.PayloadBaseTransportHeader, 8+28, 6)

	// etherType is as on the wire, so that of a tagged frame is 802.1Q's.
	etherType = payload(expr.PayloadBaseLLHeader, 12, 2)

	length6    = payload(expr.PayloadBaseNetworkHeader, 4, 2)
	nextHeader = payload(expr.PayloadBaseNetworkHeader, 6, 1)
	hopLimit   = payload(expr.PayloadBaseNetworkHeader, 7, 1)
)

// Fixed matches.
var (
	IPv4 = etherType.Is(0x08, 0x00)
	IPv6 = etherType.Is(0x86, 0xdd)
	// ARP matches only that for IPv4 on Ethernet, whose fields are where we look.
	ARP           = slices.Concat(etherType.Is(0x08, 0x06), payload(expr.PayloadBaseNetworkHeader, 0, 6).Is(0, 1, 0x08, 0x00, 6, 4))
	Multicast     = payload(expr.PayloadBaseLLHeader, 0, 1).masked([]byte{1}, expr.CmpOpEq, []byte{1})
	LaterFragment = payload(expr.PayloadBaseNetworkHeader, 6, 2).masked([]byte{0x1f, 0xff}, expr.CmpOpNeq, []byte{0, 0})
	ICMP          = Protocol.Is(unix.IPPROTO_ICMP)
	ICMPv6        = Protocol.Is(unix.IPPROTO_ICMPV6)
	TCP           = Protocol.Is(unix.IPPROTO_TCP)
	UDP           = Protocol.Is(unix.IPPROTO_UDP)

	LaterFragment6 = slices.Concat(nextHeader.Is(unix.IPPROTO_FRAGMENT),
		payload(expr.PayloadBaseNetworkHeader, 42, 2).masked([]byte{0xff, 0xf8}, expr.CmpOpNeq, []byte{0, 0}))
	// NoOption matches a neighbour's solicitation or advertisement that ends after its Target.
	NoOption = length6.Is(0, 24)

	Invalid  = tracked(expr.CtKeySTATE).masked(native(expr.CtStateBitINVALID), expr.CmpOpNeq, native(0))
	Related  = tracked(expr.CtKeySTATE).masked(native(expr.CtStateBitRELATED), expr.CmpOpNeq, native(0))
	Original = tracked(expr.CtKeyDIRECTION).Is(0)
	Reply    = tracked(expr.CtKeyDIRECTION).Is(1)
	// NotForwarded matches a connection whose destination was not translated.
	NotForwarded = tracked(expr.CtKeySTATUS).masked(native(statusDNAT), expr.CmpOpEq, native(0))

	// ToThisMachine matches a destination that is one of the namespace's addresses.
	ToThisMachine = route(expr.Fib{FlagDADDR: true, ResultADDRTYPE: true}).Is(native(unix.RTN_LOCAL)...)
	// NoWayBack matches a source that is not routed to the link it came from.
	NoWayBack = route(expr.Fib{FlagSADDR: true, FlagIIF: true, ResultOIF: true}).Is(native(0)...)
)

// Fixed statements.
var (
	Accept  = Term{&expr.Verdict{Kind: expr.VerdictAccept}}
	Drop    = Term{&expr.Verdict{Kind: expr.VerdictDrop}}
	NoTrack = Term{&expr.Notrack{}}
	// Receive has the kernel take a frame for its own, whatever MAC it was sent to.
	Receive = Term{
		&expr.Immediate{Register: 1, Data: []byte{unix.PACKET_HOST}},
		&expr.Meta{Key: expr.MetaKeyPKTTYPE, SourceRegister: true, Register: 1},
	}
)

const statusDNAT = 1 << 5 // IPS_DST_NAT

func native(v uint32) []byte { return binary.NativeEndian.AppendUint32(nil, v) }

func route(lookup expr.Fib) Field {
	return func(register uint32) expr.Any {
		fib := lookup
		fib.Register = register
		return &fib
	}
}

// Name is a link's name as the kernel compares it.
func Name(link string) []byte {
	padded := make([]byte, unix.IFNAMSIZ)
	copy(padded, link)
	return padded
}

// Is matches a field that starts with the given bytes.
func (f Field) Is(value ...byte) Term {
	return Term{f(1), &expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: value}}
}

// Named matches a link by its whole name.
func (f Field) Named(link string) Term { return f.Is(Name(link)...) }

// StartsWith matches links by the start of their name.
func (f Field) StartsWith(prefix string) Term { return f.Is([]byte(prefix)...) }

func (f Field) masked(mask []byte, op expr.CmpOp, value []byte) Term {
	return Term{
		f(1),
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: uint32(len(mask)), Mask: mask, Xor: make([]byte, len(mask))},
		&expr.Cmp{Op: op, Register: 1, Data: value},
	}
}

// Within matches an address in a range.
func (f Field) Within(p netip.Prefix) Term {
	if p.Bits() == 0 {
		return nil
	}
	return f.masked(net.CIDRMask(p.Bits(), p.Addr().BitLen()), expr.CmpOpEq, p.Masked().Addr().AsSlice())
}

// Port matches one port.
func (f Field) Port(port uint16) Term { return f.Is(binary.BigEndian.AppendUint16(nil, port)...) }

// Between matches a range of ports.
func (f Field) Between(from, to uint16) Term {
	return Term{f(1), &expr.Range{
		Op: expr.CmpOpEq, Register: 1,
		FromData: binary.BigEndian.AppendUint16(nil, from), ToData: binary.BigEndian.AppendUint16(nil, to),
	}}
}

// ICMPTypes matches a range of types.
func ICMPTypes(from, to byte) Term {
	return Term{ICMPType(1), &expr.Range{Op: expr.CmpOpEq, Register: 1, FromData: []byte{from}, ToData: []byte{to}}}
}

// Discovery matches one type of neighbour discovery, if no router has passed it on and
// no extension header has moved its fields from where we look.
func Discovery(icmpType byte) Term {
	return slices.Concat(nextHeader.Is(unix.IPPROTO_ICMPV6), hopLimit.Is(255), ICMPType.Is(icmpType))
}

// The options of neighbour discovery that hold a MAC.
const (
	SenderMACOption = 1
	TargetMACOption = 2
)

// OnlyOption matches a neighbour's solicitation or advertisement whose one option holds the MAC.
func OnlyOption(option byte, mac [6]byte) Term {
	return slices.Concat(length6.Is(0, 32), payload(expr.PayloadBaseNetworkHeader, 64, 8).Is(append([]byte{option, 1}, mac[:]...)...))
}

// Under matches a field that a set holds behind the label, which is padded by Name.
func (f Field) Under(label, set string) Term {
	return Term{&expr.Immediate{Register: 1, Data: Name(label)}, f(2), &expr.Lookup{SourceRegister: 1, SetName: set}}
}

// NotIn matches a field that is no member of a set.
func (f Field) NotIn(set string) Term {
	return Term{f(1), &expr.Lookup{SourceRegister: 1, SetName: set, Invert: true}}
}

// Marked matches a packet's mark.
func Marked(mark uint32) Term { return meta(expr.MetaKeyMARK).Is(native(mark)...) }

// Mark sets a packet's mark.
func Mark(mark uint32) Term {
	return Term{&expr.Immediate{Register: 1, Data: native(mark)}, &expr.Meta{Key: expr.MetaKeyMARK, SourceRegister: true, Register: 1}}
}

// Dispatch jumps to the chain that a map holds for the key. Every field but the
// last must fill a register, as a link's name does.
func Dispatch(set string, key ...Field) Term {
	var term Term
	for i, field := range key {
		term = append(term, field(uint32(1+i)))
	}
	return append(term, &expr.Lookup{SourceRegister: 1, SetName: set, IsDestRegSet: true, DestRegister: unix.NFT_REG_VERDICT})
}

// Translate rewrites an address to the one that a map holds for the key.
func Translate(kind expr.NATType, set string, key Field) Term {
	return Term{
		key(1),
		&expr.Lookup{SourceRegister: 1, SetName: set, IsDestRegSet: true, DestRegister: 1},
		&expr.NAT{Type: kind, Family: unix.NFPROTO_IPV4, RegAddrMin: 1},
	}
}

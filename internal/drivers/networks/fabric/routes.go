package fabric

import (
	"net"
	"net/netip"
)

// LinkLocal gives the IPv6 address that goes with a MAC (RFC 4291, appendix A).
func LinkLocal(mac net.HardwareAddr) netip.Addr {
	return netip.AddrFrom16([16]byte{0xfe, 0x80, 8: mac[0] ^ 2, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]})
}

// Route is what one of the wiring's attachments reaches through its subnet's gateway.
// The primary reaches everything. Another reaches the rest of its own network, unless
// that would draw traffic away from the primary or from an earlier attachment.
func (w Wiring) Route(own *Attachment) netip.Prefix {
	return w.route(own, func(s Subnet) (_, _ netip.Prefix) { return s.Network.CIDR, s.CIDR })
}

// Route6 is Route for IPv6.
func (w Wiring) Route6(own *Attachment) netip.Prefix {
	return w.route(own, func(s Subnet) (_, _ netip.Prefix) { return s.Network.CIDR6, s.CIDR6 })
}

func (w Wiring) route(own *Attachment, of func(Subnet) (network, subnet netip.Prefix)) netip.Prefix {
	network, subnet := of(own.Subnet)
	if own.Primary {
		return netip.PrefixFrom(network.Addr(), 0).Masked()
	}
	earlier := true
	for _, other := range w.Attachments() {
		earlier = earlier && other != own
		if theirs, used := of(other.Subnet); (other.Primary || earlier) && used.IsValid() && theirs.Overlaps(network) {
			return netip.Prefix{}
		}
	}
	if network == subnet || network.Bits() == 0 {
		return netip.Prefix{}
	}
	return network
}

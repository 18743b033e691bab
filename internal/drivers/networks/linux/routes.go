package linux

import (
	"net/netip"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

// ranges gives those of one family: the network's and the subnet's.
type ranges func(fabric.Subnet) (network, subnet netip.Prefix)

func ranges4(s fabric.Subnet) (network, subnet netip.Prefix) { return s.Network.CIDR, s.CIDR }
func ranges6(s fabric.Subnet) (network, subnet netip.Prefix) { return s.Network.CIDR6, s.CIDR6 }

// routeFor is what one of a wiring's attachments reaches through its subnet's gateway.
// The primary reaches everything. Another reaches the rest of its own network, unless
// that would draw traffic away from the primary or from an earlier attachment.
func routeFor(w fabric.Wiring, own *fabric.Attachment, of ranges) netip.Prefix {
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

package resource

import (
	"net/netip"

	"go4.org/netipx"
)

// UsableAddresses leaves out a range's network and broadcast address, if it has them.
func UsableAddresses(p netip.Prefix) netipx.IPRange {
	all := netipx.RangeOfPrefix(p)
	if p.Bits() >= 31 {
		return all
	}
	return netipx.IPRangeFrom(all.From().Next(), all.To().Prev())
}

// HostAddresses is what a subnet has left for hosts beside its gateway.
func HostAddresses(subnet netip.Prefix) netipx.IPRange {
	return netipx.IPRangeFrom(Gateway(subnet).Next(), UsableAddresses(subnet).To())
}

package resource

import "net/netip"

// Inside reports whether outer has every address of inner.
func Inside(inner, outer netip.Prefix) bool {
	return outer.Contains(inner.Addr()) && inner.Bits() >= outer.Bits()
}

// Gateway is the address of a subnet's router: the first after the network's own.
func Gateway(subnet netip.Prefix) netip.Addr { return subnet.Addr().Next() }

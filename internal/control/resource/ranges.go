package resource

import (
	"net/netip"
	"strings"
)

// Inside reports whether outer has every address of inner.
func Inside(inner, outer netip.Prefix) bool {
	return outer.Contains(inner.Addr()) && inner.Bits() >= outer.Bits()
}

// Gateway is the address of a subnet's router: the first after the network's own.
func Gateway(subnet netip.Prefix) netip.Addr { return subnet.Addr().Next() }

// The sizes of the IPv6 range that a pool gives a network, and that a subnet has.
const (
	RoutedBits6 = 56
	SubnetBits6 = 64
)

// IsRange6 tells the text of an IPv6 range from that of an IPv4 range.
func IsRange6(text string) bool { return strings.Contains(text, ":") }

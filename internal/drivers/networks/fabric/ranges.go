package fabric

import (
	"fmt"
	"net/netip"
)

// PrivateRanges are where sites keep their own networks (RFC 1918, 6598 and 2544).
var PrivateRanges = MustParseRanges("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "198.18.0.0/15")

// MetadataRanges are the link-local range and the clouds' other metadata services,
// which no tenant may reach: a gateway may itself be a rented machine.
var MetadataRanges = MustParseRanges("169.254.0.0/16", "100.100.100.200/32", "168.63.129.16/32", "192.0.0.192/32")

// PrivateRanges6 are where sites keep their own IPv6 networks (RFC 4193 and 3879).
var PrivateRanges6 = MustParseRanges("fc00::/7", "fec0::/10")

// ClosedRanges6 are what no tenant may reach over IPv6.
var ClosedRanges6 = MustParseRanges(
	"fe80::/10", "ff00::/8",
	// Loopback, and the ranges that stand for IPv4 addresses (NAT64, 6to4), which would lead past the rules for those.
	"::/3", "2002::/16",
	// The clouds' metadata services.
	"fd00:ec2::/32", "fd20:ce::254/128", "fd00:c1::a9fe:a9fe/128", "fd00:a9fe:a9fe::1/128", "fd00:42::42/128",
)

// MustParseRanges is for constants.
func MustParseRanges(texts ...string) (ranges []netip.Prefix) {
	for _, text := range texts {
		ranges = append(ranges, netip.MustParsePrefix(text))
	}
	return ranges
}

// ParseRanges reads the IPv4 ranges of a setting.
func ParseRanges(field string, texts []string) ([]netip.Prefix, error) {
	return parseRanges(field, texts, netip.Addr.Is4, "an IPv4 range such as 192.168.0.0/24")
}

// ParseDualRanges reads the IPv4 and IPv6 ranges of a setting.
func ParseDualRanges(field string, texts []string) ([]netip.Prefix, error) {
	return parseRanges(field, texts, func(a netip.Addr) bool { return !a.Is4In6() }, "a range such as 192.168.0.0/24 or 2001:db8::/48")
}

func parseRanges(field string, texts []string, fits func(netip.Addr) bool, what string) (ranges []netip.Prefix, err error) {
	for i, text := range texts {
		p, err := netip.ParsePrefix(text)
		if err != nil || !fits(p.Addr()) {
			return nil, fmt.Errorf("%s[%d]: %q is not %s", field, i, text, what)
		}
		ranges = append(ranges, p.Masked())
	}
	return ranges, nil
}

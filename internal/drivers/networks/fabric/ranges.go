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

// MustParseRanges is for constants.
func MustParseRanges(texts ...string) (ranges []netip.Prefix) {
	for _, text := range texts {
		ranges = append(ranges, netip.MustParsePrefix(text))
	}
	return ranges
}

// ParseRanges reads the IPv4 ranges of a setting.
func ParseRanges(field string, texts []string) (ranges []netip.Prefix, err error) {
	for i, text := range texts {
		p, err := netip.ParsePrefix(text)
		if err != nil || !p.Addr().Is4() {
			return nil, fmt.Errorf("%s[%d]: %q is not an IPv4 range such as 192.168.0.0/24", field, i, text)
		}
		ranges = append(ranges, p.Masked())
	}
	return ranges, nil
}

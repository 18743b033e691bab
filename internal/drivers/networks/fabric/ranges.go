package fabric

import (
	"fmt"
	"net/netip"
)

// PrivateRanges are where sites keep their own networks (RFC 1918, 6598 and 2544).
var PrivateRanges = MustParseRanges("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "198.18.0.0/15")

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

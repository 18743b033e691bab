package kinds

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	fieldIPv6 = "spec.ipv6CIDR"
	// largestRange6 is what a provider is allotted.
	largestRange6 = 32
)

// unicast6 are the global and the unique local addresses. Hosts can have no others.
var unicast6 = []netip.Prefix{netip.MustParsePrefix("2000::/3"), netip.MustParsePrefix("fc00::/7")}

func isUnicast6(address netip.Addr) bool {
	return slices.ContainsFunc(unicast6, func(p netip.Prefix) bool { return p.Contains(address) })
}

// cidr6 is cidr for IPv6.
func (r *Review) cidr6(field, text string) netip.Prefix {
	switch prefix, err := netip.ParsePrefix(text); {
	case err != nil || !prefix.Addr().Is6() || prefix.Addr().Is4In6():
		r.Add(field, events.CodeInvalid, "must be an IPv6 range such as fd00:10::/48")
	case prefix != prefix.Masked():
		r.Add(field, events.CodeInvalid, "has host bits set; did you mean %s?", prefix.Masked())
	default:
		return prefix
	}
	return netip.Prefix{}
}

// hostRange6 checks a range that smaller ranges, or addresses, are given out from.
func (r *Review) hostRange6(field, text string, largest, smallest int) netip.Prefix {
	switch prefix := r.cidr6(field, text); {
	case !prefix.IsValid():
	case !isUnicast6(prefix.Addr()):
		r.Add(field, events.CodeInvalid, "must lie in %s or %s, where hosts can have addresses", unicast6[0], unicast6[1])
	case largest == smallest && prefix.Bits() != smallest:
		r.Add(field, events.CodeInvalid, "must be a /%d", smallest)
	case prefix.Bits() < largest || prefix.Bits() > smallest:
		r.Add(field, events.CodeInvalid, "must be from a /%d to a /%d", largest, smallest)
	default:
		return prefix
	}
	return netip.Prefix{}
}

// ipv6CIDR checks the field and spells it in the usual way. It gives the zero range for auto.
// Until the status has a range (given), the field can still be changed or withdrawn.
func (r *Review) ipv6CIDR(next *string, largest int, stored, given string) (prefix netip.Prefix) {
	if *next != "" && *next != api.IPv6Auto {
		if prefix = r.hostRange6(fieldIPv6, *next, largest, resource.SubnetBits6); prefix.IsValid() {
			*next = prefix.String()
		}
	}
	if given != "" && *next != stored && !r.Has(fieldIPv6) {
		r.Add(fieldIPv6, events.CodeImmutable, "is %s, and cannot change or be left out now that %s has its range", stored, r.Target)
	}
	return prefix
}

func (r *Review) subnet6(spec *api.SubnetSpec, stored *api.Subnet) {
	was := cmp.Or(stored, &api.Subnet{})
	prefix := r.ipv6CIDR(&spec.IPv6CIDR, resource.SubnetBits6, was.Spec.IPv6CIDR, was.Status.IPv6CIDR)
	if !prefix.IsValid() || spec.IPv6CIDR == was.Spec.IPv6CIDR || r.Has(fieldIPv6) {
		return
	}
	network, known := referenced[*api.VirtualNetwork](r, spec.VirtualNetwork)
	if !known {
		return
	}
	if whole := storedRange(cmp.Or(network.Status.IPv6CIDR, network.Spec.IPv6CIDR)); whole.IsValid() && !resource.Inside(prefix, whole) {
		r.Add(fieldIPv6, events.CodeInvalid, "%s is outside network %s (%s)", prefix, spec.VirtualNetwork, whole)
	} else if sibling, found := find(r, func(other *api.Subnet) bool {
		return other.Spec.VirtualNetwork == spec.VirtualNetwork && cmp.Or(other.Status.IPv6CIDR, other.Spec.IPv6CIDR) == spec.IPv6CIDR
	}); found {
		r.Add(fieldIPv6, events.CodeConflict, "%s belongs to subnet %s", prefix, sibling.Metadata.Name)
	}
}

// resolver checks one of a subnet's dnsServers.
func (r *Review) resolver(field, text string, hasIPv6 bool) {
	switch address, err := netip.ParseAddr(text); {
	case err != nil || address.Is4():
		r.address(field, text)
	case !isUnicast6(address):
		r.Add(field, events.CodeInvalid, "must be an IPv4 address, or an IPv6 address in %s or %s", unicast6[0], unicast6[1])
	case !hasIPv6:
		r.Add(field, events.CodeInvalid, "is an IPv6 address, and the subnet has no ipv6CIDR")
	}
}

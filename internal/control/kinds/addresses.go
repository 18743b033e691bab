package kinds

import (
	"net/netip"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// smallestSubnet has room for the gateway and one host.
const smallestSubnet = 30

// unusable are the ranges in which no host can have an address.
var unusable = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"),
	netip.MustParsePrefix("127.0.0.0/8"),
	netip.MustParsePrefix("169.254.0.0/16"),
	netip.MustParsePrefix("224.0.0.0/3"),
}

// After a problem the checks in this file return the zero range or address, which
// contains and overlaps nothing, so later checks add no second problem.

func (r *Review) cidr(field, text string) netip.Prefix {
	prefix, err := netip.ParsePrefix(text)
	switch {
	case !r.required(field, text):
	case err != nil:
		r.Add(field, events.CodeInvalid, "must be an IPv4 range such as 10.1.0.0/24")
	case !prefix.Addr().Is4():
		r.Add(field, events.CodeInvalid, "must be an IPv4 range; an IPv6 range goes in ipv6CIDR, beside it")
	case prefix != prefix.Masked():
		r.Add(field, events.CodeInvalid, "has host bits set; did you mean %s?", prefix.Masked())
	default:
		return prefix
	}
	return netip.Prefix{}
}

// anyCIDR takes a range of either family.
func (r *Review) anyCIDR(field, text string) netip.Prefix {
	if resource.IsRange6(text) {
		return r.cidr6(field, text)
	}
	return r.cidr(field, text)
}

// hostRange checks a range that addresses are given out from.
func (r *Review) hostRange(field, text string, smallest int) netip.Prefix {
	prefix := r.cidr(field, text)
	if prefix.Bits() > smallest {
		r.Add(field, events.CodeInvalid, "is too small for a gateway and a host: use a /%d or larger", smallest)
		return netip.Prefix{}
	}
	for _, special := range unusable {
		if prefix.Overlaps(special) {
			r.Add(field, events.CodeInvalid, "overlaps %s, in which no host can have an address", special)
			return netip.Prefix{}
		}
	}
	return prefix
}

func (r *Review) address(field, text string) netip.Addr {
	address, err := netip.ParseAddr(text)
	if r.required(field, text) && (err != nil || !address.Is4()) {
		r.Add(field, events.CodeInvalid, "must be an IPv4 address such as 10.1.0.10")
		return netip.Addr{}
	}
	return address
}

// hostAddress checks an address against its subnet, if that is there yet.
func (r *Review) hostAddress(field, text, subnetName string) {
	address := r.address(field, text)
	subnet, known := referenced[*api.Subnet](r, subnetName)
	if !known || !address.IsValid() || r.Stored != nil {
		return
	}
	switch prefix := storedRange(subnet.Spec.IPv4CIDR); {
	case !prefix.Contains(address):
		r.Add(field, events.CodeInvalid, "%s is outside subnet %s (%s)", address, subnetName, prefix)
	case address == resource.Gateway(prefix):
		r.Add(field, events.CodeInvalid, "%s is the gateway of subnet %s", address, subnetName)
	case address == prefix.Addr() || !prefix.Contains(address.Next()):
		r.Add(field, events.CodeInvalid, "%s is the network or broadcast address of subnet %s (%s)", address, subnetName, prefix)
	}
}

func storedRange(text string) netip.Prefix {
	prefix, _ := netip.ParsePrefix(text) // checked when it was stored
	return prefix
}

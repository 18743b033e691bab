//go:build linux

package linux

import (
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/vishvananda/netlink"

	"github.com/metalbus/metalbus/internal/drivers/networks/linux/internal/nft"
)

// family is what differs between IPv4 and IPv6.
type family struct {
	number   int
	anywhere netip.Prefix
	// table is the router's in a network's namespace, and the guard's in the gateway's.
	table   nft.Table
	address nftables.SetDatatype
	// members is the set of the security groups' members.
	members string

	frames, icmp, laterFragment nft.Term
	source, destination         nft.Field
	// undeliverable are the ICMP types that say why a packet cannot arrive, such as its size.
	undeliverable []byte
	timeExceeded  byte
}

var (
	inet = &family{
		number: netlink.FAMILY_V4, anywhere: netip.PrefixFrom(netip.IPv4Unspecified(), 0),
		table: nft.Table{Family: nftables.TableFamilyIPv4, Name: "metalbus"}, address: nftables.TypeIPAddr, members: "members",
		frames: nft.IPv4, icmp: nft.ICMP, laterFragment: nft.LaterFragment, source: nft.Source, destination: nft.Destination,
		undeliverable: []byte{3}, timeExceeded: 11,
	}
	inet6 = &family{
		number: netlink.FAMILY_V6, anywhere: netip.PrefixFrom(netip.IPv6Unspecified(), 0),
		table: nft.Table{Family: nftables.TableFamilyIPv6, Name: "metalbus"}, address: nftables.TypeIP6Addr, members: "members6",
		frames: nft.IPv6, icmp: nft.ICMPv6, laterFragment: nft.LaterFragment6, source: nft.Source6, destination: nft.Destination6,
		undeliverable: []byte{1, 2}, timeExceeded: 3,
	}
)

// The types of ICMPv6 that stay on a link.
const (
	listenerReport         = 131
	routerSolicitation     = 133
	routerAdvertisement    = 134
	neighbourSolicitation  = 135
	neighbourAdvertisement = 136
	redirect               = 137
	listenerReport2        = 143
)

func familyOf(address netip.Addr) *family {
	if address.Is4() {
		return inet
	}
	return inet6
}

// among gives the ranges that are of this family.
func (f *family) among(ranges []netip.Prefix) []netip.Prefix {
	return slices.DeleteFunc(slices.Clone(ranges), func(p netip.Prefix) bool { return familyOf(p.Addr()) != f })
}

// only fits rules for the bridge table, which sees every family.
func (f *family) only(rules ...[]nft.Rule) []nft.Rule {
	all := slices.Concat(rules...)
	for i, rule := range all {
		all[i] = slices.Concat(nft.Rule{f.frames}, rule)
	}
	return all
}

// memberSet holds a security group's digest with each of its members' addresses.
// One set for all groups needs no making and removing as they come and go.
func (f *family) memberSet() nft.Set {
	return nft.Set{Name: f.members, Key: []nftables.SetDatatype{nftables.TypeIFName, f.address}}
}

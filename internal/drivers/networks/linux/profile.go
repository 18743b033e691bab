//go:build linux

package linux

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/linux/internal/nft"
)

// profile is what may change while an attachment lasts, and is needed again to
// remove it or to answer a query.
type profile struct {
	// address6 is not valid on a subnet without IPv6.
	address, address6 netip.Addr
	hostname          string
	named             bool
	// confined is true if its egress rules keep it from names outside the network.
	confined bool
	// groups are digests of the security groups' IDs.
	groups []string
}

func profileOf(a fabric.Attachment) profile {
	p := profile{address: a.Address, address6: a.Address6(), hostname: a.Hostname, named: a.Named}
	p.confined = len(a.Egress) > 0 && !slices.ContainsFunc(a.Egress, func(r fabric.Rule) bool { return letsQueriesOut(r, a.Subnet.Network) })
	for _, id := range slices.Compact(slices.Sorted(slices.Values(a.Groups))) {
		p.groups = append(p.groups, digest(id))
	}
	return p
}

// letsQueriesOut reports whether an egress rule allows DNS beyond the network. Without
// one, a query that is passed on would be a way round the rules.
func letsQueriesOut(r fabric.Rule, n fabric.Network) bool {
	return (r.Protocol == "all" || r.Protocol == "udp") && (r.PortTo == 0 || r.PortFrom <= dnsPort && dnsPort <= r.PortTo) &&
		r.Group == "" && !fabric.Within(r.Peer, n.CIDR) && !fabric.Within(r.Peer, n.CIDR6)
}

func (p profile) addresses() []netip.Addr {
	if p.address6.IsValid() {
		return []netip.Addr{p.address, p.address6}
	}
	return []netip.Addr{p.address}
}

// memberships puts one of the profile's addresses in each of its groups.
func (p profile) memberships(address netip.Addr) (elements []nft.Element) {
	for _, group := range p.groups {
		elements = append(elements, nft.Element{Set: familyOf(address).members, Key: append(nft.Name(group), address.AsSlice()...)})
	}
	return elements
}

// stamp holds all but the groups, which the set of members has.
func (p profile) stamp() nft.Element {
	address6, _ := p.address6.MarshalText() // It cannot fail.
	return nft.Element{Set: setProfiles, Key: p.address.AsSlice(), Comment: fmt.Sprintf("%t,%t,%s,%s", p.named, p.confined, address6, p.hostname)}
}

// parseProfiles gives the profiles by their IPv4 address.
func parseProfiles(stamps, members []nft.Element) map[netip.Addr]profile {
	profiles := map[netip.Addr]profile{}
	for _, e := range stamps {
		if fields := strings.SplitN(e.Comment, ",", 4); len(fields) == 4 {
			p := profile{named: fields[0] == "true", confined: fields[1] == "true", hostname: fields[3]}
			p.address, _ = netip.AddrFromSlice(e.Key)
			p.address6, _ = netip.ParseAddr(fields[2])
			profiles[p.address] = p
		}
	}
	for _, e := range members {
		if len(e.Key) == unix.IFNAMSIZ+4 {
			address := netip.AddrFrom4([4]byte(e.Key[unix.IFNAMSIZ:]))
			p := profiles[address]
			p.address, p.groups = address, append(p.groups, unix.ByteSliceToString(e.Key[:unix.IFNAMSIZ]))
			profiles[address] = p
		}
	}
	return profiles
}

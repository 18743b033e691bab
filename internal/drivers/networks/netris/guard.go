package netris

import (
	"context"
	"errors"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

// The guard keeps tenants from the site's networks, to which their NAT leads. Only
// a network's subnets are left out of it: the rest of its range is routed to the site too.
//
// Netris's manual for 4.13 tries the longest source first, and then the longest
// destination. Earlier ones try denials first. The entries mean the same either way.

// closedRanges are those that tenants are kept from. No setting opens a metadata service.
func (s Settings) closedRanges() (*netipx.IPSet, error) {
	allowed, allowedErr := fabric.ParseRanges("allowed", s.Allowed)
	blocked, err := fabric.ParseRanges("blocked", s.Blocked)
	private := without(setOf(fabric.PrivateRanges...), setOf(allowed...))
	return setOf(slices.Concat(private.Prefixes(), blocked, fabric.MetadataRanges)...), errors.Join(allowedErr, err)
}

// confine keeps the permits of a host on s from the closed ranges and, if paired,
// from the network's other subnets. A permit that lies in a closed range is left
// out, as it could come before the denial. One that is wider gets denials, which
// take far fewer entries than to split it.
func (d *Driver) confine(s fabric.Subnet, paired bool, permits ...acl) (confined []acl) {
	closed, others := without(d.closed, setOf(s.CIDR)), setOf()
	if paired {
		others = without(setOf(s.Network.CIDR), setOf(s.CIDR))
	}
	for _, p := range permits {
		own, peer := p.src, &p.dst
		if !isHostIn(s, own) {
			own, peer = p.dst, &p.src
		}
		for _, part := range without(setOf(*peer), others).Prefixes() {
			if closed.ContainsPrefix(part) {
				continue
			}
			*peer = part
			confined = append(confined, p)
			for _, c := range closed.Prefixes() {
				if c.Overlaps(part) {
					confined = append(confined, denial(own, c))
				}
			}
		}
	}
	return confined
}

// guardSubnets sets the denials of all the subnets of a VPC, less the one named
// leaving. They have some only on a site that permits all, where hosts have no
// entries. The caller holds filtering.
func (p pass) guardSubnets(ctx context.Context, vpc number, leaving string) error {
	vnets, err := read[table[vnetRow]](ctx, p, vnetPath)
	if err != nil {
		return err
	}
	acls, err := read[table[aclRow]](ctx, p, aclPath)
	if err != nil {
		return err
	}
	ours := slices.DeleteFunc(slices.Collect(vnets.all), func(v vnetRow) bool { return v.VPC.ID != vpc || stampIn(v.key()) == "" })
	guarded, closed := map[string]netip.Prefix{}, p.closed
	for _, v := range ours {
		if p.settings.ACLDefaultPolicy == policyPermit && v.key() != leaving && len(v.Gateways) > 0 {
			guarded[v.key()] = v.Gateways[0].Prefix.prefix().Masked()
			closed = without(closed, setOf(guarded[v.key()]))
		}
	}
	for _, v := range ours {
		var want []acl
		if subnet, ok := guarded[v.key()]; ok {
			for _, c := range closed.Prefixes() {
				want = append(want, denial(subnet, c))
			}
		}
		if err := p.setACLs(ctx, acls[v.key()], byName(v.key(), vpc, want...), vpc); err != nil {
			return err
		}
	}
	return nil
}

func isHostIn(s fabric.Subnet, p netip.Prefix) bool {
	return p.IsSingleIP() && s.CIDR.Contains(p.Addr())
}

func setOf(ranges ...netip.Prefix) *netipx.IPSet {
	var b netipx.IPSetBuilder
	for _, r := range ranges {
		b.AddPrefix(r)
	}
	set, _ := b.IPSet() // it only reports ranges that are not valid, and leaves them out
	return set
}

func without(all, some *netipx.IPSet) *netipx.IPSet {
	var b netipx.IPSetBuilder
	b.AddSet(all)
	b.RemoveSet(some)
	set, _ := b.IPSet() // sets are always valid
	return set
}

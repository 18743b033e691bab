package networking

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"net/netip"
	"slices"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/networking/internal/claims"
)

// A network or subnet gets its IPv6 range once it is built for IPv4, so a range that
// cannot be had holds up nothing that runs. The range is saved in status.ipv6CIDR
// before any manager hears of it, and from then on the api service keeps the spec as it is.

const (
	fieldIPv6 = "spec.ipv6CIDR"
	// slotIPv6 sets the claim on a range apart from the same holder's claim on its parent.
	slotIPv6 = 1
)

// ipv6Of is what the ranges of a pool or a network are claimed from.
func ipv6Of(o api.Object) claims.Party { return claims.PartyOf(o).Part("ipv6") }

// range6 reads a status.ipv6CIDR. It is not valid if that is empty.
func range6(text string) netip.Prefix {
	p, _ := netip.ParsePrefix(text)
	return p
}

func parsePrefix6(text string) (netip.Prefix, error) {
	p, err := netip.ParsePrefix(text)
	if err != nil || !p.Addr().Is6() || p.Bits() > resource.SubnetBits6 {
		return p, refused("InvalidRange", "%s: %q is no IPv6 range such as fd00:10::/64", fieldIPv6, text)
	}
	return p.Masked(), nil
}

// partsOf numbers, in order, the ranges of that many bits which IPv6 ranges divide into.
func partsOf(bits int, ranges ...netip.Prefix) claims.Range {
	// No more than 2^24 of one range are ever used, and the count must fit an int.
	size := func(r netip.Prefix) int { return 1 << min(bits-r.Bits(), 24) }
	parts := claims.Range{Item: func(i int) string {
		rest := ranges
		for ; i >= size(rest[0]); rest = rest[1:] {
			i -= size(rest[0])
		}
		start := new(big.Int).SetBytes(rest[0].Addr().AsSlice())
		start.Add(start, new(big.Int).Lsh(big.NewInt(int64(i)), uint(128-bits)))
		return netip.PrefixFrom(netip.AddrFrom16([16]byte(start.FillBytes(make([]byte, 16)))), bits).String()
	}}
	for _, r := range ranges {
		parts.Size += size(r)
	}
	return parts
}

// pinned ends a step that has tried to put a range in the status.
func pinned(err error) reconcile.Result {
	if err != nil {
		return resultOf(err)
	}
	return reconcile.Again()
}

// dropUnwanted6 releases a range that was claimed for a spec which changed before the range was saved.
func (s *networking) dropUnwanted6(ctx context.Context, o api.Object, parent, asked, saved string) error {
	if c, ok := s.book.Find(uid(o), parent, slotIPv6); ok && saved == "" && asked != api.IPv6Auto && (parent == kindPool || asked != c.Item) {
		return s.book.Release(ctx, c)
	}
	return nil
}

func (s *networking) pinNetwork6(ctx context.Context, n *api.VirtualNetwork, r route) error {
	if err := r.need(capabilityIPv6, fieldIPv6); err != nil {
		return err
	}
	if n.Spec.IPv6CIDR != api.IPv6Auto {
		own, err := parsePrefix6(n.Spec.IPv6CIDR)
		if err == nil {
			n.Status.IPv6CIDR = own.String()
		}
		return err
	}
	if _, ok := s.book.Find(uid(n), kindPool, slotIPv6); !ok {
		if err := s.claimRouted(ctx, n, r); err != nil {
			return err
		}
	}
	c, _ := s.book.Find(uid(n), kindPool, slotIPv6)
	n.Status.IPv6CIDR, n.Status.IPv6Pool = c.Item, c.Of.Name
	return nil
}

// claimRouted takes a range from the oldest pool that has one and is routed to the network's manager.
func (s *networking) claimRouted(ctx context.Context, n *api.VirtualNetwork, r route) error {
	pools := slices.DeleteFunc(s.openPools(s.reader(n)), func(p *api.ExternalIPPool) bool {
		its, err := s.pinnedRoute(p)
		return err != nil || its.main() != r.main() || routedOf(p).Size == 0
	})
	if len(pools) == 0 {
		return waiting("NoPool", "%s: the operator has no ExternalIPPool with an IPv6 range for the manager %q; a private range needs none", fieldIPv6, r.main().Name)
	}
	s.reader(n).Await(straysTopic{})
	held, err := s.heldByStrays(ctx, r.main())
	if err != nil {
		return managerFailed(err, "list the IPv6 ranges in use")
	}
	for _, p := range pools {
		c := claims.Claim{Of: ipv6Of(p), Holder: claims.PartyOf(n), Slot: slotIPv6}
		err := s.takeFromPool(ctx, n, c, routedOf(p), fmt.Sprint("/", resource.RoutedBits6), held)
		if !errors.Is(err, claims.ErrFull) {
			return err
		}
	}
	return waiting("PoolFull", "%s: every IPv6 range of the operator's pools is taken, or was another tenant's within the last hour", fieldIPv6)
}

func (s *networking) pinSubnet6(ctx context.Context, n *api.Subnet, r route) error {
	if err := r.need(capabilityIPv6, fieldIPv6); err != nil {
		return err
	}
	const field = "spec.virtualNetwork"
	parent, err := findReady[*api.VirtualNetwork](s, n, field, n.Spec.VirtualNetwork)
	if err != nil {
		return err
	}
	if parent.Status.IPv6CIDR == "" {
		return waiting("VirtualNetworkNotReady", "%s: %q has no IPv6 range: give it an ipv6CIDR too", field, nameOf(parent))
	}
	if _, ok := s.book.Find(uid(n), kindNetwork, slotIPv6); !ok {
		if err := s.claimRange6(ctx, n, parent); err != nil {
			return err
		}
	}
	c, _ := s.book.Find(uid(n), kindNetwork, slotIPv6)
	n.Status.IPv6CIDR = c.Item
	return nil
}

func (s *networking) claimRange6(ctx context.Context, n *api.Subnet, parent *api.VirtualNetwork) error {
	whole := range6(parent.Status.IPv6CIDR)
	c := claims.Claim{Of: ipv6Of(parent), Holder: claims.PartyOf(n), Slot: slotIPv6}
	if n.Spec.IPv6CIDR != api.IPv6Auto {
		own, err := parsePrefix6(n.Spec.IPv6CIDR)
		if err != nil {
			return err
		}
		if own.Bits() != resource.SubnetBits6 || !resource.Inside(own, whole) {
			return refused("OutsideNetwork", "%s: %s is no /64 inside VirtualNetwork %q (%s)", fieldIPv6, own, nameOf(parent), whole)
		}
		c.Item = own.String()
		return s.takeAlone(ctx, n, c, "Overlap", fieldIPv6+": "+c.Item+" belongs to")
	}
	asked := map[string]bool{}
	for _, sibling := range s.subnets.Follow(s.reader(n), path(tenant(n), nameOf(parent))) {
		asked[sibling.Spec.IPv6CIDR] = true
	}
	parts := partsOf(resource.SubnetBits6, whole)
	for i := range parts.Size {
		if c.Item = parts.Item(i); asked[c.Item] {
			continue
		}
		err := s.book.Take(ctx, s.reader(n), c)
		if _, taken := errors.AsType[*claims.TakenError](err); !taken {
			return err
		}
	}
	return refused("OutsideNetwork", "%s: VirtualNetwork %q (%s) has no /64 left: delete a subnet", fieldIPv6, nameOf(parent), whole)
}

// watchIPv6 wakes all that stands on a network which has gained IPv6. Each of their calls
// describes the network, and a sweep must not repeat one that has it without.
func (s *networking) watchIPv6(ctx context.Context) {
	eventlog.Watch(ctx, s.Log, func(old, now *api.VirtualNetwork) {
		if old != nil && now != nil && old.Status.IPv6CIDR != now.Status.IPv6CIDR {
			s.wakeUsers(uid(now), map[string]bool{})
		}
	})
}

func (s *networking) wakeUsers(of string, seen map[string]bool) {
	for _, c := range s.book.On(of) {
		if !seen[c.Holder.UID] {
			seen[c.Holder.UID] = true
			s.wake(c.Holder.Key())
			s.wakeUsers(c.Holder.UID, seen)
		}
	}
}

package networking

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"go4.org/netipx"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/networking/internal/claims"
)

// countsEvery makes a burst of allocations a few events on the pool.
const countsEvery = 250 * time.Millisecond

func (s *networking) planPool(p *api.ExternalIPPool) []reconcile.Step[*api.ExternalIPPool] {
	steps := lifeCycle[*api.ExternalIPPool]{parent: kindClass, claim: s.claimForPool, ready: s.reportPool}.plan(s, p)
	if !held(p) || p.Status.Total+p.Status.IPv6Total == 0 {
		return steps
	}
	return slices.Insert(steps, 0, reconcile.Step[*api.ExternalIPPool]{Name: "count", Run: s.countPool})
}

func poolRanges(p *api.ExternalIPPool) ([]netip.Prefix, error) {
	var ranges []netip.Prefix
	for _, text := range p.Spec.CIDRs {
		cidr, err := netip.ParsePrefix(text)
		if cidr = cidr.Masked(); err != nil || cidr.Bits() > resource.RoutedBits6 {
			return nil, refused("InvalidRange", "spec.cidrs: %q is no IPv4 range, nor an IPv6 range of a /%d or more", text, resource.RoutedBits6)
		}
		if i := slices.IndexFunc(ranges, cidr.Overlaps); i >= 0 {
			return nil, refused("Overlap", "spec.cidrs: %s overlaps %s", cidr, ranges[i])
		}
		ranges = append(ranges, cidr)
	}
	return ranges, nil
}

// validRanges is empty for a pool whose ranges are refused.
func validRanges(p *api.ExternalIPPool) []netip.Prefix {
	ranges, _ := poolRanges(p)
	return ranges
}

func ranges4(p *api.ExternalIPPool) []netip.Prefix {
	return slices.DeleteFunc(validRanges(p), func(r netip.Prefix) bool { return r.Addr().Is6() })
}

// routedOf gives the IPv6 ranges that a pool has for networks.
func routedOf(p *api.ExternalIPPool) claims.Range {
	return partsOf(resource.RoutedBits6, slices.DeleteFunc(validRanges(p), func(r netip.Prefix) bool { return r.Addr().Is4() })...)
}

func addressesOf(p *api.ExternalIPPool) claims.Range {
	var ranges []netipx.IPRange
	for _, cidr := range ranges4(p) {
		ranges = append(ranges, resource.UsableAddresses(cidr))
	}
	return itemsOf(ranges...)
}

func (s *networking) claimForPool(ctx context.Context, p *api.ExternalIPPool) error {
	if _, err := poolRanges(p); err != nil {
		return err
	}
	class, r, err := s.chooseClass(p, p.Spec.NetworkClass)
	if err != nil {
		return err
	}
	if _, err := translationsOf(r.main()); err != nil {
		return err
	}
	if routedOf(p).Size > 0 {
		if err := r.need(capabilityIPv6, "spec.cidrs"); err != nil {
			return err
		}
	}
	s.claimingRange.Lock()
	defer s.claimingRange.Unlock()
	if err := s.Log.Sync(ctx); err != nil {
		return err
	}
	if err := checkOverlap(s, "spec.cidrs", p, eventlog.List[*api.ExternalIPPool](s.Log), kindClass, validRanges); err != nil {
		return err
	}
	return s.use(ctx, p, class)
}

func (s *networking) reportPool(_ context.Context, p *api.ExternalIPPool) reconcile.Result {
	r, err := s.pinnedRoute(p)
	if err != nil {
		return resultOf(err)
	}
	p.Status.NetworkClass, p.Status.Total, p.Status.IPv6Total = r.class, addressesOf(p).Size, routedOf(p).Size
	p.Status.Available = p.Status.Total - p.Status.Allocated - s.straysIn(p)
	return reconcile.Done("Open", "the pool gives out addresses")
}

func (s *networking) countPool(_ context.Context, p *api.ExternalIPPool) reconcile.Result {
	allocated, routed := s.book.Count(uid(p)), s.book.Count(ipv6Of(p).UID)
	if allocated == p.Status.Allocated && routed == p.Status.IPv6Allocated {
		return reconcile.Next()
	}
	if last, ok := s.counted.Load(nameOf(p)); ok && !resource.Deleting(p) {
		if left := countsEvery - time.Since(last.(time.Time)); left > 0 {
			return reconcile.Next().After(left)
		}
	}
	s.counted.Store(nameOf(p), time.Now())
	p.Status.Allocated, p.Status.Available = allocated, p.Status.Total-allocated-s.straysIn(p)
	p.Status.IPv6Allocated = routed
	// The count may include a claim whose write is about to fail, which wakes nobody.
	return reconcile.Next().After(countsEvery)
}

package networking

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/networking/internal/claims"
)

func parsePrefix(field, text string) (netip.Prefix, error) {
	p, err := netip.ParsePrefix(text)
	if err != nil || !p.Addr().Is4() {
		return p, refused("InvalidRange", "%s: %q is no IPv4 range such as 10.0.0.0/24", field, text)
	}
	return p.Masked(), nil
}

// itemsOf numbers the addresses of IPv4 ranges, in order.
func itemsOf(ranges ...netipx.IPRange) claims.Range {
	number := func(a netip.Addr) int { return int(binary.BigEndian.Uint32(a.AsSlice())) }
	size := func(r netipx.IPRange) int { return max(0, number(r.To())-number(r.From())+1) }
	items := claims.Range{Item: func(i int) string {
		rest := ranges
		for ; i >= size(rest[0]); rest = rest[1:] {
			i -= size(rest[0])
		}
		return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, uint32(number(rest[0].From())+i)))).String()
	}}
	for _, r := range ranges {
		items.Size += size(r)
	}
	return items
}

// checkOverlap gives nil if o may have its ranges. The api service refuses an
// overlap; should one be stored all the same, whichever has claimed a resource of
// the parent kind keeps its ranges, and else the older wins. The caller holds claimingRange.
func checkOverlap[T api.Object](s *networking, field string, o T, others []T, parent string, rangesOf func(T) []netip.Prefix) error {
	own := rangesOf(o)
	overlaps := func(p netip.Prefix) bool { return slices.ContainsFunc(own, p.Overlaps) }
	rivals := slices.DeleteFunc(others, func(other T) bool {
		ahead := s.claimed(other, parent) || !resource.Deleting(other) && resource.ByAge(other, o) < 0
		return !ahead || uid(other) == uid(o) || !slices.ContainsFunc(rangesOf(other), overlaps)
	})
	if len(rivals) == 0 {
		return nil
	}
	rival := slices.MinFunc(rivals, resource.ByAge)
	if s.reader(o).Peek(resource.KeyOf(rival)).Object != api.Object(rival) {
		s.wake(resource.KeyOf(o))
	}
	name := describe(claims.PartyOf(rival))
	if resource.Deleting(rival) {
		return waiting("Overlap", "%s overlaps %s, which is being deleted", field, name)
	}
	return refused("Overlap", "%s overlaps %s %v: delete one of the two", field, name, rangesOf(rival))
}

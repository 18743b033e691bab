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

// contender is a subnet or pool that wants some ranges to itself.
type contender struct {
	api.Object
	ranges  []netip.Prefix
	claimed bool
}

func (c contender) overlaps(other contender) bool {
	return slices.ContainsFunc(c.ranges, func(p netip.Prefix) bool { return slices.ContainsFunc(other.ranges, p.Overlaps) })
}

// rivalOf returns who has, or is going to have, part of c's ranges. One that has
// claimed them keeps them; among the rest the older wins, unless it loses to a third.
func rivalOf(c contender, others []contender) (contender, bool) {
	if !slices.ContainsFunc(others, c.overlaps) {
		return contender{}, false
	}
	var winners, older []contender
	for _, other := range others {
		if other.claimed {
			winners = append(winners, other)
		} else if !resource.Deleting(other.Object) && resource.ByAge(other.Object, c.Object) < 0 {
			older = append(older, other)
		}
	}
	oldestFirst := func(a, b contender) int { return resource.ByAge(a.Object, b.Object) }
	slices.SortFunc(winners, oldestFirst)
	slices.SortFunc(older, oldestFirst)
	for _, other := range older {
		if !slices.ContainsFunc(winners, other.overlaps) {
			winners = append(winners, other)
		}
	}
	if i := slices.IndexFunc(winners, c.overlaps); i >= 0 {
		return winners[i], true
	}
	return contender{}, false
}

// checkOverlap gives nil if c may have its ranges. The caller holds claimingRange.
func (s *networking) checkOverlap(field string, c contender, others []contender) error {
	rival, found := rivalOf(c, others)
	if !found {
		return nil
	}
	key := resource.KeyOf(rival.Object)
	if s.reader(c.Object).Peek(key).Object != rival.Object {
		s.wake(resource.KeyOf(c.Object))
	}
	kind := api.KindOf(rival.Object).Name
	if resource.Deleting(rival.Object) {
		return waiting("Overlap", "%s overlaps %s %q, which is being deleted", field, kind, key.Name)
	}
	return refused("Overlap", "%s overlaps %s %q %v: delete one of the two", field, kind, key.Name, rival.ranges)
}

package networking

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

func parsePrefix(field, text string) (netip.Prefix, error) {
	p, err := netip.ParsePrefix(text)
	if err != nil || !p.Addr().Is4() {
		return p, refused("InvalidRange", "%s: %q is no IPv4 range such as 10.0.0.0/24", field, text)
	}
	return p.Masked(), nil
}

// span is a run of IPv4 addresses.
type span struct {
	first netip.Addr
	size  int
}

// usable leaves out a range's network and broadcast address, if it has them.
func usable(p netip.Prefix) span {
	size := 1 << (32 - p.Bits())
	if size <= 2 {
		return span{first: p.Addr(), size: size}
	}
	return span{first: p.Addr().Next(), size: size - 2}
}

func gatewayOf(subnet netip.Prefix) netip.Addr { return usable(subnet).first }

// hostsOf is what a subnet has left for hosts beside its gateway.
func hostsOf(subnet netip.Prefix) span {
	all := usable(subnet)
	return span{first: all.first.Next(), size: all.size - 1}
}

func (s span) at(i int) netip.Addr {
	b := s.first.As4()
	binary.BigEndian.PutUint32(b[:], binary.BigEndian.Uint32(b[:])+uint32(i))
	return netip.AddrFrom4(b)
}

func (s span) last() netip.Addr { return s.at(s.size - 1) }

func (s span) contains(a netip.Addr) bool {
	return s.size > 0 && a.Compare(s.first) >= 0 && a.Compare(s.last()) <= 0
}

func inside(inner, outer netip.Prefix) bool {
	return inner.Bits() >= outer.Bits() && outer.Contains(inner.Addr())
}

// contender is a subnet or pool that wants some ranges to itself.
type contender struct {
	api.Object
	ranges   []netip.Prefix
	admitted bool
}

func (c contender) overlaps(other contender) bool {
	return slices.ContainsFunc(c.ranges, func(p netip.Prefix) bool { return slices.ContainsFunc(other.ranges, p.Overlaps) })
}

// rivalOf returns who has, or is going to have, part of c's ranges. One that is
// admitted keeps them; among the rest the older wins, unless it loses to a third.
func rivalOf(c contender, others []contender) (contender, bool) {
	if !slices.ContainsFunc(others, c.overlaps) {
		return contender{}, false
	}
	var winners, older []contender
	for _, other := range others {
		if other.admitted {
			winners = append(winners, other)
		} else if !resource.Deleting(other.Object) && byAge(other.Object, c.Object) < 0 {
			older = append(older, other)
		}
	}
	oldestFirst := func(a, b contender) int { return byAge(a.Object, b.Object) }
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

// checkOverlap gives nil if c may have its ranges. The caller holds admitting.
func (s *networking) checkOverlap(field string, c contender, others []contender) error {
	rival, found := rivalOf(c, others)
	if !found {
		return nil
	}
	key := resource.KeyOf(rival.Object)
	s.board.Await(resource.KeyOf(c.Object), key.String())
	if s.Log.Peek(key).Object != rival.Object {
		s.wake(resource.KeyOf(c.Object))
	}
	kind := api.KindOf(rival.Object).Name
	if resource.Deleting(rival.Object) {
		return waiting("Overlap", "%s overlaps %s %q, which is being deleted", field, kind, key.Name)
	}
	return refused("Overlap", "%s overlaps %s %q %v: delete one of the two", field, kind, key.Name, rival.ranges)
}

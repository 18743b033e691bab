package netris

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

// seat is what ACL entries belong to: a port, or one tag on a port. A bond's are on its
// first port. Where the ACLs speak of a port, they mean a seat's id.
type seat struct {
	id number
	// Attachment is nil if the seat is to have no entries.
	*fabric.Attachment
	mac string
}

// A seat's id is its tag times tagStep, plus its port's id.
const tagStep = 1_000_000_000

// seatsOf gives all that some ports have or have had, the empty ones first.
func (p pass) seatsOf(ctx context.Context, ports []port) ([]seat, error) {
	acls, err := read[table[aclRow]](ctx, p, aclPath)
	if err != nil {
		return nil, err
	}
	known := slices.Collect(maps.Keys(p.attached))
	for owner := range acls {
		if ids, ours := strings.CutPrefix(owner, namePrefix+"port-"); ours {
			for text := range strings.SplitSeq(ids, "-") {
				id, _ := strconv.ParseInt(text, 10, 64)
				known = append(known, number(id))
			}
		}
	}
	var empty, taken []seat
	for _, port := range ports {
		unused := map[number]bool{port.id: true}
		for _, id := range known {
			if id%tagStep == port.id {
				unused[id] = true
			}
		}
		for i, a := range port.Attachments {
			if id := number(tagOf(a))*tagStep + port.id; port.name == port.Name {
				taken = append(taken, seat{id: id, Attachment: &port.Attachments[i], mac: port.MAC})
				delete(unused, id)
			}
		}
		for id := range unused {
			empty = append(empty, seat{id: id})
		}
	}
	return append(empty, taken...), nil
}

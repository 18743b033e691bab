package ovs

import (
	"encoding/json"
	"slices"
	"strconv"

	"github.com/metalbus/metalbus/internal/drivers/switches/ovsdb"
)

const (
	// bondPrefix and its first member's name make the name of a bond.
	bondPrefix = "mbus-bond-"
	// savedKey, in a member's external_ids, keeps what the site had set on its port.
	// A member has no Port row of its own.
	savedKey = "metalbus-port"
)

type saved struct{ ExternalIDs, OtherConfig ovsdb.Map }

// alone gives what the site has set for one member of a port.
func alone(p *port, member row) row {
	if len(p.members) == 1 {
		return row{ExternalIDs: withoutStamp(p.ExternalIDs), OtherConfig: p.OtherConfig, QoS: p.QoS}
	}
	var s saved
	_ = json.Unmarshal([]byte(member.ExternalIDs[savedKey]), &s) // A bond of the site's has none.
	return row{ExternalIDs: s.ExternalIDs, OtherConfig: s.OtherConfig, QoS: p.QoS}
}

// regroup replaces the ports in old with one that has the named members, and an isolated
// one for each member that is left over. It is one transaction, so no member is ever in
// two ports, or in none.
func (s *Switch) regroup(old ports, names []string, want access) (ops []ovsdb.Op) {
	var members []ovsdb.UUID
	var first row
	for _, p := range old {
		ops = append(ops, s.remove(p)...)
		for _, member := range p.members {
			own, itself := alone(p, member), ovsdb.Where("_uuid", member.UUID)
			ops = append(ops, ovsdb.Mutate("Interface", itself, "external_ids", "delete", ovsdb.Set[string]{savedKey}))
			if !slices.Contains(names, member.Name) {
				ops = append(ops, s.add("left"+strconv.Itoa(len(ops)), s.isolated().create(member.Name, own, member.UUID))...)
				continue
			}
			if members = append(members, member.UUID); member.Name == names[0] {
				first = own
			}
			if len(names) > 1 {
				text, _ := json.Marshal(saved{own.ExternalIDs, own.OtherConfig}) // Strings always encode.
				ops = append(ops, ovsdb.Mutate("Interface", itself, "external_ids", "insert", ovsdb.Map{savedKey: string(text)}))
			}
		}
	}
	name := names[0]
	if len(names) > 1 {
		name = bondPrefix + name
	}
	return append(ops, s.add("port", want.create(name, first, members...))...)
}

package ovn

import (
	"slices"
	"strings"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/switches/ovsdb"
)

// peerKey notes on an ACL which port group it names.
const peerKey = "metalbus-peer"

func (n network) groupStamp() stamp { return stamp{"groups", string(n)} }

// groupRow has the ports of a security group's members, whose addresses OVN keeps in a
// set. It is there while a port is in it or an ACL names it.
func (n network) groupRow(id string) row {
	// A name in a match has only letters, digits and underscores.
	r := named(ref{portGroups, strings.ReplaceAll("group_"+id+"_"+string(n), "-", "_")}, ref{}, ovsdb.Columns{})
	r.owner = n.groupStamp()
	return r
}

// planLeaving takes a host's ports out of the groups that its wiring does not have them
// in, and removes the groups that nobody uses after that.
func (e *editor) planLeaving(host stamp, w fabric.Wiring, rows []row) (ops []ovsdb.Op, err error) {
	joined := map[string][]string{}
	for _, a := range w.Attachments() {
		port := portAt(a.Subnet, a.Address).name
		for _, id := range a.Groups {
			joined[port] = append(joined[port], network(a.Subnet.Network.ID).groupRow(id).name)
		}
	}
	ports, err := transact(e.Conn, ovsdb.Select(switchPorts.name, host.where(), "_uuid", "name"))
	if err != nil {
		return nil, err
	}
	held, reads := ports[0], []ovsdb.Op{ovsdb.Select(acls.name, host.where(), "external_ids")}
	for _, port := range held {
		reads = append(reads, ovsdb.Select(portGroups.name, append(noted(kindKey, "groups"), ovsdb.Including("ports", port.UUID)...), "name"))
	}
	found, err := transact(e.Conn, reads...)
	if err != nil {
		return nil, err
	}
	used := map[string]bool{}
	for _, acl := range found[0] {
		used[acl.ExternalIDs[peerKey]] = true
	}
	for i, port := range held {
		for _, group := range found[1+i] {
			if used[group.Name] = true; !slices.Contains(joined[port.Name], group.Name) {
				ops = append(ops, ovsdb.Mutate(portGroups.name, ovsdb.Where("name", group.Name), "ports", "delete", port.UUID))
			}
		}
	}
	for name := range used {
		if name == "" || slices.ContainsFunc(rows, func(r row) bool { return r.ref == ref{portGroups, name} }) {
			continue
		}
		ofOthers := append(noted(peerKey, name), [3]any{"external_ids", "excludes", ovsdb.Map{idKey: host.id}})
		naming, err := transact(e.Conn, ovsdb.Select(acls.name, ofOthers, "_uuid"))
		if err != nil {
			return nil, err
		}
		if len(naming[0]) == 0 {
			ops = append(ops, ovsdb.Delete(portGroups.name, append(ovsdb.Where("name", name), ovsdb.Where("ports", none)...)))
		}
	}
	return ops, nil
}

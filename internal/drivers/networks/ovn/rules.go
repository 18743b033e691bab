package ovn

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/switches/ovsdb"
)

// OVN accepts ACLs and port security on a host's own port, and ignores them: the host's
// frames come and go at the subnet's localnet port. So all rules name that port, and
// tell hosts by their MACs and addresses.

func fromHosts(s fabric.Subnet) filter { return entering(switchOf(s), vlanOf(s)) }
func toHosts(s fabric.Subnet) filter   { return leaving(switchOf(s), vlanOf(s)) }

// The priorities of a subnet's ACLs.
const (
	closed = 100 * (iota + 1)
	opened
	noRelay
	leases
	standby
)

// subnetRules let nothing pass but DHCP, and neighbour discovery, which OVN always does.
func subnetRules(s fabric.Subnet) []row {
	from, to := fromHosts(s), toHosts(s)
	return []row{
		from.acl(closed, drop),
		to.acl(closed, drop, "ip"),
		to.acl(noRelay, drop, "udp.dst == {68, 546}"),
		// OVN's own answers turn round in the switch.
		to.acl(leases, allow, from.match, "udp.src == {67, 547}"),
		from.acl(leases, allow, "udp.dst == 67", among("dst", s.Gateway, netip.MustParseAddr("255.255.255.255"))),
		from.acl(leases, allow, "udp.dst == 547", "ip6.dst == ff02::1:2"),
		// A standby would answer a query that the switch has flooded, and so draw the router's MAC to itself.
		from.acl(standby, drop, fmt.Sprintf("!is_chassis_resident(%q)", boundName(gatewayOf(s)))),
	}
}

// attachmentRules open what one attachment may do.
func attachmentRules(mac net.HardwareAddr, a fabric.Attachment) []row {
	own := a.Addresses()
	for _, shared := range a.Shared {
		own = append(own, shared, a.Subnet.Address6(shared))
	}
	from, to, n := fromHosts(a.Subnet), toHosts(a.Subnet), network(a.Subnet.Network.ID)
	sender, receiver := fmt.Sprintf("eth.src == %s && %s", mac, among("src", own...)), fmt.Sprintf("eth.dst == %s && %s", mac, among("dst", own...))
	speaksFor := strings.Join(texts(append([]netip.Addr{a.Address}, a.Shared...)...), ", ")
	rows := []row{from.acl(opened, allow, fmt.Sprintf("eth.src == %s && arp.sha == %[1]s && arp.spa == {%s}", mac, speaksFor))}
	// Any query may come in, for OVN to answer. One that it cannot goes on only if a rule allows.
	onward, query := leaving(switchOf(a.Subnet), peerOf(gatewayOf(a.Subnet))), sender+" && udp.dst == 53"
	if len(a.Egress) == 0 {
		rows = append(rows, from.acl(opened, allowAndKeep, sender))
	} else {
		rows = append(rows, from.acl(opened, allowAndKeep, query), onward.acl(closed, drop, query),
			from.acl(opened, allowAndKeep, sender, "icmp", among("dst", a.Subnet.Gateway, a.Subnet.Gateway6())))
	}
	for _, r := range a.Egress {
		rows = append(rows, n.ruleRows(from, sender, "dst", r)...)
		if r.Protocol == "all" || r.Protocol == "udp" && (r.PortTo == 0 || r.PortFrom <= 53 && 53 <= r.PortTo) {
			rows = append(rows, n.ruleRows(onward, query, "dst", fabric.Rule{Protocol: "all", Peer: r.Peer, Group: r.Group})...)
		}
	}
	for _, r := range a.Ingress {
		rows = append(rows, n.ruleRows(to, receiver, "src", r)...)
	}
	return rows
}

// ruleRows opens one rule for a host. peer is the end of a packet that the rule names.
func (n network) ruleRows(f filter, host, peer string, r fabric.Rule) []row {
	terms := []string{host}
	switch {
	case r.PortTo != 0:
		terms = append(terms, fmt.Sprintf("%d <= %s.dst <= %d", r.PortFrom, r.Protocol, r.PortTo))
	case r.Protocol != "all":
		terms = append(terms, r.Protocol)
	}
	if r.Group == "" {
		return []row{f.acl(opened, allowAndKeep, append(terms, within(peer, r.Peer))...)}
	}
	group := n.groupRow(r.Group)
	acl := f.acl(opened, allowAndKeep, append(terms, fmt.Sprintf("(ip4.%s == $%s_ip4 || ip6.%[1]s == $%[2]s_ip6)", peer, group.name))...)
	acl.notes = ovsdb.Map{peerKey: group.name}
	return []row{group, acl}
}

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

// leaveGroups takes a host's port out of all groups but the given ones.
func (e *editor) leaveGroups(port ref, keep []string) error {
	found, err := transact(e.Conn, ovsdb.Select(portGroups.name, append(noted(kindKey, "groups"), ovsdb.Including("ports", port.id())...), "_uuid", "name"))
	if err != nil {
		return err
	}
	var ops []ovsdb.Op
	for _, group := range found[0] {
		if !slices.Contains(keep, group.Name) {
			ops = append(ops, ovsdb.Mutate(portGroups.name, ovsdb.Where("_uuid", group.UUID), "ports", "delete", port.id()))
		}
	}
	return e.write(ops...)
}

// dropUnusedGroups removes a network's port groups that are empty, and that no ACL names.
func (e *editor) dropUnusedGroups(n network) error {
	empty, err := transact(e.Conn, ovsdb.Select(portGroups.name, append(n.groupStamp().where(), ovsdb.Where("ports", none)...), "_uuid", "name"))
	if err != nil {
		return err
	}
	var ops []ovsdb.Op
	for _, group := range empty[0] {
		users, err := transact(e.Conn, ovsdb.Select(acls.name, noted(peerKey, group.Name), "_uuid"))
		if err != nil {
			return err
		}
		if len(users[0]) == 0 {
			ops = append(ops, portGroups.remove(group.UUID)...)
		}
	}
	return e.write(ops...)
}

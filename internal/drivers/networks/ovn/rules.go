package ovn

import (
	"fmt"
	"net"
	"net/netip"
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

package ovn

import (
	"crypto/sha256"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/switches/ovsdb"
)

// none empties a column.
var none = ovsdb.Set[string]{}

// named is a row of a table that has the column name.
func named(r, holder ref, columns ovsdb.Columns) row {
	columns["name"] = r.name
	return row{ref: r, holder: holder, columns: columns}
}

// macOf gives a router's port an address that is locally administered.
func macOf(port ref) net.HardwareAddr {
	sum := sha256.Sum256([]byte(port.name))
	return append(net.HardwareAddr{0x02}, sum[:5]...)
}

// linkLocal is the IPv6 address that OVN gives every router's port.
func linkLocal(port ref) netip.Addr { return fabric.LinkLocal(macOf(port)) }

// peerOf is the switch's port that a router's port is plugged into.
func peerOf(port ref) ref { return ref{switchPorts, port.name + "-peer"} }

// boundName is the southbound name of a router's port that is on the active gateway alone.
func boundName(port ref) string { return "cr-" + port.name }

// plug joins a router to a switch. columns are those of the router's port.
func plug(router, port, into ref, columns ovsdb.Columns) []row {
	columns["mac"], columns["enabled"] = macOf(port).String(), none
	return []row{
		named(port, router, columns),
		named(peerOf(port), into, ovsdb.Columns{
			"type": "router", "addresses": "router", "enabled": none, "options": ovsdb.Map{"router-port": port.name},
		}),
	}
}

// localnet joins a switch to a VLAN of one of the gateways' bridges.
func localnet(port, into ref, vlan int, options ovsdb.Map) row {
	var tag ovsdb.Set[int]
	if vlan != 0 {
		tag = append(tag, vlan)
	}
	return named(port, into, ovsdb.Columns{"type": "localnet", "addresses": "unknown", "enabled": none, "tag_request": tag, "options": options})
}

// route is named by its range, so two owners cannot both have that.
func route(router ref, to netip.Prefix, via netip.Addr, port ref) row {
	return row{ref: ref{routes, fmt.Sprintf("the route to %s of %s", to, router.name)}, holder: router, columns: ovsdb.Columns{
		"ip_prefix": to.String(), "nexthop": via.String(), "output_port": port.name,
	}}
}

// policy applies to the packets that a router routes. The highest priority wins.
func policy(router ref, name string, priority int, action, match string, options ovsdb.Map) row {
	return row{ref: ref{policies, name}, holder: router, columns: ovsdb.Columns{"priority": priority, "action": action, "match": match, "options": options}}
}

// everywhere is the whole of an address's family.
func everywhere(address netip.Addr) netip.Prefix { return netip.PrefixFrom(address, 0).Masked() }

// filter makes the ACLs for what enters a switch at one port, or leaves it there.
type filter struct {
	on               ref
	direction, match string
}

func entering(on, port ref) filter {
	return filter{on, "from-lport", fmt.Sprintf("inport == %q", port.name)}
}
func leaving(on, port ref) filter {
	return filter{on, "to-lport", fmt.Sprintf("outport == %q", port.name)}
}

// The actions of ACLs.
const (
	drop         = "drop"
	allow        = "allow-stateless"
	allowAndKeep = "allow-related" // and let replies pass
)

// acl applies to the packets that meet all the terms. The highest priority wins.
func (f filter) acl(priority int, action string, terms ...string) row {
	match := strings.Join(append([]string{f.match}, terms...), " && ")
	return row{ref: ref{acls, fmt.Sprintf("the rule %q of %s", match, f.on.name)}, holder: f.on, columns: ovsdb.Columns{
		"direction": f.direction, "priority": priority, "match": match, "action": action, "tier": 0, "options": ovsdb.Map{},
	}}
}

// family is the name of an address's protocol in a match.
func family(address netip.Addr) string {
	if address.Is4() {
		return "ip4"
	}
	return "ip6"
}

// within matches an end of a packet, src or dst, against ranges of either family.
// One at least must be valid.
func within(end string, ranges ...netip.Prefix) string {
	var terms []string
	for _, r := range ranges {
		switch {
		case r.Bits() == 0:
			terms = append(terms, family(r.Addr()))
		case r.IsValid():
			terms = append(terms, fmt.Sprintf("%s.%s == %s", family(r.Addr()), end, r.Masked()))
		}
	}
	return "(" + strings.Join(terms, " || ") + ")"
}

// among is within for single addresses.
func among(end string, addresses ...netip.Addr) string {
	var ranges []netip.Prefix
	for _, address := range addresses {
		ranges = append(ranges, only(address))
	}
	return within(end, ranges...)
}

func texts[T fmt.Stringer](values ...T) (all ovsdb.Set[string]) {
	for _, value := range values {
		all = append(all, value.String())
	}
	return all
}

package ovn

import (
	"fmt"
	"strings"

	"github.com/metalbus/metalbus/internal/drivers/switches/ovsdb"
)

// What all networks share. It is built with the first, and removed with the last.
var (
	edgeStamp = stamp{"edge", "edge"}

	gatewayGroup  = ref{haGroups, "metalbus-gateways"}
	edgeRouter    = ref{routers, "metalbus-edge"}
	edgeUplink    = ref{routerPorts, "metalbus-uplink"}
	outsideSwitch = ref{switches, "metalbus-outside"}
	outsidePort   = ref{switchPorts, "metalbus-outside-localnet"}
	// OVN tracks no connections at a localnet port, and so drops all replies, unless the
	// switch has a load balancer. This one balances nothing.
	tracker = ref{balancers, "metalbus-track-connections"}
	// idleSwitch carries no packet. It holds load balancers that are there only to be
	// removed, and is plugged in so that the gateways know of it.
	idleSwitch = ref{switches, "metalbus-idle"}
	idlePort   = ref{routerPorts, "metalbus-idle"}
)

// forgetAfter is how many seconds OVN keeps an address that it has learnt and does not use.
const forgetAfter = "300"

// bfdInterval, in milliseconds, has a dead gateway noticed in 1.5 s. OVN's own takes 3.
const bfdInterval = "500"

func (d *Driver) ensureEdge(e *editor) error {
	found, err := transact(e.Conn, selectGlobal)
	if err != nil {
		return err
	}
	options := first(found[0]).Options
	if err := checkVersion(options); err != nil {
		return err
	}
	// A site's own choice stays.
	if options["bfd-min-rx"] == "" && options["bfd-min-tx"] == "" {
		timers := ovsdb.Map{"bfd-min-rx": bfdInterval, "bfd-min-tx": bfdInterval}
		if err := e.write(ovsdb.Mutate("NB_Global", ovsdb.EveryRow, "options", "insert", timers)); err != nil {
			return err
		}
	}
	return e.converge(edgeStamp, d.site.edgeRows()...)
}

const oldestVersion = "25.03"

// checkVersion is given NB_Global's options. Older versions accept the same rows, and
// then let any datagram from port 53 past the security groups.
func checkVersion(options ovsdb.Map) error {
	version, _, _ := strings.Cut(options["northd_internal_version"], "-")
	var year, month int
	if _, err := fmt.Sscanf(version, "%d.%d", &year, &month); err != nil {
		return fmt.Errorf("ovn-northd has never run on this database, or is older than %s", oldestVersion)
	}
	if fmt.Sprintf("%02d.%02d", year, month) < oldestVersion {
		return fmt.Errorf("ovn-northd is version %s, and %s or later is needed", version, oldestVersion)
	}
	return nil
}

func (s site) edgeRows() []row {
	rows := []row{
		named(gatewayGroup, ref{}, ovsdb.Columns{}),
		named(tracker, ref{}, ovsdb.Columns{"vips": ovsdb.Map{"240.0.0.1:9": "240.0.0.2:9"}}),
		named(edgeRouter, ref{}, ovsdb.Columns{
			"enabled": none, "options": ovsdb.Map{"mac_binding_age_threshold": forgetAfter, "always_learn_from_arp_request": "false"},
		}),
		named(outsideSwitch, ref{}, ovsdb.Columns{}),
		named(idleSwitch, ref{}, ovsdb.Columns{}),
		localnet(outsidePort, outsideSwitch, s.Uplink.VLAN, ovsdb.Map{"network_name": s.Uplink.PhysicalNetwork}),
		// A packet for an address that nobody has would go back and forth.
		policy(edgeRouter, "no transit", 100, drop, fmt.Sprintf("inport == %q && outport == %[1]q", edgeUplink.name), ovsdb.Map{}),
	}
	for i, name := range s.members() {
		rows = append(rows, row{ref: ref{haMembers, name}, holder: gatewayGroup, columns: ovsdb.Columns{
			"chassis_name": name, "priority": len(s.members()) - i,
		}})
	}
	var addresses ovsdb.Set[string]
	for _, u := range s.uplinks {
		addresses = append(addresses, u.address.String())
		rows = append(rows, route(edgeRouter, everywhere(u.router), u.router, edgeUplink))
	}
	rows = append(rows, plug(edgeRouter, edgeUplink, outsideSwitch, ovsdb.Columns{"networks": addresses, "ha_chassis_group": gatewayGroup.id()})...)
	rows = append(rows, plug(edgeRouter, idlePort, idleSwitch, ovsdb.Columns{"networks": none})...)
	rows = append(rows, s.border(entering(outsideSwitch, peerOf(edgeUplink)), "dst")...)
	return append(rows, s.border(leaving(outsideSwitch, peerOf(edgeUplink)), "src")...)
}

// border keeps tenants from the site's own networks. end is that of a packet which is outside.
func (s site) border(f filter, end string) []row {
	rows := []row{
		f.acl(400, drop, within(end, s.blocked...)),
		f.acl(300, allow, among(end, s.resolvers...), fmt.Sprintf("(udp.%s == 53 || tcp.%[1]s == 53)", end)),
		f.acl(100, drop, within(end, private...)),
	}
	if len(s.allowed) > 0 {
		rows = append(rows, f.acl(200, allow, within(end, s.allowed...)))
	}
	return rows
}

// selectLocalnets gives the ports on the trunk, whoever made them.
func (s site) selectLocalnets() ovsdb.Op {
	onTrunk := append(ovsdb.Where("type", "localnet"), ovsdb.Including("options", ovsdb.Map{"network_name": s.PhysicalNetwork})...)
	return ovsdb.Select(switchPorts.name, onTrunk, "name", "tag_request", "options", "external_ids")
}

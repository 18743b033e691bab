package ovn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/switches/leaves"
	"github.com/metalbus/metalbus/internal/drivers/switches/ovsdb"
)

// cablesKey notes on a host's port where its cables end, one a line.
const cablesKey = "metalbus-cables"

// portAt is named by its address, so two hosts cannot both have that.
func portAt(s fabric.Subnet, address netip.Addr) ref {
	return ref{switchPorts, fmt.Sprintf("host-%s-%s", address, s.ID)}
}

// Wire implements fabric.Ports.
func (d *Driver) Wire(ctx context.Context, w fabric.Wiring) error {
	return failed("wire host "+cmp.Or(w.Host, w.HostID), d.wire(ctx, w))
}

func (d *Driver) wire(ctx context.Context, w fabric.Wiring) error {
	refused := d.leaves.Check(w)
	if err := w.Check(d.site.checkAttachment); err != nil {
		return errors.Join(refused, err)
	}
	if refused != nil {
		return errors.Join(refused, d.renewRules(ctx, w))
	}
	// Rules are renewed even if a switch cannot be managed.
	leaving := d.leaves.Leave(ctx, w)
	held, err := d.site.north.transact(ctx, selectPorts(w))
	if err == nil && hadOtherCables(held[0], w) {
		err = d.leaves.Sweep(ctx, w)
	}
	if err != nil {
		return errors.Join(leaving, err)
	}
	if err = d.writeHost(ctx, w); err == nil {
		err = d.listenAnew(ctx, held[0], w)
	}
	if err := errors.Join(leaving, err); err != nil {
		return err
	}
	return d.leaves.Join(ctx, w)
}

// renewRules is for a wiring that the switches refuse. A host that is already attached
// so still takes changes of its rules.
func (d *Driver) renewRules(ctx context.Context, w fabric.Wiring) error {
	held, err := d.site.north.transact(ctx, selectPorts(w))
	if err != nil || len(held[0]) == 0 || hadOtherCables(held[0], w) {
		return err
	}
	var had, wanted []string
	for _, port := range held[0] {
		had = append(had, port.Name)
	}
	for _, a := range w.Attachments() {
		wanted = append(wanted, portAt(a.Subnet, a.Address).name)
	}
	slices.Sort(had)
	if slices.Sort(wanted); !slices.Equal(had, wanted) {
		return nil
	}
	return d.writeHost(ctx, w)
}

func hostStamp(w fabric.Wiring) stamp { return stamp{"host", w.HostID} }

func selectPorts(w fabric.Wiring) ovsdb.Op {
	return ovsdb.Select(switchPorts.name, hostStamp(w).where(), "name", "external_ids")
}

func (d *Driver) writeHost(ctx context.Context, w fabric.Wiring) error {
	rows, change := hostRows(w), d.enforce
	if len(rows) == 0 {
		change = d.edit // The switch alone keeps it out, so no gateway need be up.
	}
	return change(ctx, func(e *editor) error {
		ops, err := e.plan(hostStamp(w), rows)
		if err != nil {
			return err
		}
		leave, err := e.planLeaving(hostStamp(w), w, rows)
		if err != nil {
			return err
		}
		return e.write(append(ops, leave...)...)
	})
}

func cablesOf(links ...fabric.Link) (places []string) {
	for _, link := range links {
		for _, port := range link.Ports() {
			places = append(places, leaves.Place(port))
		}
	}
	return places
}

// hadOtherCables is true if the back end's list of ports has changed since the host was attached.
func hadOtherCables(held []record, w fabric.Wiring) bool {
	now := cablesOf(w.Links...)
	return slices.ContainsFunc(held, func(port record) bool {
		return slices.ContainsFunc(strings.Split(port.ExternalIDs[cablesKey], "\n"), func(was string) bool { return !slices.Contains(now, was) })
	})
}

func hostRows(w fabric.Wiring) (rows []row) {
	for link, a := range w.Attachments() {
		mac, _ := net.ParseMAC(link.MAC) // Wire has checked it.
		port := named(portAt(a.Subnet, a.Address), switchOf(a.Subnet), ovsdb.Columns{
			"type": "external", "ha_chassis_group": gatewayGroup.id(), "enabled": none, "dhcpv4_options": none, "dhcpv6_options": none,
			"addresses": mac.String() + " " + strings.Join(texts(a.Addresses()...), " "),
		})
		port.notes = ovsdb.Map{cablesKey: strings.Join(cablesOf(link), "\n")}
		for _, id := range a.Groups {
			group := network(a.Subnet.Network.ID).groupRow(id)
			rows, port.listedIn = append(rows, group), append(port.listedIn, listing{portGroups.name, "ports", group.where()})
		}
		if a.Subnet.DHCP {
			lease := leaseRow(a.Subnet.CIDR, port, leaseOptions(*a, w.Route(a)))
			rows, port.columns["dhcpv4_options"] = append(rows, lease), lease.id()
		}
		if a.Subnet.DHCP && a.Subnet.CIDR6.IsValid() {
			lease := leaseRow(a.Subnet.CIDR6, port, ovsdb.Map{"server_id": gatewayMAC(a.Subnet).String()})
			rows, port.columns["dhcpv6_options"] = append(rows, lease), lease.id()
		}
		rows = slices.Concat(rows, []row{port}, nameRows(*a), attachmentRules(mac, *a))
	}
	return rows
}

func leaseRow(cidr netip.Prefix, port row, options ovsdb.Map) row {
	return row{ref: ref{dhcpOptions, fmt.Sprintf("the lease of %s in %s", port.name, cidr)}, columns: ovsdb.Columns{"cidr": cidr.String(), "options": options}}
}

// leaseOptions are in the syntax of OVN's actions. A lease is long, so that it outlasts
// any fault of the gateways, and is renewed often, since that is a sign of life.
func leaseOptions(a fabric.Attachment, routed netip.Prefix) ovsdb.Map {
	s := a.Subnet
	options := ovsdb.Map{"server_id": s.Gateway.String(), "server_mac": gatewayMAC(s).String(), "lease_time": "86400", "T1": "600"}
	if a.Primary {
		options["router"] = s.Gateway.String()
	} else if routed.IsValid() {
		options["classless_static_route"] = fmt.Sprintf("{%s, %s}", routed, s.Gateway)
	}
	if servers := slices.DeleteFunc(slices.Clone(s.DNS), netip.Addr.Is6); len(servers) > 0 {
		options["dns_server"] = "{" + strings.Join(texts(servers...), ", ") + "}"
	}
	if a.Hostname != "" {
		options["hostname"] = strconv.Quote(a.Hostname)
	}
	if s.Network.Domain != "" {
		options["domain_name"] = strconv.Quote(s.Network.Domain)
	}
	return options
}

// nameRows answer on every subnet of the attachment's network, and on no other.
func nameRows(a fabric.Attachment) []row {
	n := a.Subnet.Network
	if n.Domain == "" || a.Hostname == "" {
		return nil
	}
	name, records := strings.ToLower(a.Hostname+"."+n.Domain), ovsdb.Map{}
	if a.Named {
		records[name] = strings.Join(texts(a.Addresses()...), " ")
	}
	for _, address := range a.Addresses() {
		records[reverseName(address)] = name
	}
	return []row{{
		ref: ref{dnsRecords, "the name of " + portAt(a.Subnet, a.Address).name},
		// Without the option, a query for an address that it lacks would go on, and may never be answered.
		columns:  ovsdb.Columns{"records": records, "options": ovsdb.Map{"ovn-owned": "true"}},
		notes:    ovsdb.Map{networkKey: n.ID},
		listedIn: []listing{{switches.name, "dns_records", noted(networkKey, n.ID)}},
	}}
}

func reverseName(address netip.Addr) string {
	var name strings.Builder
	for _, b := range slices.Backward(address.AsSlice()) {
		if address.Is4() {
			fmt.Fprintf(&name, "%d.", b)
		} else {
			fmt.Fprintf(&name, "%x.%x.", b&0xf, b>>4)
		}
	}
	if address.Is4() {
		return name.String() + "in-addr.arpa"
	}
	return name.String() + "ip6.arpa"
}

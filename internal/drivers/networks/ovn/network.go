package ovn

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/switches/ovsdb"
)

// network is a network's ID, and names its rows.
type network string

func (n network) stamp() stamp { return stamp{"network", string(n)} }
func (n network) router() ref  { return ref{routers, "network-" + string(n)} }
func (n network) transit() ref { return ref{switches, "transit-" + string(n)} }
func (n network) meters() ref  { return ref{meterChoices, "network-" + string(n)} }

// wayOut and wayIn are the ports of the network's router and of the edge router on the
// transit switch. They have link-local addresses only, so no range is kept from tenants.
func (n network) wayOut() ref { return ref{routerPorts, "out-" + string(n)} }
func (n network) wayIn() ref  { return ref{routerPorts, "in-" + string(n)} }

// routedKey notes on a router where its routed IPv6 range begins.
const routedKey = "metalbus-routed"

// EnsureNetwork implements fabric.Networks.
func (d *Driver) EnsureNetwork(ctx context.Context, n fabric.Network) error {
	err := cmp.Or(n.Check(), d.site.checkNetwork(n))
	if err == nil {
		err = d.enforce(ctx, func(e *editor) error {
			if err := d.ensureEdge(e); err != nil {
				return err
			}
			return e.converge(network(n.ID).stamp(), d.site.networkRows(n)...)
		})
	}
	return failed("build network "+n.ID, err)
}

func (s site) networkRows(want fabric.Network) []row {
	n := network(want.ID)
	out, in := entering(n.transit(), peerOf(n.wayOut())), entering(n.transit(), peerOf(n.wayIn()))
	router := named(n.router(), ref{}, ovsdb.Columns{
		"enabled": none, "copp": n.meters().id(),
		"options": ovsdb.Map{"mac_binding_age_threshold": forgetAfter, "ct-zone-limit": strconv.Itoa(s.MaxConnections)},
	})
	rows := slices.Concat(
		n.meterRows(),
		[]row{
			named(n.transit(), ref{}, ovsdb.Columns{}),
			route(n.router(), everywhere(want.CIDR.Addr()), linkLocal(n.wayIn()), n.wayOut()),
			// OVN would send what it has not translated, too.
			out.acl(100, drop, "ip"),
			out.acl(300, drop, within("dst", want.CIDR, want.CIDR6)),
			in.acl(300, drop, within("src", want.CIDR, want.CIDR6)),
		},
		plug(n.router(), n.wayOut(), n.transit(), ovsdb.Columns{"networks": none, "ha_chassis_group": gatewayGroup.id()}),
		plug(edgeRouter, n.wayIn(), n.transit(), ovsdb.Columns{"networks": none}),
	)
	if want.Routed {
		rows = append(rows, route(n.router(), everywhere(want.CIDR6.Addr()), linkLocal(n.wayIn()), n.wayOut()))
		rows = append(rows, n.publicRows(want.CIDR6)...)
		router.notes = ovsdb.Map{routedKey: want.CIDR6.Addr().String()}
	}
	return append(rows, router)
}

// publicRows send a range to the network, and let it be the source of what leaves and
// meets the terms.
func (n network) publicRows(public netip.Prefix, terms ...string) []row {
	return []row{
		route(edgeRouter, public, linkLocal(n.wayOut()), n.wayIn()),
		entering(n.transit(), peerOf(n.wayOut())).acl(200, allow, append(terms, within("src", public))...),
	}
}

// packetsPerSecond is how many of a network's packets each meter lets ovn-controller
// have. That one process answers all tenants.
const packetsPerSecond = 1000

// meterRows give the hosts' questions a budget, and the router's chores another, since
// outsiders can cause those.
func (n network) meterRows() (rows []row) {
	choices := ovsdb.Map{}
	for name, kinds := range map[string][]string{
		"questions-": {"dhcpv4-opts", "dhcpv6-opts", "dns", "nd-ra-opts"},
		"chores-":    {"arp", "arp-resolve", "nd-na", "nd-ns", "nd-ns-resolve", "icmp4-error", "icmp6-error", "tcp-reset"},
	} {
		meter, band := ref{meters, name + string(n)}, ref{meterBands, name + string(n)}
		rows = append(rows,
			row{ref: band, columns: ovsdb.Columns{"action": drop, "rate": packetsPerSecond, "burst_size": packetsPerSecond}},
			named(meter, ref{}, ovsdb.Columns{"unit": "pktps", "bands": band.id()}))
		for _, kind := range kinds {
			choices[kind] = meter.name
		}
	}
	return append(rows, named(n.meters(), ref{}, ovsdb.Columns{"meters": choices}))
}

// RemoveNetwork implements fabric.Networks.
func (d *Driver) RemoveNetwork(ctx context.Context, id string) error {
	return failed("remove network "+id, d.enforce(ctx, func(e *editor) error {
		if err := errors.Join(e.converge(network(id).groupStamp()), e.converge(network(id).stamp())); err != nil {
			return err
		}
		left, err := transact(e.Conn, selectKind(routers, "network"), selectKind(switches, "subnet"))
		if err != nil || len(left[0])+len(left[1]) > 0 {
			return err
		}
		return e.converge(edgeStamp)
	}))
}

// EnsureTranslation implements fabric.Translations.
func (d *Driver) EnsureTranslation(ctx context.Context, t fabric.Translation) error {
	err := d.site.checkTranslation(t)
	if err == nil {
		err = d.enforce(ctx, func(e *editor) error { return e.converge(stamp{"translation", t.ID}, translationRows(t)...) })
	}
	return failed("translate "+t.External.String(), err)
}

func translationRows(t fabric.Translation) []row {
	n := network(t.Network.ID)
	rows, kind, inner := n.publicRows(only(t.External)), "snat", t.Network.CIDR.String()
	if t.Target.IsValid() {
		rows, kind, inner = n.targetRows(t), "dnat_and_snat", t.Target.String()
		// Connections keep their target when a NAT row changes. OVN forgets them only for
		// a load balancer with the same two addresses.
		forget := named(ref{balancers, "forget-" + t.ID}, ref{}, ovsdb.Columns{
			"vips": ovsdb.Map{t.External.String(): inner}, "options": ovsdb.Map{"ct_flush": "true"},
		})
		forget.listedIn = []listing{{switches.name, "load_balancer", idleSwitch.where()}}
		rows = append(rows, forget)
	}
	return append(rows, row{
		ref: ref{nats, fmt.Sprintf("the translation of %s to %s in %s", t.External, inner, n.router().name)}, holder: n.router(),
		columns: ovsdb.Columns{
			"type": kind, "external_ip": t.External.String(), "logical_ip": inner, "gateway_port": n.wayOut().id(), "options": ovsdb.Map{},
		},
	})
}

// targetRows are publicRows that keep an external address to its target. OVN goes on
// translating the outbound connections of an earlier holder in the same network. No rule
// sees an address both before and after NAT, so a mark on the packet carries the target across.
func (n network) targetRows(t fabric.Translation) []row {
	from := binary.BigEndian.Uint32(t.Target.AsSlice())
	to, external := ^from, t.External.String()
	mark := func(value uint32) ovsdb.Map { return ovsdb.Map{"pkt_mark": fmt.Sprint(value)} }
	return append(n.publicRows(only(t.External), fmt.Sprint("pkt.mark == ", from)),
		policy(n.router(), "the mark of what leaves from "+external, 100, "allow", among("src", t.Target), mark(from)),
		policy(edgeRouter, "the mark of what arrives for "+external, 50, "allow", among("dst", t.External), mark(to)),
		policy(n.router(), "the check of what arrives for "+external, 200, drop, fmt.Sprintf("pkt.mark == %d && ip4.dst != %s", to, t.Target), ovsdb.Map{}))
}

// RemoveTranslation implements fabric.Translations. OVN does not forget outbound
// connections, but their address no longer passes the transit switch.
func (d *Driver) RemoveTranslation(ctx context.Context, id string) error {
	return failed("remove translation "+id, d.enforce(ctx, func(e *editor) error { return e.converge(stamp{"translation", id}) }))
}

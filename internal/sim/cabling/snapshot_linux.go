package cabling

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/metalbus/metalbus/internal/drivers/networks/netns"
)

// Snapshot describes all that a network manager can change, a fact a line, in
// order. What changes by itself is left out: counters, carriers, neighbours,
// link indexes and IPv6's automatic addresses and routes.
func (r *Rack) Snapshot(ctx context.Context) ([]string, error) {
	var facts []string
	in := func(where string) recorder {
		return func(format string, args ...any) { facts = append(facts, where+": "+fmt.Sprintf(format, args...)) }
	}
	describe := func(name string, ns *netns.Namespace) error {
		links := withLinks(ns, func(h *netlink.Handle) error { return describeLinks(in(name), h) })
		return errors.Join(links, describeFirewall(in(name), ns))
	}
	machines := []string{Gateway}
	if r.kind == OVS {
		machines = append(machines, SwitchPlace)
	}
	err := r.eachNetwork(describe)
	for _, name := range machines {
		err = errors.Join(err, r.use(name, func(p *place) error { return describe(name, p.ns) }))
		if r.kind == OVS {
			err = errors.Join(err, r.describeOVS(ctx, in(name), name))
		}
	}
	slices.Sort(facts)
	return facts, err
}

type recorder func(format string, args ...any)

func describeLinks(note recorder, h *netlink.Handle) error {
	links, linksErr := h.LinkList()
	addresses, addressesErr := h.AddrList(nil, netlink.FAMILY_ALL)
	routes, routesErr := h.RouteListFiltered(netlink.FAMILY_ALL, &netlink.Route{Table: unix.RT_TABLE_UNSPEC}, netlink.RT_FILTER_TABLE)
	rules, rulesErr := h.RuleList(netlink.FAMILY_ALL)
	names := map[int]string{}
	for _, link := range links {
		names[link.Attrs().Index] = link.Attrs().Name
	}
	for _, link := range links {
		a := link.Attrs()
		note("link %s type=%s up=%t master=%q alias=%q group=%d mtu=%d",
			a.Name, link.Type(), a.Flags&net.FlagUp != 0, names[a.MasterIndex], a.Alias, a.Group, a.MTU)
	}
	for _, a := range addresses {
		if a.IP.To4() != nil || !a.IP.IsLinkLocalUnicast() {
			note("address %s on %s", a.IPNet, names[a.LinkIndex])
		}
	}
	for _, r := range routes {
		if r.Family == netlink.FAMILY_V6 && (r.Table == unix.RT_TABLE_LOCAL || r.Dst != nil && r.Dst.IP.IsLinkLocalUnicast()) {
			continue
		}
		note("route %s via %s on %q table=%d type=%d metric=%d", r.Dst, r.Gw, names[r.LinkIndex], r.Table, r.Type, r.Priority)
	}
	for _, r := range rules {
		note("%s family=%d iif=%q mark=%d", r, r.Family, r.IifName, r.Mark)
	}
	return errors.Join(linksErr, addressesErr, routesErr, rulesErr)
}

func describeFirewall(note recorder, ns *netns.Namespace) error {
	conn, err := netns.In(ns, func() (*nftables.Conn, error) { return nftables.New(nftables.AsLasting()) })
	if err != nil {
		return err
	}
	defer conn.CloseLasting() //nolint:errcheck // Nothing was written.
	tables, tablesErr := conn.ListTables()
	chains, chainsErr := conn.ListChains()
	err = errors.Join(tablesErr, chainsErr)
	for _, table := range tables {
		note("nft table %d/%s", table.Family, table.Name)
		err = errors.Join(err, describeSets(note, conn, table))
	}
	for _, chain := range chains {
		name := fmt.Sprintf("%d/%s/%s", chain.Table.Family, chain.Table.Name, chain.Name)
		note("nft chain %s", name)
		rules, rulesErr := conn.GetRules(chain.Table, chain)
		err = errors.Join(err, rulesErr)
		for i, rule := range rules {
			note("nft rule %s %03d %s", name, i, describeRule(rule))
		}
	}
	return err
}

func describeRule(rule *nftables.Rule) string {
	var text strings.Builder
	for _, e := range rule.Exprs {
		if _, counts := e.(*expr.Counter); !counts {
			fields, _ := json.Marshal(e) // They are plain data.
			fmt.Fprintf(&text, "%T%s", e, fields)
		}
	}
	return text.String()
}

func describeSets(note recorder, conn *nftables.Conn, table *nftables.Table) error {
	sets, err := conn.GetSets(table)
	for _, set := range sets {
		name := fmt.Sprintf("%d/%s/%s", table.Family, table.Name, set.Name)
		note("nft set %s", name)
		elements, elementsErr := conn.GetSetElements(set)
		err = errors.Join(err, elementsErr)
		for _, e := range elements {
			note("nft element %s %x %x", name, e.Key, e.Val)
		}
	}
	return err
}

func (r *Rack) describeOVS(ctx context.Context, note recorder, place string) error {
	for table, columns := range map[string]string{
		"bridge":    "name,external_ids",
		"port":      "name,tag,trunks,vlan_mode,lacp,bond_mode,protected,external_ids,other_config",
		"interface": "name,type,external_ids",
	} {
		rows, err := r.Vsctl(ctx, place, "--format=csv", "--no-headings", "--columns="+columns, "list", table)
		if err != nil {
			return err
		}
		for row := range strings.Lines(rows) {
			note("ovs %s %s", table, strings.TrimSpace(row))
		}
	}
	return nil
}

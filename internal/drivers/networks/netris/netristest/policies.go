package netristest

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

type natRule struct {
	Name, Comment, State, Action, Protocol string
	Site, VPC                              ref
	Pool                                   bool
	PortGroup                              any
	SourceAddress, DestinationAddress      netip.Prefix
	SourcePort, DestinationPort            string
	DNATToIP, DNATToPort                   string
	SNATToIP, SNATToPool                   string
}

func (n *natRule) name() string { return n.Name }

// host takes an address with or without its /32.
func host(text string) netip.Prefix {
	p, _ := netip.ParsePrefix(strings.TrimSuffix(text, "/32") + "/32")
	return p
}

func (n *natRule) external() netip.Prefix {
	if n.Action == "DNAT" {
		return n.DestinationAddress
	}
	return host(n.SNATToIP)
}

func (n *natRule) private() netip.Prefix {
	if n.Action == "DNAT" {
		return host(n.DNATToIP)
	}
	return n.SourceAddress
}

func (c *Controller) listNAT(call) (any, error) {
	return rows(c.nats, func(_ int, n *natRule) object {
		return object{
			"name": n.Name, "site": n.Site, "vpc": n.VPC, "state": labelled(n.State), "action": labelled(n.Action), "protocol": labelled(n.Protocol),
			"sourceAddress": n.SourceAddress, "destinationAddress": n.DestinationAddress, "portGroup": object{"id": 0, "name": "", "ports": nil},
			"dnatToIP": n.DNATToIP, "snatToIP": strings.TrimSuffix(n.SNATToIP, "/32"),
		}
	}), nil
}

func (c *Controller) putNAT(r call) (any, error) {
	n := &natRule{}
	if err := cmp.Or(r.decode(n), c.place(&n.VPC)); err != nil {
		return nil, err
	}
	return save(c, c.nats, r.id(), n, checkSites(n.Site),
		oneOf("action", n.Action, "DNAT", "SNAT"), oneOf("state", n.State, "enabled", "disabled"), oneOf("protocol", n.Protocol, "all", "tcp", "udp", "icmp"),
		refuse(!some(c.subnets, func(s *ipamEntry) bool { return s.Purpose == "nat" && s.holds(systemVPC, n.external()) }), "%s is no NAT address", n.external()),
		refuse(!some(c.allocations, func(a *ipamEntry) bool { return a.holds(n.VPC.ID, n.private()) }), "%s is not in the VPC", n.private()))
}

func (c *Controller) deleteNAT(r call) (any, error) { return drop(c.nats, r.id(), nil) }

// Translations lists the enabled NAT rules, as "ACTION external private", in order.
func (c *Controller) Translations() (list []string) {
	defer c.lock()()
	for _, n := range c.nats {
		if n.State == "enabled" {
			list = append(list, fmt.Sprint(n.Action, " ", n.external(), " ", n.private()))
		}
	}
	slices.Sort(list)
	return list
}

func oneOf(field, value string, allowed ...string) error {
	return refuse(!slices.Contains(allowed, value), "%s is invalid", field)
}

type acl struct {
	ID                                    int
	Name, Action, Proto, Reverse, Comment string
	VPC                                   ref
	Established                           int
	Src                                   netip.Prefix `json:"src_prefix"`
	SrcFrom                               loose        `json:"src_port_from"`
	SrcTo                                 loose        `json:"src_port_to"`
	SrcGroup                              int          `json:"src_port_group"`
	Dst                                   netip.Prefix `json:"dst_prefix"`
	DstFrom                               loose        `json:"dst_port_from"`
	DstTo                                 loose        `json:"dst_port_to"`
	DstGroup                              int          `json:"dst_port_group"`
	ICMPType                              *int         `json:"icmp_type"`
	ValidUntil                            *string      `json:"valid_until"`
}

func (a *acl) name() string { return a.Name }

func (a *acl) anchoredIn(s *ipamEntry) bool {
	return s.holds(a.VPC.ID, a.Src) || s.holds(a.VPC.ID, a.Dst)
}

func (a *acl) hasPorts() bool { return a.Proto == "tcp" || a.Proto == "udp" }

func (c *Controller) listACLs(call) (any, error) {
	return rows(c.acls, func(_ int, a *acl) object {
		shown := object{
			"name": a.Name, "action": a.Action, "protocol": a.Proto, "reverse": a.Reverse, "established": a.Established,
			"src_prefix": a.Src.Addr(), "src_length": a.Src.Bits(), "dst_prefix": a.Dst.Addr(), "dst_length": a.Dst.Bits(),
		}
		for key, port := range map[string]loose{"src_port_from": a.SrcFrom, "src_port_to": a.SrcTo, "dst_port_from": a.DstFrom, "dst_port_to": a.DstTo} {
			if shown[key] = nil; a.hasPorts() {
				shown[key] = port
			}
		}
		return shown
	}), nil
}

func (c *Controller) putACL(r call) (any, error) {
	a := &acl{}
	if err := cmp.Or(r.decode(a), c.place(&a.VPC)); err != nil {
		return nil, err
	}
	badPorts := min(a.SrcFrom, a.DstFrom) < 1 || a.SrcFrom > a.SrcTo || a.DstFrom > a.DstTo || max(a.SrcTo, a.DstTo) > 65535
	return save(c, c.acls, a.ID, a, oneOf("action", a.Action, "permit", "deny"), oneOf("reverse", a.Reverse, "yes", "no"),
		oneOf("proto", a.Proto, "all", "ip", "tcp", "udp", "icmp", "icmpv6"), refuse(a.hasPorts() && badPorts, "a port range is invalid"),
		refuse(!some(c.subnets, a.anchoredIn), "Both Source and Destination addresses are out of this deployment."))
}

func (c *Controller) deleteACLs(r call) (any, error) {
	var which struct{ ID []int }
	if err := r.decode(&which); err != nil {
		return nil, err
	}
	for _, id := range which.ID {
		delete(c.acls, id)
	}
	return nil, nil
}

// Packet is one that the ACLs judge.
type Packet struct {
	Protocol string
	From, To netip.AddrPort
	// Reply is true for a TCP packet without SYN.
	Reply bool
}

// Permits says whether the first entry of a VPC that matches, or else the default policy, lets a packet pass.
func (c *Controller) Permits(vpc string, p Packet) bool {
	defer c.lock()()
	var matching []acl
	for _, a := range c.acls {
		if c.vpcs[a.VPC.ID].Name != vpc || a.Proto != "all" && a.Proto != p.Protocol || a.Proto == "icmp" && a.ICMPType != nil {
			continue
		}
		if a.matches(p.From, p.To) {
			matching = append(matching, *a)
		}
		// Netris's clients describe both fields in the same words.
		if mirrored := a.Reverse == "yes" || a.Established != 0; mirrored && (a.Proto != "tcp" || p.Reply) && a.matches(p.To, p.From) {
			matching = append(matching, acl{Action: a.Action, Proto: a.Proto, Src: a.Dst, SrcFrom: a.DstFrom, SrcTo: a.DstTo, Dst: a.Src, DstFrom: a.SrcFrom, DstTo: a.SrcTo})
		}
	}
	switch {
	case len(matching) == 0:
		return c.quirks.PermitAll
	case c.quirks.DenyFirst:
		return !slices.ContainsFunc(matching, func(a acl) bool { return a.Action == "deny" })
	}
	return slices.MinFunc(matching, narrowerFirst).Action == "permit"
}

// narrowerFirst is the manual's "ACL Processing Order". It leaves ties open, so a permit wins them.
func narrowerFirst(a, b acl) int {
	protocols := []string{"icmp", "udp", "tcp", "all"}
	return cmp.Or(b.Src.Bits()-a.Src.Bits(), b.Dst.Bits()-a.Dst.Bits(), slices.Index(protocols, a.Proto)-slices.Index(protocols, b.Proto),
		cmp.Compare(a.SrcTo-a.SrcFrom, b.SrcTo-b.SrcFrom), cmp.Compare(a.DstTo-a.DstFrom, b.DstTo-b.DstFrom), cmp.Compare(b.Action, a.Action))
}

func (a *acl) matches(from, to netip.AddrPort) bool {
	src, dst := loose(from.Port()), loose(to.Port())
	return a.Src.Contains(from.Addr()) && a.Dst.Contains(to.Addr()) &&
		(!a.hasPorts() || a.SrcFrom <= src && src <= a.SrcTo && a.DstFrom <= dst && dst <= a.DstTo)
}

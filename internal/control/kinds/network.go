package kinds

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// A resource is compared with others only when it is created, so that one made
// later cannot make an unchanged manifest fail.

const (
	maxRules           = 256
	maxDNSServers      = 8
	maxRuleDescription = 255
)

var _ = describe(Descriptor[*api.VirtualNetwork]{
	Scope:        Tenants,
	Example:      "{ipv4CIDR: 10.1.0.0/16}",
	DefaultQuota: 4,
	Validate:     (*Review).virtualNetwork,
	Columns: func(n *api.VirtualNetwork) []Column {
		return []Column{{"CIDR", withIPv6(n.Spec.IPv4CIDR, n.Status.IPv6CIDR)}, {"Class", n.Status.NetworkClass}}
	},
})

func (r *Review) virtualNetwork(next, stored *api.VirtualNetwork) {
	r.hostRange("spec.ipv4CIDR", next.Spec.IPv4CIDR, smallestSubnet)
	was := cmp.Or(stored, &api.VirtualNetwork{})
	r.ipv6CIDR(&next.Spec.IPv6CIDR, largestRange6, was.Spec.IPv6CIDR, was.Status.IPv6CIDR)
	r.optionalName("spec.networkClass", next.Spec.NetworkClass)
	if stored != nil {
		r.immutable("spec.ipv4CIDR", next.Spec.IPv4CIDR, stored.Spec.IPv4CIDR)
		r.immutable("spec.networkClass", next.Spec.NetworkClass, stored.Spec.NetworkClass)
	}
}

var _ = describe(Descriptor[*api.Subnet]{
	Scope:        Tenants,
	Example:      "{virtualNetwork: default, ipv4CIDR: 10.0.64.0/24}",
	DefaultQuota: 8,
	Validate:     (*Review).subnet,
	Columns: func(s *api.Subnet) []Column {
		return []Column{{"Network", s.Spec.VirtualNetwork}, {"CIDR", withIPv6(s.Spec.IPv4CIDR, s.Status.IPv6CIDR)}, {"Gateway", s.Status.Gateway}}
	},
})

func (r *Review) subnet(next, stored *api.Subnet) {
	spec := &next.Spec
	r.name("spec.virtualNetwork", spec.VirtualNetwork)
	prefix := r.hostRange("spec.ipv4CIDR", spec.IPv4CIDR, smallestSubnet)
	r.subnet6(spec, stored)
	r.subnetVLAN(spec, stored)
	if spec.DHCP == nil {
		spec.DHCP = new(true)
	}
	if r.atMost("spec.dnsServers", len(spec.DNSServers), maxDNSServers) {
		for i, server := range spec.DNSServers {
			r.resolver(problem.Item("spec.dnsServers", i), server, spec.IPv6CIDR != "")
		}
	}
	if stored != nil {
		r.immutable("spec.virtualNetwork", spec.VirtualNetwork, stored.Spec.VirtualNetwork)
		r.immutable("spec.ipv4CIDR", spec.IPv4CIDR, stored.Spec.IPv4CIDR)
		r.immutable("spec.dhcp", *spec.DHCP, stored.Spec.DHCP == nil || *stored.Spec.DHCP)
		return
	}
	if network, known := referenced[*api.VirtualNetwork](r, spec.VirtualNetwork); known && !resource.Inside(prefix, storedRange(network.Spec.IPv4CIDR)) {
		r.Add("spec.ipv4CIDR", events.CodeInvalid, "%s is outside network %s (%s)", prefix, spec.VirtualNetwork, network.Spec.IPv4CIDR)
	}
	if sibling, found := find(r, func(other *api.Subnet) bool {
		return other.Spec.VirtualNetwork == spec.VirtualNetwork && prefix.Overlaps(storedRange(other.Spec.IPv4CIDR))
	}); found {
		r.Add("spec.ipv4CIDR", events.CodeConflict, "%s overlaps subnet %s (%s)", prefix, sibling.Metadata.Name, sibling.Spec.IPv4CIDR)
	}
}

var _ = describe(Descriptor[*api.SecurityGroup]{
	Scope:    Tenants,
	Example:  "{virtualNetwork: default, ingress: [{protocol: tcp, portFrom: 22, portTo: 22}]}",
	Validate: (*Review).securityGroup,
	Columns: func(g *api.SecurityGroup) []Column {
		return []Column{{"Network", g.Spec.VirtualNetwork}, {"Ingress", strconv.Itoa(len(g.Spec.Ingress))}, {"Egress", strconv.Itoa(len(g.Spec.Egress))}}
	},
})

func (r *Review) securityGroup(next, stored *api.SecurityGroup) {
	r.name("spec.virtualNetwork", next.Spec.VirtualNetwork)
	was := cmp.Or(stored, &api.SecurityGroup{}).Spec
	r.rules("ingress", next.Spec.VirtualNetwork, next.Spec.Ingress, was.Ingress)
	r.rules("egress", next.Spec.VirtualNetwork, next.Spec.Egress, was.Egress)
	if stored != nil {
		r.immutable("spec.virtualNetwork", next.Spec.VirtualNetwork, stored.Spec.VirtualNetwork)
	}
}

func (r *Review) rules(side, network string, rules, stored []api.Rule) {
	list := "spec." + side
	if !r.atMost(list, len(rules), maxRules) {
		return
	}
	for i, rule := range rules {
		field := problem.Item(list, i)
		oneOf(r, field+".protocol", rule.Protocol, "tcp", "udp", "icmp", "all")
		// A zero or an empty text that was written out must not come to mean "any".
		given := r.givenItem(side, i)
		if given["cidr"] == "" {
			r.Add(field+".cidr", events.CodeInvalid, "is empty: leave it out to mean anywhere")
		} else if rule.CIDR != "" {
			r.anyCIDR(field+".cidr", rule.CIDR)
		}
		if given["fromGroup"] != nil {
			r.fromGroup(field+".fromGroup", network, rule, stored)
		}
		r.text(field+".description", rule.Description, maxRuleDescription)
		switch from, to := given["portFrom"] != nil, given["portTo"] != nil; {
		case !from && !to:
		case rule.Protocol == "icmp" || rule.Protocol == "all":
			r.Add(field+".portFrom", events.CodeInvalid, "only tcp and udp have ports")
		case !from:
			r.Add(field+".portFrom", events.CodeRequired, "is required with portTo")
		case !to:
			r.Add(field+".portTo", events.CodeRequired, "is required with portFrom; for one port, give the same number")
		default:
			r.between(field+".portFrom", int64(rule.PortFrom), 1, 65535)
			r.between(field+".portTo", int64(rule.PortTo), 1, 65535)
			if rule.PortTo < rule.PortFrom && !r.Has(field+".portFrom") {
				r.Add(field+".portTo", events.CodeInvalid, "is below portFrom")
			}
		}
	}
}

func (r *Review) fromGroup(field, network string, rule api.Rule, stored []api.Rule) {
	switch peer, known := referenced[*api.SecurityGroup](r, rule.FromGroup); {
	case rule.FromGroup == "":
		r.Add(field, events.CodeInvalid, "is empty: name a security group, or leave it out")
	case rule.CIDR != "":
		r.Add(field, events.CodeInvalid, "give at most one of cidr and fromGroup")
	case known && peer.Spec.VirtualNetwork != network && !slices.ContainsFunc(stored, func(old api.Rule) bool { return old.FromGroup == rule.FromGroup }):
		r.Add(field, events.CodeInvalid, "security group %s belongs to another network, %s", rule.FromGroup, peer.Spec.VirtualNetwork)
	default:
		r.name(field, rule.FromGroup)
	}
}

func withIPv6(range4, range6 string) string {
	if range6 == "" {
		return range4
	}
	return range4 + "," + range6
}

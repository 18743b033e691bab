package validate

import (
	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/api/internal/catalog"
)

// A resource is held against others only when it is created. What came later
// must not make an unchanged manifest fail.

const (
	maxRules      = 256
	maxDNSServers = 8
)

func (r *review) virtualNetwork(next, stored *api.VirtualNetwork) {
	r.hostRange("spec.ipv4CIDR", next.Spec.IPv4CIDR, smallestSubnet)
	r.optionalName("spec.networkClass", next.Spec.NetworkClass)
	if stored != nil {
		r.immutable("spec.ipv4CIDR", next.Spec.IPv4CIDR, stored.Spec.IPv4CIDR)
		r.immutable("spec.networkClass", next.Spec.NetworkClass, stored.Spec.NetworkClass)
	}
}

func (r *review) subnet(next, stored *api.Subnet) {
	spec := &next.Spec
	r.name("spec.virtualNetwork", spec.VirtualNetwork)
	prefix := r.hostRange("spec.ipv4CIDR", spec.IPv4CIDR, smallestSubnet)
	if spec.DHCP == nil {
		spec.DHCP = new(true)
	}
	if r.atMost("spec.dnsServers", len(spec.DNSServers), maxDNSServers) {
		for i, server := range spec.DNSServers {
			r.address(problem.Item("spec.dnsServers", i), server)
		}
	}
	if stored != nil {
		r.immutable("spec.virtualNetwork", spec.VirtualNetwork, stored.Spec.VirtualNetwork)
		r.immutable("spec.ipv4CIDR", spec.IPv4CIDR, stored.Spec.IPv4CIDR)
		r.immutable("spec.dhcp", *spec.DHCP, stored.Spec.DHCP == nil || *stored.Spec.DHCP)
		return
	}
	if network, known := referenced[*api.VirtualNetwork](r, spec.VirtualNetwork); known && !inside(prefix, storedRange(network.Spec.IPv4CIDR)) {
		r.Add("spec.ipv4CIDR", events.CodeInvalid, "%s is outside network %s (%s)", prefix, spec.VirtualNetwork, network.Spec.IPv4CIDR)
	}
	if sibling, found := catalog.Find(r.Catalog, r.Tenant, func(other *api.Subnet) bool {
		return other.Spec.VirtualNetwork == spec.VirtualNetwork && prefix.Overlaps(storedRange(other.Spec.IPv4CIDR))
	}); found {
		r.Add("spec.ipv4CIDR", events.CodeConflict, "%s overlaps subnet %s (%s)", prefix, sibling.Metadata.Name, sibling.Spec.IPv4CIDR)
	}
}

func (r *review) securityGroup(next, stored *api.SecurityGroup) {
	r.name("spec.virtualNetwork", next.Spec.VirtualNetwork)
	r.rules("ingress", next.Spec.Ingress)
	r.rules("egress", next.Spec.Egress)
	if stored != nil {
		r.immutable("spec.virtualNetwork", next.Spec.VirtualNetwork, stored.Spec.VirtualNetwork)
	}
}

func (r *review) rules(side string, rules []api.Rule) {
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
			r.Add(field+".cidr", events.CodeInvalid, "is empty: leave it out, or give 0.0.0.0/0, to mean anywhere")
		} else if rule.CIDR != "" {
			r.cidr(field+".cidr", rule.CIDR)
		}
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

func (r *review) externalIP(next, stored *api.ExternalIP) {
	r.optionalName("spec.pool", next.Spec.Pool)
	if stored != nil {
		r.immutable("spec.pool", next.Spec.Pool, stored.Spec.Pool)
	}
}

func (r *review) externalIPAttachment(next, stored *api.ExternalIPAttachment) {
	spec := next.Spec
	r.name("spec.externalIP", spec.ExternalIP)
	switch {
	case spec.Instance != "" && spec.Endpoint != nil:
		r.Add("spec.endpoint", events.CodeInvalid, "give exactly one of instance and endpoint")
	case spec.Endpoint != nil:
		r.name("spec.endpoint.subnet", spec.Endpoint.Subnet)
		r.hostAddress("spec.endpoint.address", spec.Endpoint.Address, spec.Endpoint.Subnet)
	case spec.Instance == "":
		r.Add("spec.instance", events.CodeRequired, "give exactly one of instance and endpoint")
	default:
		r.name("spec.instance", spec.Instance)
	}
	if stored != nil {
		r.immutable("spec.externalIP", spec.ExternalIP, stored.Spec.ExternalIP)
		r.immutable("spec.instance", spec.Instance, stored.Spec.Instance)
		r.immutable("spec.endpoint", spec.Endpoint, stored.Spec.Endpoint)
	}
}

func (r *review) natGateway(next, stored *api.NATGateway) {
	r.name("spec.virtualNetwork", next.Spec.VirtualNetwork)
	r.name("spec.externalIP", next.Spec.ExternalIP)
	if stored != nil {
		r.immutable("spec.virtualNetwork", next.Spec.VirtualNetwork, stored.Spec.VirtualNetwork)
		r.immutable("spec.externalIP", next.Spec.ExternalIP, stored.Spec.ExternalIP)
	} else if other, found := catalog.Find(r.Catalog, r.Tenant, func(other *api.NATGateway) bool {
		return other.Spec.VirtualNetwork == next.Spec.VirtualNetwork
	}); found {
		r.Add("spec.virtualNetwork", events.CodeConflict, "network %s already has the NAT gateway %s, and can have only one", other.Spec.VirtualNetwork, other.Metadata.Name)
	}
}

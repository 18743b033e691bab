package kinds

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

var _ = describe(Descriptor[*api.ExternalIPPool]{
	Scope:    Operator,
	Example:  "{cidrs: [198.51.100.0/24]}",
	Validate: (*Review).externalIPPool,
	Columns: func(p *api.ExternalIPPool) []Column {
		return []Column{{"CIDRs", strings.Join(p.Spec.CIDRs, ",")}, {"Allocated", strconv.Itoa(p.Status.Allocated)}, {"Available", strconv.Itoa(p.Status.Available)}}
	},
})

const maxPoolRanges = 64

func (r *Review) externalIPPool(next, stored *api.ExternalIPPool) {
	r.optionalName("spec.networkClass", next.Spec.NetworkClass)
	if len(next.Spec.CIDRs) == 0 {
		r.Add("spec.cidrs", events.CodeRequired, "needs at least one range")
	}
	if stored != nil {
		r.immutable("spec.cidrs", next.Spec.CIDRs, stored.Spec.CIDRs)
		r.immutable("spec.networkClass", next.Spec.NetworkClass, stored.Spec.NetworkClass)
		return
	}
	if !r.atMost("spec.cidrs", len(next.Spec.CIDRs), maxPoolRanges) {
		return
	}
	var earlier []netip.Prefix
	for i, text := range next.Spec.CIDRs {
		field := problem.Item("spec.cidrs", i)
		var prefix netip.Prefix
		if resource.IsRange6(text) {
			prefix = r.hostRange6(field, text, largestRange6, resource.RoutedBits6)
		} else {
			prefix = r.hostRange(field, text, 32)
		}
		if j := slices.IndexFunc(earlier, prefix.Overlaps); j >= 0 {
			r.Add(field, events.CodeInvalid, "%s overlaps %s of the same pool", prefix, earlier[j])
		}
		earlier = append(earlier, prefix)
		if other, found := find(r, func(other *api.ExternalIPPool) bool {
			return slices.ContainsFunc(other.Spec.CIDRs, func(text string) bool { return prefix.Overlaps(storedRange(text)) })
		}); found {
			r.Add(field, events.CodeConflict, "%s overlaps pool %s", prefix, other.Metadata.Name)
		}
	}
}

var _ = describe(Descriptor[*api.ExternalIP]{
	Scope:        Tenants,
	Example:      "{pool: default}",
	DefaultQuota: 5,
	Validate:     (*Review).externalIP,
	Columns: func(ip *api.ExternalIP) []Column {
		return []Column{{"Address", ip.Status.Address}, {"Pool", ip.Status.Pool}, {"User", cmp.Or(ip.Status.UsedBy, &api.OwnerRef{}).Name}}
	},
})

func (r *Review) externalIP(next, stored *api.ExternalIP) {
	r.optionalName("spec.pool", next.Spec.Pool)
	if stored != nil {
		r.immutable("spec.pool", next.Spec.Pool, stored.Spec.Pool)
	}
}

var _ = describe(Descriptor[*api.ExternalIPAttachment]{
	Scope:    Tenants,
	Example:  "{externalIP: web, instance: web-1}",
	Validate: (*Review).externalIPAttachment,
	Columns: func(a *api.ExternalIPAttachment) []Column {
		return []Column{{"External", a.Status.ExternalAddress}, {"Instance", a.Spec.Instance}, {"Target", a.Status.TargetAddress}}
	},
})

func (r *Review) externalIPAttachment(next, stored *api.ExternalIPAttachment) {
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

var _ = describe(Descriptor[*api.NATGateway]{
	Scope:    Tenants,
	Example:  "{virtualNetwork: default, externalIP: out}",
	Validate: (*Review).natGateway,
	Columns: func(g *api.NATGateway) []Column {
		return []Column{{"Network", g.Spec.VirtualNetwork}, {"External", g.Status.ExternalAddress}}
	},
})

func (r *Review) natGateway(next, stored *api.NATGateway) {
	r.name("spec.virtualNetwork", next.Spec.VirtualNetwork)
	r.name("spec.externalIP", next.Spec.ExternalIP)
	if stored != nil {
		r.immutable("spec.virtualNetwork", next.Spec.VirtualNetwork, stored.Spec.VirtualNetwork)
		r.immutable("spec.externalIP", next.Spec.ExternalIP, stored.Spec.ExternalIP)
	} else if other, found := find(r, func(other *api.NATGateway) bool {
		return other.Spec.VirtualNetwork == next.Spec.VirtualNetwork
	}); found {
		r.Add("spec.virtualNetwork", events.CodeConflict, "network %s already has the NAT gateway %s, and can have only one", other.Spec.VirtualNetwork, other.Metadata.Name)
	}
}

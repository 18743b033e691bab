package netristest

import (
	"cmp"
	"net/netip"
	"slices"
)

const defaultOptions = 2

type vpc struct {
	Name        string
	AdminTenant ref
	GuestTenant []ref
	Tags        []string
}

// ipamEntry is an allocation or a subnet.
type ipamEntry struct {
	Name, Purpose string
	Prefix        netip.Prefix
	Tenant, VPC   ref
	Sites         []ref
}

type optionSet struct {
	Name, Description, DomainSearch string
	DNSServers, NTPServers          []netip.Addr
	LeaseTime                       int
	AdditionalOptions               []object
}

func (v *vpc) name() string       { return v.Name }
func (e *ipamEntry) name() string { return e.Name }
func (o *optionSet) name() string { return o.Name }

func (e *ipamEntry) holds(vpc int, p netip.Prefix) bool {
	return e.VPC.ID == vpc && e.Prefix.Bits() <= p.Bits() && e.Prefix.Contains(p.Addr())
}

func (c *Controller) listSites(call) (any, error) {
	policy := "deny"
	if c.quirks.PermitAll {
		policy = "permit"
	}
	return []object{{"id": SiteID, "name": "rack", "aclPolicy": policy}}, nil
}

func (c *Controller) listVPCs(call) (any, error) {
	return rows(c.vpcs, func(id int, v *vpc) object { return object{"name": v.Name, "isDefault": id == c.defaultVPC()} }), nil
}

func (c *Controller) createVPC(r call) (any, error) {
	v := &vpc{}
	err := r.decode(v)
	return save(c, c.vpcs, 0, v, err, checkTenant(v.AdminTenant))
}

func (c *Controller) deleteVPC(r call) (any, error) {
	id := r.id()
	return drop(c.vpcs, id, func(*vpc) bool {
		return id == systemVPC || some(c.allocations, func(e *ipamEntry) bool { return e.VPC.ID == id }) ||
			some(c.vnets, func(v *vnet) bool { return v.VPC.ID == id }) ||
			some(c.nats, func(n *natRule) bool { return n.VPC.ID == id }) || some(c.acls, func(a *acl) bool { return a.VPC.ID == id })
	})
}

// ipamRows lists one VPC's entries, without a filter the default one's.
func (c *Controller) ipamRows(r call, all map[int]*ipamEntry, finish func(*ipamEntry, object) object) []object {
	return rows(all, func(_ int, e *ipamEntry) object {
		if e.VPC.ID != cmp.Or(r.query("filterByVpc"), c.defaultVPC()) {
			return nil
		}
		return finish(e, object{
			"name": e.Name, "prefix": e.Prefix, "purpose": e.Purpose, "vpc": e.VPC,
			"subnet": object{"prefix": e.Prefix.Addr(), "length": e.Prefix.Bits()},
		})
	})
}

func (c *Controller) listAllocations(r call) (any, error) {
	return c.ipamRows(r, c.allocations, func(parent *ipamEntry, shown object) object {
		shown["children"] = c.ipamRows(r, c.subnets, func(e *ipamEntry, child object) object {
			if !parent.holds(e.VPC.ID, e.Prefix) {
				return nil
			}
			return child
		})
		return shown
	}), nil
}

func (c *Controller) listSubnets(r call) (any, error) {
	return c.ipamRows(r, c.subnets, func(_ *ipamEntry, shown object) object { return shown }), nil
}

func (c *Controller) createEntry(r call, all map[int]*ipamEntry, check func(*ipamEntry) error) (any, error) {
	e := &ipamEntry{}
	if err := cmp.Or(r.decode(e), c.place(&e.VPC)); err != nil {
		return nil, err
	}
	overlaps := some(all, func(other *ipamEntry) bool { return other.VPC.ID == e.VPC.ID && other.Prefix.Overlaps(e.Prefix) })
	return save(c, all, 0, e, checkTenant(e.Tenant), check(e),
		refuse(!e.Prefix.IsValid() || e.Prefix != e.Prefix.Masked(), "prefix is invalid"), refuse(overlaps, "%s overlaps another entry", e.Prefix))
}

func (c *Controller) createAllocation(r call) (any, error) {
	return c.createEntry(r, c.allocations, func(e *ipamEntry) error { return refuse(e.Purpose != "", "an allocation has no purpose") })
}

func (c *Controller) createSubnet(r call) (any, error) {
	purposes := []string{"common", "loopback", "management", "load-balancer", "nat", "inactive"}
	return c.createEntry(r, c.subnets, func(e *ipamEntry) error {
		return cmp.Or(checkSites(e.Sites...), refuse(!slices.Contains(purposes, e.Purpose), "purpose is invalid"),
			refuse(!some(c.allocations, func(a *ipamEntry) bool { return a.holds(e.VPC.ID, e.Prefix) }), "%s is in no allocation", e.Prefix))
	})
}

func (c *Controller) deleteAllocation(r call) (any, error) {
	return drop(c.allocations, r.id(), func(a *ipamEntry) bool {
		return some(c.subnets, func(s *ipamEntry) bool { return a.holds(s.VPC.ID, s.Prefix) })
	})
}

func (c *Controller) deleteSubnet(r call) (any, error) {
	return drop(c.subnets, r.id(), func(s *ipamEntry) bool {
		return some(c.vnets, func(v *vnet) bool { return v.routes(s) }) || some(c.acls, func(a *acl) bool { return a.anchoredIn(s) }) ||
			some(c.nats, func(n *natRule) bool { return s.holds(systemVPC, n.external()) })
	})
}

// listHosts has the gateway, without a MAC, and the leases, without a name.
func (c *Controller) listHosts(r call) (any, error) {
	s := c.subnets[r.id()]
	if s == nil {
		return nil, errNotFound
	}
	hosts := []object{}
	for id, v := range c.vnets {
		if !v.routes(s) {
			continue
		}
		hosts = append(hosts, object{"id": id, "address": v.Gateways[0].Prefix.Addr(), "name": v.Name, "type": "vnet", "subnetID": r.id()})
		hosts = append(hosts, rows(v.leases, func(_ int, l lease) object {
			return object{"address": l.address, "name": "", "type": "dhcp", "subnetID": r.id(), "mac": []object{{"address": l.mac, "source": "dhcp", "state": "active"}}}
		})...)
	}
	return hosts, nil
}

func (c *Controller) listOptions(call) (any, error) {
	return rows(c.optionSets, func(id int, o *optionSet) object {
		return object{"name": o.Name, "isDefault": id == defaultOptions, "dnsServers": o.DNSServers, "leaseTime": o.LeaseTime}
	}), nil
}

func (c *Controller) putOptions(r call) (any, error) {
	o := &optionSet{}
	err := r.decode(o)
	return save(c, c.optionSets, r.id(), o, err, refuse(o.LeaseTime <= 0, "leaseTime is invalid"))
}

func (c *Controller) deleteOptions(r call) (any, error) {
	return drop(c.optionSets, r.id(), func(*optionSet) bool {
		return some(c.vnets, func(v *vnet) bool { return v.dhcp() != nil && v.dhcp().OptionSet.ID == r.id() })
	})
}

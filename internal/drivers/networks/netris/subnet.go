package netris

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

const (
	optionsPath = "/api/v2/dhcp-option-set"
	// leaseSeconds is the lease time in the option sets that carry a subnet's DNS servers.
	leaseSeconds = 86400
)

type optionsRow struct {
	named
	IsDefault  bool   `json:"isDefault"`
	DNSServers []word `json:"dnsServers"`
}

// gateway is a V-Net's, as it is read and written.
type gateway struct {
	Prefix      word       `json:"prefix"`
	VLAN        word       `json:"vlan"`
	DHCPEnabled bool       `json:"dhcpEnabled"`
	LeaseCount  number     `json:"dhcpLeaseCount"`
	DHCP        *dhcpRange `json:"dhcp"`
}

type dhcpRange struct {
	Start     word  `json:"start"`
	End       word  `json:"end"`
	OptionSet named `json:"optionSet"`
}

func gatewayFor(s fabric.Subnet, options number) gateway {
	g := gateway{Prefix: word(netip.PrefixFrom(s.Gateway, s.CIDR.Bits()).String()), DHCPEnabled: s.DHCP}
	if s.DHCP {
		g.LeaseCount = 2 // as Netris's own clients send it
		g.DHCP = &dhcpRange{Start: word(s.Gateway.Next().String()), End: word(netipx.PrefixLastIP(s.CIDR).Prev().String()), OptionSet: named{ID: options}}
	}
	return g
}

func (g gateway) serves(want gateway) bool {
	if g.Prefix != want.Prefix || g.DHCPEnabled != want.DHCPEnabled {
		return false
	}
	return !want.DHCPEnabled ||
		g.DHCP != nil && g.DHCP.Start == want.DHCP.Start && g.DHCP.End == want.DHCP.End && g.DHCP.OptionSet.ID == want.DHCP.OptionSet.ID
}

func (v vnetRow) serves(want gateway) bool {
	return v.State == active && len(v.Gateways) == 1 && v.Gateways[0].serves(want)
}

// EnsureSubnet makes an IPAM subnet and a V-Net.
func (d *Driver) EnsureSubnet(ctx context.Context, s fabric.Subnet) error {
	return d.ensure(func(p pass) error {
		vpc, err := p.vpcOf(ctx, s.Network)
		if err != nil {
			return err
		}
		if err := p.ensureRange(ctx, ipamRange{vpc: vpc.ID, name: nameFor(s.ID), prefix: s.CIDR, purpose: "common"}); err != nil {
			return err
		}
		options, err := p.ensureOptions(ctx, s)
		if err != nil {
			return err
		}
		if err := p.ensureVNet(ctx, vpc.ID, s, gatewayFor(s, options)); err != nil {
			return err
		}
		// Only now does the range lead to the V-Net, and no longer to the site.
		if err := p.filtering.Acquire(ctx, 1); err != nil {
			return err
		}
		defer p.filtering.Release(1)
		return p.guardSubnets(ctx, vpc.ID, "")
	})
}

// SegmentRange implements fabric.Segments.
func (d *Driver) SegmentRange() (first, last int) {
	return d.settings.VLANs.First, d.settings.VLANs.Last
}

// SegmentsInUse gives the VLANs of all V-Nets.
func (d *Driver) SegmentsInUse(ctx context.Context) (map[int]bool, error) {
	vnets, err := read[table[vnetRow]](ctx, d.live(), vnetPath)
	used := map[int]bool{}
	for v := range vnets.all {
		used[int(v.VLAN)] = true
	}
	delete(used, 0)
	return used, err
}

// ensureOptions gives a subnet with DNS servers an option set of its own, and any other Netris's default.
func (p pass) ensureOptions(ctx context.Context, s fabric.Subnet) (number, error) {
	if !s.DHCP {
		return 0, nil
	}
	sets, err := read[table[optionsRow]](ctx, p, optionsPath)
	if err != nil {
		return 0, err
	}
	if len(s.DNS) == 0 {
		for set := range sets.all {
			if set.IsDefault {
				return set.ID, nil
			}
		}
		return 0, errors.New("DHCP needs an option set, and Netris has no default one")
	}
	var servers []word
	for _, server := range s.DNS {
		servers = append(servers, word(server.String()))
	}
	name := nameFor(s.ID)
	body := object{
		"name": name, "description": "", "dnsServers": servers, "leaseTime": leaseSeconds,
		"domainSearch": "", "ntpServers": []any{}, "additionalOptions": []any{},
	}
	if len(sets[name]) == 0 {
		return p.create(ctx, optionsPath, body)
	}
	set, err := sets.only("DHCP option set", name)
	if err == nil && !slices.Equal(set.DNSServers, servers) {
		_, err = p.write(ctx, http.MethodPut, at(optionsPath, set.ID), body)
	}
	return set.ID, err
}

func (p pass) ensureVNet(ctx context.Context, vpc number, s fabric.Subnet, want gateway) error {
	name := nameFor(s.ID)
	vnets, err := read[table[vnetRow]](ctx, p, vnetPath)
	if err != nil {
		return err
	}
	found := vnetRow{named: named{Name: word(name)}}
	if len(vnets[name]) == 0 {
		var vlan any = "auto"
		if s.Segment != 0 && p.settings.VLANs.Has(s.Segment) {
			vlan = s.Segment
		}
		for other := range vnets.all {
			if vlan == int(other.VLAN) {
				return fmt.Errorf("VLAN %d is in use by the V-Net %s", s.Segment, other.named)
			}
		}
		found.ID, err = p.create(ctx, vnetPath, object{
			"name": name, "vpc": reference(vpc), "sites": []object{reference(p.settings.SiteID)}, "tenant": reference(p.settings.TenantID),
			"state": active, "vlan": vlan, "gateways": []gateway{want}, "ports": []any{}, "guestTenants": []any{}, "tags": []any{},
		})
	} else {
		found, err = vnets.only("V-Net", name)
	}
	if err != nil || found.serves(want) {
		return err
	}
	// For a new V-Net this is the read-back.
	return p.edit(ctx, found.named, edit{apply: func(v *vnet) bool {
		if v.serves(want) {
			return false
		}
		v.State, v.Gateways = active, []gateway{want}
		v.fields["state"], v.fields["gateways"] = v.State, v.Gateways
		return true
	}})
}

// RemoveSubnet fails while a port is on the V-Net: Metalbus has none there any more.
func (d *Driver) RemoveSubnet(ctx context.Context, s fabric.Subnet) error {
	if err := d.filtering.Acquire(ctx, 1); err != nil {
		return err
	}
	defer d.filtering.Release(1)
	p, name := d.live(), nameFor(s.ID)
	vnets, err := read[table[vnetRow]](ctx, p, vnetPath)
	if err != nil {
		return err
	}
	for _, v := range vnets[name] {
		if v.PortsCount > 0 {
			return fmt.Errorf("the V-Net %s still has %d ports; remove them in Netris", v.named, v.PortsCount)
		}
		if err := p.guardSubnets(ctx, v.VPC.ID, name); err != nil {
			return err
		}
		if err := remove(ctx, p, vnetPath, v); err != nil {
			return err
		}
		d.writers.Delete(v.ID)
		d.leaseSubnets.Delete(v.ID)
		d.members.drop(v.ID)
	}
	// Denials are left if someone else removed the V-Net.
	acls, err := read[table[aclRow]](ctx, p, aclPath)
	if err != nil {
		return err
	}
	if err := p.setACLs(ctx, acls[name], nil, 0); err != nil {
		return err
	}
	if err := removeNamed[optionsRow](ctx, p, optionsPath, optionsPath, name); err != nil {
		return err
	}
	vpcs, err := read[table[named]](ctx, p, vpcPath)
	for _, vpc := range vpcs[nameFor(s.Network.ID)] {
		err = errors.Join(err, removeNamed[ipamRow](ctx, p, inVPC(subnetsPath, vpc.ID), subnetPath, name))
	}
	return err
}

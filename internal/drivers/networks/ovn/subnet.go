package ovn

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strconv"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/switches/ovsdb"
)

func subnetStamp(s fabric.Subnet) stamp { return stamp{"subnet", s.ID} }
func switchOf(s fabric.Subnet) ref      { return subnetSwitch(s.ID) }
func subnetSwitch(id string) ref        { return ref{switches, "subnet-" + id} }
func vlanOf(s fabric.Subnet) ref        { return ref{switchPorts, "localnet-" + s.ID} }
func gatewayOf(s fabric.Subnet) ref     { return ref{routerPorts, "gateway-" + s.ID} }

func gatewayMAC(s fabric.Subnet) net.HardwareAddr { return macOf(gatewayOf(s)) }

// EnsureSubnet implements fabric.Networks.
func (d *Driver) EnsureSubnet(ctx context.Context, s fabric.Subnet) error {
	return failed("build subnet "+s.ID, d.ensureSubnet(ctx, s))
}

func (d *Driver) ensureSubnet(ctx context.Context, s fabric.Subnet) error {
	if err := d.site.checkSubnet(s); err != nil {
		return err
	}
	if vlans := d.site.Switching.VLANs; !vlans.Has(s.Segment) {
		return fmt.Errorf("VLAN %d is outside switching.vlans (%d to %d)", s.Segment, vlans.First, vlans.Last)
	}
	// Only a new subnet asks the switches, so one that is away holds up no other.
	found, err := d.site.north.transact(ctx, vlanOf(s).selectIt())
	if err != nil {
		return err
	}
	if len(found[0]) == 0 {
		ports, err := d.leaves.Ports(ctx)
		if err == nil {
			err = ports.CheckFree(s)
		}
		if err != nil {
			return err
		}
	}
	return d.enforce(ctx, func(e *editor) error {
		found, err := transact(e.Conn, d.site.selectLocalnets(), ovsdb.Select(dnsRecords.name, noted(networkKey, s.Network.ID), "_uuid"))
		if err != nil {
			return err
		}
		learns := true
		for _, port := range found[0] {
			if port.Name == vlanOf(s).name {
				learns = port.Options[learnKey] != "false" // rationLearning decides that.
			} else if port.VLAN.One() == s.Segment {
				return fmt.Errorf("VLAN %d is in use on OVN's port %s", s.Segment, port.Name)
			}
		}
		var names ovsdb.Set[ovsdb.UUID]
		for _, r := range found[1] {
			names = append(names, r.UUID)
		}
		return e.converge(subnetStamp(s), d.site.subnetRows(s, names, learns)...)
	})
}

// subnetRows is given the DNS rows of the whole network.
func (site site) subnetRows(s fabric.Subnet, names ovsdb.Set[ovsdb.UUID], learns bool) []row {
	n := network(s.Network.ID)
	segment := named(switchOf(s), ref{}, ovsdb.Columns{
		"load_balancer": tracker.id(), "copp": n.meters().id(), "dns_records": names,
		"other_config": ovsdb.Map{"fdb_age_threshold": forgetAfter, "ct-zone-limit": strconv.Itoa(site.MaxConnections)},
	})
	segment.notes = ovsdb.Map{networkKey: s.Network.ID}
	addresses, advertised := texts(netip.PrefixFrom(s.Gateway, s.CIDR.Bits())), ovsdb.Map{}
	if s.CIDR6.IsValid() {
		addresses = append(addresses, netip.PrefixFrom(s.Gateway6(), s.CIDR6.Bits()).String())
		if s.DHCP {
			advertised = ovsdb.Map{"address_mode": "dhcpv6_stateful", "send_periodic": "true", "min_interval": "20", "max_interval": "60"}
		}
	}
	// Bound to the active gateway, the port is answered for once. OVN 25.03 keeps its
	// periodic advertisements inside the machine, and answers only hosts that ask.
	rows := plug(n.router(), gatewayOf(s), switchOf(s), ovsdb.Columns{
		"networks": addresses, "ha_chassis_group": gatewayGroup.id(), "ipv6_ra_configs": advertised,
	})
	rows = append(rows, segment, localnet(vlanOf(s), switchOf(s), s.Segment, ovsdb.Map{"network_name": site.PhysicalNetwork, learnKey: strconv.FormatBool(learns)}))
	return append(rows, subnetRules(s)...)
}

// RemoveSubnet implements fabric.Networks.
func (d *Driver) RemoveSubnet(ctx context.Context, s fabric.Subnet) error {
	return failed("remove subnet "+s.ID, d.enforce(ctx, func(e *editor) error { return e.converge(subnetStamp(s)) }))
}

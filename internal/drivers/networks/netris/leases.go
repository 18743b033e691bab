package netris

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

const hostsPath = "/api/v2/ipam/hosts"

// hostRow is an address in use. Only a lease has MACs, and it may have no name.
type hostRow struct {
	named
	Address word `json:"address"`
	MACs    []struct {
		Address string `json:"address"`
	} `json:"mac"`
}

// key is the same for all rows, so that their table keeps Netris's order.
func (hostRow) key() string { return "" }

// Leases lists those of each subnet that has a port. Netris turns a lease into a
// reservation that lasts as long as the V-Net, so each names its subnet.
func (d *Driver) Leases(ctx context.Context) ([]fabric.Lease, error) {
	p := d.live()
	vnets, err := read[table[vnetRow]](ctx, p, vnetPath)
	if err != nil {
		return nil, err
	}
	var all []fabric.Lease
	for v := range vnets.all {
		id := stampIn(v.key())
		if id == "" || v.PortsCount == 0 || !slices.ContainsFunc(v.Gateways, func(g gateway) bool { return g.DHCPEnabled }) {
			continue
		}
		subnet, known := d.leaseSubnets.Load(v.ID)
		if !known {
			if subnet, err = p.ipamSubnet(ctx, v.VPC.ID, id); err != nil {
				return nil, err
			}
			d.leaseSubnets.Store(v.ID, subnet)
		}
		leases, err := p.leasesIn(ctx, subnet.(number), id)
		if err != nil {
			d.leaseSubnets.Delete(v.ID)
			return nil, err
		}
		all = append(all, leases...)
	}
	return all, nil
}

func (p pass) ipamSubnet(ctx context.Context, vpc number, id string) (number, error) {
	subnet, err := readOne[ipamRow](ctx, p, inVPC(subnetsPath, vpc), "IPAM subnet", nameFor(id))
	return subnet.ID, err
}

func (p pass) leasesIn(ctx context.Context, subnet number, id string) (leases []fabric.Lease, err error) {
	hosts, err := read[table[hostRow]](ctx, p, at(hostsPath, subnet))
	for h := range hosts.all {
		address, _, _ := strings.Cut(string(h.Address), "/")
		for _, mac := range h.MACs {
			leases = append(leases, fabric.Lease{MAC: strings.ToLower(mac.Address), Address: address, Subnet: id})
		}
	}
	return leases, err
}

func (p pass) leasedTo(ctx context.Context, vpc number, s fabric.Subnet, mac string) (addresses []netip.Addr, err error) {
	subnet, err := p.ipamSubnet(ctx, vpc, s.ID)
	if err != nil {
		return nil, err
	}
	leases, err := p.leasesIn(ctx, subnet, s.ID)
	for _, lease := range leases {
		if lease.MAC != mac {
			continue
		}
		if address, _ := netip.ParseAddr(lease.Address); s.CIDR.Contains(address) {
			addresses = append(addresses, address)
		}
	}
	return addresses, err
}

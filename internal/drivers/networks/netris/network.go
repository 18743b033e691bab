package netris

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

const (
	vpcPath         = "/api/v2/vpc"
	allocationsPath = "/api/v2/ipam"
	allocationPath  = "/api/v2/ipam/allocation"
	subnetsPath     = "/api/v2/ipam/subnets"
	subnetPath      = "/api/v2/ipam/subnet"
)

// EnsureNetwork makes a VPC with an allocation.
func (d *Driver) EnsureNetwork(ctx context.Context, n fabric.Network) error {
	name := nameFor(n.ID)
	return d.ensure(func(p pass) error {
		vpcs, err := read[table[named]](ctx, p, vpcPath)
		if err != nil {
			return err
		}
		var vpc named
		if len(vpcs[name]) == 0 {
			vpc.ID, err = p.create(ctx, vpcPath, object{"name": name, "adminTenant": reference(d.settings.TenantID), "guestTenant": []any{}, "tags": []any{}})
		} else {
			vpc, err = vpcs.only("VPC", name)
		}
		if err != nil {
			return err
		}
		return p.ensureRange(ctx, ipamRange{vpc: vpc.ID, name: name, prefix: n.CIDR})
	})
}

// RemoveNetwork fails while the VPC holds anything else.
func (d *Driver) RemoveNetwork(ctx context.Context, id string) error {
	p, name := d.live(), nameFor(id)
	vpcs, err := read[table[named]](ctx, p, vpcPath)
	if err != nil {
		return err
	}
	for _, vpc := range vpcs[name] {
		if err := removeNamed[ipamRow](ctx, p, inVPC(allocationsPath, vpc.ID), allocationPath, name); err != nil {
			return err
		}
	}
	return remove(ctx, p, vpcPath, vpcs[name]...)
}

// vpcOf fails if the VPC is missing: what names none goes into the site's default VPC.
func (p pass) vpcOf(ctx context.Context, n fabric.Network) (named, error) {
	return readOne[named](ctx, p, vpcPath, "VPC", nameFor(n.ID))
}

// ipamRange is a subnet or, without a purpose, an allocation.
type ipamRange struct {
	vpc           number
	name, purpose string
	prefix        netip.Prefix
}

func (p pass) ensureRange(ctx context.Context, r ipamRange) error {
	listPath, path := allocationsPath, allocationPath
	body := object{"name": r.name, "prefix": r.prefix, "tenant": reference(p.settings.TenantID), "vpc": reference(r.vpc)}
	if r.purpose != "" {
		listPath, path = subnetsPath, subnetPath
		body["purpose"], body["sites"] = r.purpose, []object{reference(p.settings.SiteID)}
	}
	ranges, err := read[table[ipamRow]](ctx, p, inVPC(listPath, r.vpc))
	if err != nil {
		return err
	}
	if len(ranges[r.name]) == 0 {
		_, err = p.create(ctx, path, body)
		return err
	}
	found, err := ranges.only("IPAM entry", r.name)
	if err == nil && found.Prefix.prefix() != r.prefix {
		return fmt.Errorf("the IPAM entry %s has the prefix %s; set it back to %s in Netris", found.named, found.Prefix, r.prefix)
	}
	return err
}

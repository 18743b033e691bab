package netris

import (
	"context"
	"fmt"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

// Audit lists stamped VPCs, V-Nets with their ports and denials, NAT rules and external addresses.
func (d *Driver) Audit(ctx context.Context) (found []fabric.Stamped, err error) {
	p := d.live()
	vpcs, err := read[table[named]](ctx, p, vpcPath)
	if err != nil {
		return nil, err
	}
	vnets, err := read[table[vnetRow]](ctx, p, vnetPath)
	if err != nil {
		return nil, err
	}
	o, err := p.readOutside(ctx)
	if err != nil {
		return nil, err
	}
	acls, err := read[table[aclRow]](ctx, p, aclPath)
	if err != nil {
		return nil, err
	}
	found = appendStamped(found, "network", "VPC", vpcs)
	found = appendStamped(found, "subnet", "V-Net", vnets)
	found = appendStamped(found, "subnet", "ACL", acls)
	found = appendStamped(found, "translation", "NAT rule", o.rules)
	found = appendStamped(found, "translation", "IPAM subnet", o.addresses)
	for v := range vnets.all {
		id := stampIn(v.key())
		if id == "" {
			continue
		}
		ports, err := d.portsOn(ctx, v)
		if err != nil {
			return nil, err
		}
		for port := range ports {
			found = append(found, fabric.Stamped{Kind: "port", ID: id, Where: fmt.Sprintf("port %d on Netris V-Net %d", port, v.ID)})
		}
	}
	return found, nil
}

func appendStamped[R row](found []fabric.Stamped, kind, what string, rows table[R]) []fabric.Stamped {
	for r := range rows.all {
		if id := stampIn(r.key()); id != "" {
			stamped := fabric.Stamped{Kind: kind, ID: id, Where: fmt.Sprintf("Netris %s %d", what, r.id())}
			if address, ok := any(r).(ipamRow); ok {
				stamped.External = address.Prefix.prefix().Addr()
			}
			found = append(found, stamped)
		}
	}
	return found
}

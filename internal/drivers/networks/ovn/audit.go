package ovn

import (
	"cmp"
	"context"
	"net/netip"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/switches/ovsdb"
)

func selectKind(t table, kind string, columns ...string) ovsdb.Op {
	return ovsdb.Select(t.name, noted(kindKey, kind), append(columns, "_uuid", "external_ids")...)
}

// Audit implements fabric.Auditor.
func (d *Driver) Audit(ctx context.Context) ([]fabric.Stamped, error) {
	listed := []table{routers, switches, nats}
	found, err := d.site.north.transact(ctx, selectKind(routers, "network"), selectKind(switches, "subnet"), selectKind(nats, "translation", "external_ip"))
	if err != nil {
		return nil, err
	}
	var stamps []fabric.Stamped
	for i, records := range found {
		for _, r := range records {
			external, _ := netip.ParseAddr(cmp.Or(r.ExternalIP, r.ExternalIDs[routedKey])) // Not all have one.
			s := stampOf(r)
			stamps = append(stamps, fabric.Stamped{Kind: s.kind, ID: s.id, External: external, Where: "OVN's " + listed[i].name + " " + r.UUID[1]})
		}
	}
	ports, err := d.leaves.Ports(ctx)
	if err != nil {
		return nil, err
	}
	return append(stamps, ports.Stamps()...), nil
}

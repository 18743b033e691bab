package ovn

import (
	"context"
	"net/netip"
	"strings"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/switches/ovsdb"
)

// Probe implements fabric.Prober. OVN can ask a host nothing and keeps no table of
// leases, but it learns the MAC of any frame that gets to a gateway. So one call has it
// forget the port's, and the following ones look whether it has learnt that again. For
// a port that has just been attached, Wire has made the first.
func (d *Driver) Probe(ctx context.Context, s fabric.Subnet, address netip.Addr) (heard bool, err error) {
	port := portAt(s, address)
	found, err := d.site.north.transact(ctx, port.selectIt("addresses"))
	if err != nil || len(found[0]) == 0 {
		return false, failed("listen for "+address.String(), err)
	}
	mac, _, _ := strings.Cut(first(found[0]).Addresses.One(), " ")
	err = d.site.south.session(ctx, func(c *ovsdb.Conn) error {
		datapath, err := transact(c, ovsdb.Select("Datapath_Binding", noted("logical-switch", switchOf(s).id()[1]), "tunnel_key"))
		if err != nil || len(datapath[0]) == 0 {
			return err
		}
		learnt := append(ovsdb.Where("mac", mac), ovsdb.Where("dp_key", first(datapath[0]).TunnelKey)...)
		if _, listening := d.listening.Load(port.name); !listening {
			if err = c.Write(ovsdb.Delete("FDB", learnt)); err == nil {
				d.listening.Store(port.name, true)
			}
			return err
		}
		rows, err := transact(c, ovsdb.Select("FDB", learnt, "_uuid"))
		if heard = err == nil && len(rows[0]) > 0; heard {
			d.listening.Delete(port.name)
		}
		return err
	})
	return heard, failed("listen for "+address.String(), err)
}

// listenAnew begins to listen at a host's new ports, and ends it at those that have
// gone. held are those that it had.
func (d *Driver) listenAnew(ctx context.Context, held []record, w fabric.Wiring) error {
	gone := map[string]bool{}
	for _, port := range held {
		gone[port.Name] = true
	}
	for _, a := range w.Attachments() {
		name := portAt(a.Subnet, a.Address).name
		if !gone[name] {
			d.listening.Delete(name)
			if _, err := d.Probe(ctx, a.Subnet, a.Address); err != nil {
				return err
			}
		}
		delete(gone, name)
	}
	for name := range gone {
		d.listening.Delete(name)
	}
	return nil
}

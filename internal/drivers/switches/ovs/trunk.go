package ovs

import (
	"context"
	"errors"
	"fmt"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/switches/ovsdb"
)

// Trunk is the gateway's bridge, to which it adds a port for each subnet.
type Trunk struct{ bridge }

// NewTrunk contacts nothing.
func NewTrunk(s Settings) (*Trunk, error) {
	if s.OpenFlow != "" {
		return nil, errors.New("openflow: is for switches; the trunk bridge is given no rules")
	}
	b, err := newBridge(s)
	if err != nil {
		return nil, err
	}
	return &Trunk{b}, nil
}

// Port reads a port that Connect made, or fails with ErrNoPort.
func (t *Trunk) Port(ctx context.Context, link string) (fabric.SwitchPort, error) {
	return t.port(ctx, link, ovsdb.Where("name", link))
}

// Connect makes a link of the gateway's an access port in a subnet's VLAN.
func (t *Trunk) Connect(ctx context.Context, link string, vlan int, subnetID string) error {
	want := access{vlan: vlan, subnetID: subnetID}
	return t.session(ctx, func(c *ovsdb.Conn) error {
		err := t.changeOwn(c, link, subnetID, func(p *port) []ovsdb.Op {
			if p != nil {
				return want.update(p)
			}
			device := ovsdb.Insert("Interface", "device", ovsdb.Columns{"name": link})
			return append(t.add("port", want.create(link, row{}, ovsdb.Named("device"))), device)
		})
		if err != nil {
			return err
		}
		found, err := t.read(c, ovsdb.Where("name", link))
		if _, device, _ := found.with(link); len(device.Error) > 0 {
			return fmt.Errorf("ovs-vswitchd, which must run in the gateway's namespace, cannot use link %s: %s", link, device.Error.One())
		}
		return err
	})
}

// Disconnect removes the port that Connect made, if it is there.
func (t *Trunk) Disconnect(ctx context.Context, link, subnetID string) error {
	return t.session(ctx, func(c *ovsdb.Conn) error {
		return t.changeOwn(c, link, subnetID, func(p *port) []ovsdb.Op {
			if p == nil {
				return nil
			}
			return t.remove(p)
		})
	})
}

// changeOwn gives decide the subnet's port, or nil. One that has lost its stamp counts:
// the link's name is the subnet's own.
func (t *Trunk) changeOwn(c *ovsdb.Conn, link, subnetID string, decide func(*port) []ovsdb.Op) error {
	return t.change(c, []string{link}, ovsdb.Where("name", link), func(found ports) ([]ovsdb.Op, error) {
		p, _, err := found.with(link)
		if errors.Is(err, ErrNoPort) {
			return decide(nil), nil
		}
		if err != nil {
			return nil, err
		}
		if stamp := p.ExternalIDs[subnetKey]; stamp != "" && stamp != subnetID {
			return nil, fmt.Errorf("port %s is stamped for subnet %s", p.Name, stamp)
		}
		return decide(p), nil
	})
}

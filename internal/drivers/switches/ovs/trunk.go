package ovs

import (
	"context"
	"fmt"
)

// Trunk is the gateway's bridge, to which it adds a port for each subnet.
type Trunk struct{ bridge }

// NewTrunk contacts nothing.
func NewTrunk(s Settings) (*Trunk, error) {
	b, err := newBridge(s)
	if err != nil {
		return nil, err
	}
	return &Trunk{b}, nil
}

// Connect makes a link of the gateway's an access port in a subnet's VLAN.
func (t *Trunk) Connect(ctx context.Context, link string, vlan int, subnetID string) error {
	want := access{vlan: vlan, subnetID: subnetID}
	return t.session(ctx, func(c *conn) error {
		err := t.change(c, link, func(p *port) ([]op, error) {
			if p != nil {
				return want.update(p), checkStamp(p, subnetID)
			}
			columns := want.columns(nil)
			columns["name"], columns["interfaces"] = link, uuid{"named-uuid", "device"}
			return []op{
				{"op": "insert", "table": "Interface", "uuid-name": "device", "row": map[string]any{"name": link}},
				{"op": "insert", "table": "Port", "uuid-name": "port", "row": columns},
				t.mutatePorts("insert", uuid{"named-uuid", "port"}),
			}, nil
		})
		if err != nil {
			return err
		}
		p, err := t.read(c, link)
		if p != nil && len(p.device.Error) > 0 {
			return fmt.Errorf("ovs-vswitchd, which must run in the gateway's namespace, cannot use link %s: %s", link, p.device.Error.one())
		}
		return err
	})
}

// Disconnect removes the port that Connect made, if it is there.
func (t *Trunk) Disconnect(ctx context.Context, link, subnetID string) error {
	return t.session(ctx, func(c *conn) error {
		return t.change(c, link, func(p *port) ([]op, error) {
			if p == nil {
				return nil, nil
			}
			// The database drops rows that nothing refers to.
			return []op{t.mutatePorts("delete", p.UUID)}, checkStamp(p, subnetID)
		})
	})
}

func (t *Trunk) mutatePorts(mutator string, id uuid) op {
	return op{"op": "mutate", "table": "Bridge", "where": where("name", t.Bridge), "mutations": []any{[]any{"ports", mutator, id}}}
}

// checkStamp passes a port that has lost its stamp: the link's name is the subnet's own.
func checkStamp(p *port, subnetID string) error {
	if stamp := p.ExternalIDs[subnetKey]; stamp != "" && stamp != subnetID {
		return fmt.Errorf("port %s is stamped for subnet %s", p.Name, stamp)
	}
	return nil
}

package ovs

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

// The keys of external_ids that make a stamp.
const (
	subnetKey = "metalbus-subnet"
	hostKey   = "metalbus-host"
)

// ErrNoPort means that the bridge has no port of that name.
var ErrNoPort = errors.New("no such port")

var portColumns = []string{"_uuid", "_version", "name", "interfaces", "tag", "trunks", "vlan_mode", "protected", "external_ids"}

// bridge is what a switch and a trunk have in common.
type bridge struct {
	Settings
	network, address string
}

func (b bridge) session(ctx context.Context, talk func(*conn) error) error {
	if err := converse(ctx, b.network, b.address, talk); err != nil {
		return fmt.Errorf("bridge %s at %s: %w", b.Bridge, b.OVSDB, err)
	}
	return nil
}

var errNoBridge = errors.New("there is no such bridge")

// Ports lists the bridge's ports.
func (b bridge) Ports(ctx context.Context) (ports []fabric.SwitchPort, err error) {
	err = b.session(ctx, func(c *conn) error {
		rows, err := c.transact(selectRows("Bridge", where("name", b.Bridge), "ports"), selectRows("Port", everyRow, portColumns...))
		if err != nil {
			return err
		}
		if len(rows[0]) == 0 {
			return errNoBridge
		}
		members := map[uuid]bool{}
		for _, id := range rows[0][0].Ports {
			members[id] = true
		}
		for _, port := range rows[1] {
			if members[port.UUID] {
				ports = append(ports, b.describe(port))
			}
		}
		return nil
	})
	return ports, err
}

// Port reads one port, or fails with ErrNoPort.
func (b bridge) Port(ctx context.Context, name string) (found fabric.SwitchPort, err error) {
	err = b.session(ctx, func(c *conn) error {
		p, err := b.read(c, name)
		if err != nil {
			return err
		}
		if p == nil {
			return fmt.Errorf("%w: %s", ErrNoPort, name)
		}
		found = b.describe(p.row)
		return nil
	})
	return found, err
}

func (b bridge) describe(port row) fabric.SwitchPort {
	p := fabric.SwitchPort{Name: port.Name, VLAN: port.Tag.one(), SubnetID: port.ExternalIDs[subnetKey], HostID: port.ExternalIDs[hostKey]}
	if !slices.Contains(b.Uplinks, port.Name) && len(port.Trunks) > 0 {
		p.Tagged = port.Trunks
	}
	return p
}

// port is a Port row, with the Interface row of the same name, if there is one.
type port struct {
	row
	device row
}

// read returns nil if there is no such port.
func (b bridge) read(c *conn, name string) (*port, error) {
	rows, err := c.transact(
		selectRows("Bridge", where("name", b.Bridge), "ports"),
		selectRows("Port", where("name", name), portColumns...),
		selectRows("Interface", where("name", name), "_uuid", "type", "error"),
	)
	switch {
	case err != nil:
		return nil, err
	case len(rows[0]) == 0:
		return nil, errNoBridge
	case len(rows[1]) == 0:
		return nil, nil
	case !slices.Contains(rows[0][0].Ports, rows[1][0].UUID):
		return nil, fmt.Errorf("port %s is on another bridge", name)
	}
	return &port{row: rows[1][0], device: set[row](rows[2]).one()}, nil
}

// change writes what decide asks for, if the port is still as decide saw it, and
// waits until the switch has put that in force.
func (b bridge) change(c *conn, name string, decide func(*port) ([]op, error)) error {
	// An earlier call may have given up with its write still on the way. Taking
	// the port's lock from its session makes that write fail.
	lock := fmt.Sprintf("metalbus_%x", sha256.Sum256([]byte(name)))
	if err := c.call("steal", []any{lock}, new(any)); err != nil {
		return err
	}
	for range 5 {
		p, err := b.read(c, name)
		if err != nil {
			return err
		}
		writes, err := decide(p)
		if err != nil {
			return err
		}
		if len(writes) > 0 {
			_, err = c.transact(slices.Concat(guards(lock, p), writes, []op{
				{"op": "mutate", "table": "Open_vSwitch", "where": everyRow, "mutations": []any{[]any{"next_cfg", "+=", 1}}},
			})...)
		}
		// Even with nothing to write, an earlier call's write may not be in force yet.
		if err == nil {
			return awaitSwitch(c)
		}
		if !errors.Is(err, errChanged) {
			return err
		}
	}
	return fmt.Errorf("port %s: %w", name, errChanged)
}

func guards(lock string, p *port) []op {
	ops := []op{{"op": "assert", "lock": lock}}
	if p == nil {
		return ops // Names are unique, so a second insert fails by itself.
	}
	return append(ops, op{
		"op": "wait", "timeout": 0, "table": "Port", "where": where("_uuid", p.UUID),
		"columns": []string{"_version"}, "until": "==", "rows": []any{map[string]any{"_version": p.Version}},
	})
}

// awaitSwitch returns once ovs-vswitchd has applied all that is in the database now.
func awaitSwitch(c *conn) error {
	progress := selectRows("Open_vSwitch", everyRow, "next_cfg", "cur_cfg")
	rows, err := c.transact(progress)
	if err != nil {
		return err
	}
	state := set[row](rows[0]).one()
	for goal := state.NextConfig; state.CurrentConfig < goal; state = set[row](rows[1]).one() {
		rows, err = c.transact(op{
			"op": "wait", "table": "Open_vSwitch", "where": everyRow,
			"columns": []string{"cur_cfg"}, "until": "!=", "rows": []any{map[string]any{"cur_cfg": state.CurrentConfig}},
		}, progress)
		if err != nil {
			return fmt.Errorf("the change is stored but not in force (is ovs-vswitchd running?): %w", err)
		}
	}
	return nil
}

// access is a port that carries one VLAN, untagged, and drops tagged frames.
type access struct {
	vlan             int
	protected        bool
	subnetID, hostID string
}

// externalIDs keeps the keys that are not ours.
func (a access) externalIDs(old dictionary) dictionary {
	ids := dictionary{}
	maps.Copy(ids, old)
	for key, value := range map[string]string{subnetKey: a.subnetID, hostKey: a.hostID} {
		if ids[key] = value; value == "" {
			delete(ids, key)
		}
	}
	return ids
}

func (a access) columns(old dictionary) map[string]any {
	return map[string]any{
		"vlan_mode": "access", "tag": a.vlan, "trunks": []any{"set", []int{}},
		"protected": a.protected, "external_ids": a.externalIDs(old),
	}
}

// update is empty if the port is right.
func (a access) update(p *port) []op {
	if p.Mode.one() == "access" && p.Tag.one() == a.vlan && len(p.Trunks) == 0 &&
		p.Protected == a.protected && maps.Equal(p.ExternalIDs, a.externalIDs(p.ExternalIDs)) {
		return nil
	}
	return []op{{"op": "update", "table": "Port", "where": where("_uuid", p.UUID), "row": a.columns(p.ExternalIDs)}}
}

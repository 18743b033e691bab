package ovs

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/switches/ovsdb"
)

// ErrNoPort means that the bridge has no port of that name.
var ErrNoPort = errors.New("no such port")

var errNoBridge = errors.New("there is no such bridge")

// bridge is what a switch and a trunk have in common.
type bridge struct {
	Settings
	database, openFlow ovsdb.Address
}

func (b bridge) session(ctx context.Context, talk func(*ovsdb.Conn) error) error {
	if err := ovsdb.Session(ctx, b.database, "Open_vSwitch", talk); err != nil {
		return fmt.Errorf("bridge %s at %s: %w", b.Bridge, b.OVSDB, err)
	}
	return nil
}

// port is a Port row with its Interface rows, which are what cables end in. A bond has several.
type port struct {
	row
	members []row
	// foreign is true if it is on another bridge.
	foreign bool
}

func (p *port) memberNames() (names []string) {
	for _, member := range p.members {
		names = append(names, member.Name)
	}
	return names
}

// ports is what one read found.
type ports []*port

// read finds the ports that meet conditions on their names, and their members' names.
func (b bridge) read(c *ovsdb.Conn, which ovsdb.Conditions) (found ports, err error) {
	rows, err := ovsdb.Transact[row](c,
		ovsdb.Select("Bridge", ovsdb.Where("name", b.Bridge), "ports"),
		ovsdb.Select("Port", which, portColumns...),
		ovsdb.Select("Interface", which, interfaceColumns...),
	)
	if err != nil {
		return nil, err
	}
	if len(rows[0]) == 0 {
		return nil, errNoBridge
	}
	own, interfaces := map[ovsdb.UUID]bool{}, map[ovsdb.UUID]row{}
	for _, id := range rows[0][0].Ports {
		own[id] = true
	}
	for _, r := range rows[2] {
		interfaces[r.UUID] = r
	}
	for _, r := range rows[1] {
		p := &port{row: r, foreign: !own[r.UUID]}
		for _, id := range r.Interfaces {
			p.members = append(p.members, interfaces[id])
		}
		found = append(found, p)
	}
	return found, nil
}

// with finds the port that has a member of this name, or fails with ErrNoPort.
func (all ports) with(name string) (*port, row, error) {
	for _, p := range all {
		if i := slices.Index(p.memberNames(), name); i >= 0 && p.foreign {
			return nil, row{}, fmt.Errorf("port %s is on another bridge", name)
		} else if i >= 0 {
			return p, p.members[i], nil
		}
	}
	if slices.ContainsFunc(all, func(p *port) bool { return p.Name == name }) {
		return nil, row{}, fmt.Errorf("port %s is left alone, as it is a bond: name the member that the cable ends in", name)
	}
	return nil, row{}, fmt.Errorf("%w: %s", ErrNoPort, name)
}

// Ports lists the bridge's ports.
func (b bridge) Ports(ctx context.Context) (listed []fabric.SwitchPort, err error) {
	err = b.session(ctx, func(c *ovsdb.Conn) error {
		all, err := b.read(c, ovsdb.EveryRow)
		for _, p := range all {
			for _, member := range p.members {
				if !p.foreign {
					listed = append(listed, b.describe(p, member.Name))
				}
			}
		}
		return err
	})
	return listed, err
}

func (b bridge) port(ctx context.Context, name string, among ovsdb.Conditions) (found fabric.SwitchPort, err error) {
	err = b.session(ctx, func(c *ovsdb.Conn) error {
		all, err := b.read(c, among)
		if err != nil {
			return err
		}
		p, _, err := all.with(name)
		if err == nil {
			found = b.describe(p, name)
		}
		return err
	})
	return found, err
}

func (b bridge) isUplink(p *port) bool {
	return slices.ContainsFunc(append(p.memberNames(), p.Name), func(name string) bool { return slices.Contains(b.Uplinks, name) })
}

func (b bridge) describe(p *port, member string) fabric.SwitchPort {
	found := readStamp(p.ExternalIDs)
	found.Name, found.VLAN = member, p.Tag.One()
	if len(p.members) > 1 {
		found.Bond = slices.Sorted(slices.Values(p.memberNames()))
	}
	for _, vlan := range p.Trunks {
		if vlan != found.VLAN && !b.isUplink(p) {
			found.Tagged = append(found.Tagged, vlan)
		}
	}
	return found
}

// change writes what decide asks for, and waits until the switch has put that in force.
// An earlier call for any of the names, which gave up with its write still on the way,
// can no longer write.
func (b bridge) change(c *ovsdb.Conn, names []string, among ovsdb.Conditions, decide func(ports) ([]ovsdb.Op, error)) error {
	var fences []ovsdb.Op
	for _, name := range names {
		stillHeld, err := c.Steal(name)
		if err != nil {
			return err
		}
		fences = append(fences, stillHeld)
	}
	for range 5 {
		all, err := b.read(c, among)
		if err != nil {
			return err
		}
		writes, err := decide(all)
		if err != nil {
			return err
		}
		if len(writes) > 0 {
			err = c.Write(append(slices.Concat(fences, writes), ovsdb.Mutate("Open_vSwitch", ovsdb.EveryRow, "next_cfg", "+=", 1))...)
		}
		// Even with nothing to write, an earlier call's write may not be in force yet.
		if err == nil {
			return awaitSwitch(c)
		}
		if !errors.Is(err, ovsdb.ErrChanged) {
			return err
		}
	}
	return fmt.Errorf("port %s: %w", names[0], ovsdb.ErrChanged)
}

// add puts a new port on the bridge. Names are unique, so a second one fails by itself.
func (b bridge) add(rowName string, columns ovsdb.Columns) []ovsdb.Op {
	return []ovsdb.Op{
		ovsdb.Insert("Port", rowName, columns),
		ovsdb.Mutate("Bridge", ovsdb.Where("name", b.Bridge), "ports", "insert", ovsdb.Named(rowName)),
	}
}

// remove takes a port off the bridge. The database drops rows that nothing refers to.
func (b bridge) remove(p *port) []ovsdb.Op {
	return []ovsdb.Op{
		ovsdb.Unchanged("Port", p.UUID, p.Version),
		ovsdb.Mutate("Bridge", ovsdb.Where("name", b.Bridge), "ports", "delete", p.UUID),
	}
}

// awaitSwitch returns once ovs-vswitchd has applied all that is in the database now.
func awaitSwitch(c *ovsdb.Conn) error {
	progress := ovsdb.Select("Open_vSwitch", ovsdb.EveryRow, "next_cfg", "cur_cfg")
	rows, err := ovsdb.Transact[row](c, progress)
	if err != nil {
		return err
	}
	state := ovsdb.Set[row](rows[0]).One()
	for goal := state.NextConfig; state.CurrentConfig < goal; state = ovsdb.Set[row](rows[1]).One() {
		rows, err = ovsdb.Transact[row](c, ovsdb.AwaitChange("Open_vSwitch", "cur_cfg", state.CurrentConfig), progress)
		if err != nil {
			return fmt.Errorf("the change is stored but not in force (is ovs-vswitchd running?): %w", err)
		}
	}
	return nil
}

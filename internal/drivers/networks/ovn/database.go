package ovn

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/metalbus/metalbus/internal/drivers/switches/ovsdb"
)

// database is one database, on one server or on those of a cluster.
type database struct {
	name    string
	servers []ovsdb.Address
}

// record holds the columns that are read, of any table.
type record struct {
	UUID        ovsdb.UUID `json:"_uuid"`
	Name        string     `json:"name"`
	ExternalIDs ovsdb.Map  `json:"external_ids"`
	Options     ovsdb.Map  `json:"options"`
	OtherConfig ovsdb.Map  `json:"other_config"`
	// Change counts the changes: those made in NB_Global, and those that have come through elsewhere.
	Change int64 `json:"nb_cfg"`

	// Logical_Switch_Port and NAT
	VLAN       ovsdb.Set[int]    `json:"tag_request"`
	Addresses  ovsdb.Set[string] `json:"addresses"`
	ExternalIP string            `json:"external_ip"`
	// Port_Binding, Chassis_Private and Datapath_Binding
	Chassis   ovsdb.Set[ovsdb.UUID] `json:"chassis"`
	Datapath  ovsdb.UUID            `json:"datapath"`
	TunnelKey int                   `json:"tunnel_key"`
	// FDB
	DatapathKey int `json:"dp_key"`
	// A gateway's Bridge, Port and Interface
	Ports      ovsdb.Set[ovsdb.UUID] `json:"ports"`
	Interfaces ovsdb.Set[ovsdb.UUID] `json:"interfaces"`
	Type       string                `json:"type"`
	LinkState  ovsdb.Set[string]     `json:"link_state"`
	BFD        ovsdb.Map             `json:"bfd_status"`
}

func transact(c *ovsdb.Conn, ops ...ovsdb.Op) ([][]record, error) {
	return ovsdb.Transact[record](c, ops...)
}

// first is zero if there is no record.
func first(records []record) record { return ovsdb.Set[record](records).One() }

// answerWithin is how long a server has to say that it leads, before the next is tried.
const answerWithin = 5 * time.Second

// session talks to the leader, since another server of a cluster may lag.
func (db database) session(ctx context.Context, talk func(*ovsdb.Conn) error) error {
	var refusals []error
	for _, server := range db.servers {
		ctx, cancel := context.WithCancel(ctx)
		impatience, leads := time.AfterFunc(answerWithin, cancel), false
		if len(db.servers) == 1 {
			impatience.Stop()
		}
		err := ovsdb.Session(ctx, server, db.name, func(c *ovsdb.Conn) error {
			if err := db.checkLeader(c); err != nil {
				return err
			}
			leads = true
			impatience.Stop()
			return talk(c)
		})
		cancel()
		if leads {
			return failed(db.name, err)
		}
		refusals = append(refusals, failed(db.name+" at "+server.String(), err))
	}
	return errors.Join(refusals...)
}

func (db database) checkLeader(c *ovsdb.Conn) error {
	var results []struct {
		Rows []struct{ Leader, Connected bool }
	}
	ask := ovsdb.Select("Database", ovsdb.Where("name", db.name), "leader", "connected")
	switch err := c.Call("transact", []any{"_Server", ask}, &results); {
	case err != nil:
		return err
	case len(results) == 0 || len(results[0].Rows) == 0:
		return errors.New("the server has no such database")
	case !results[0].Rows[0].Leader || !results[0].Rows[0].Connected:
		return errors.New("the server does not lead its cluster: list them all")
	}
	return nil
}

// transact makes one transaction in a session of its own.
func (db database) transact(ctx context.Context, ops ...ovsdb.Op) (found [][]record, err error) {
	err = db.session(ctx, func(c *ovsdb.Conn) error {
		found, err = transact(c, ops...)
		return err
	})
	return found, err
}

var (
	countChange  = ovsdb.Mutate("NB_Global", ovsdb.EveryRow, "nb_cfg", "+=", 1)
	selectGlobal = ovsdb.Select("NB_Global", ovsdb.EveryRow, "nb_cfg", "options")
	selectActive = ovsdb.Select("Port_Binding", ovsdb.Where("logical_port", boundName(edgeUplink)), "chassis")
	selectFollow = ovsdb.Select("Chassis_Private", ovsdb.EveryRow, "name", "chassis", "nb_cfg")
)

// edit runs work, which reads and writes the northbound database, while no other does.
func (d *Driver) edit(ctx context.Context, work func(*editor) error) error {
	select {
	case d.turn <- struct{}{}:
		defer func() { <-d.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	return d.site.north.session(ctx, func(c *ovsdb.Conn) error {
		fence, err := c.Steal("northbound")
		if err != nil {
			return err
		}
		return work(&editor{Conn: c, fence: fence})
	})
}

// enforce is edit, and returns once the result is in force.
func (d *Driver) enforce(ctx context.Context, work func(*editor) error) error {
	var state [][]record
	err := d.edit(ctx, func(e *editor) (err error) {
		if err = work(e); err == nil {
			state, err = transact(e.Conn, selectGlobal, edgeRouter.selectIt())
		}
		return err
	})
	// Even with nothing written, an earlier call's write may not be in force yet.
	if err != nil || len(state[1]) == 0 {
		return err
	}
	// OVN's own count of what is in force waits for every chassis, a dead one too. A
	// gateway that is not active forwards nothing, and reads the database to take over.
	why := "the southbound database does not answer"
	err = d.site.south.poll(ctx, []ovsdb.Op{selectActive, selectFollow}, func(found [][]record) bool {
		why = "no gateway is active"
		for _, chassis := range found[1] {
			if active := first(found[0]).Chassis; len(active) > 0 && chassis.Chassis.One() == active.One() {
				why = "it has not reached gateway " + chassis.Name + ": check ovn-northd, and ovn-controller there"
				return chassis.Change >= first(state[0]).Change
			}
		}
		return false
	})
	return failed(fmt.Sprintf("the change is stored but not in force (%s)", why), err)
}

// poll reads until done says so.
func (db database) poll(ctx context.Context, ops []ovsdb.Op, done func([][]record) bool) error {
	return db.session(ctx, func(c *ovsdb.Conn) error {
		for pause := 10 * time.Millisecond; ; pause = min(pause*3/2, 250*time.Millisecond) {
			if found, err := transact(c, ops...); err != nil || done(found) {
				return err
			}
			select {
			case <-time.After(pause):
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	})
}

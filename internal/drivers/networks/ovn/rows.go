package ovn

import (
	"fmt"
	"maps"
	"slices"

	"github.com/google/uuid"

	"github.com/metalbus/metalbus/internal/drivers/switches/ovsdb"
)

// table is one of the northbound database. A row of a table that has a holder lasts
// only while a row of that one lists it.
type table struct{ name, holder, column string }

var (
	switches     = table{name: "Logical_Switch"}
	switchPorts  = table{"Logical_Switch_Port", "Logical_Switch", "ports"}
	acls         = table{"ACL", "Logical_Switch", "acls"}
	routers      = table{name: "Logical_Router"}
	routerPorts  = table{"Logical_Router_Port", "Logical_Router", "ports"}
	routes       = table{"Logical_Router_Static_Route", "Logical_Router", "static_routes"}
	policies     = table{"Logical_Router_Policy", "Logical_Router", "policies"}
	nats         = table{"NAT", "Logical_Router", "nat"}
	haGroups     = table{name: "HA_Chassis_Group"}
	haMembers    = table{"HA_Chassis", "HA_Chassis_Group", "ha_chassis"}
	balancers    = table{name: "Load_Balancer"}
	dhcpOptions  = table{name: "DHCP_Options"}
	dnsRecords   = table{name: "DNS"}
	portGroups   = table{name: "Port_Group"}
	meters       = table{name: "Meter"}
	meterBands   = table{name: "Meter_Band"}
	meterChoices = table{name: "Copp"}

	tables = []table{
		switches, switchPorts, acls, routers, routerPorts, routes, policies, nats, haGroups, haMembers,
		balancers, dhcpOptions, dnsRecords, portGroups, meters, meterBands, meterChoices,
	}
)

// ref identifies a row. Its UUID follows from its name, so rows refer to one another
// without a search, and two owners that want one name find out.
type ref struct {
	table table
	name  string
}

var rowNamespace = uuid.NewSHA1(uuid.NameSpaceDNS, []byte("ovn.metalbus.io"))

func (r ref) id() ovsdb.UUID {
	return ovsdb.UUID{"uuid", uuid.NewSHA1(rowNamespace, []byte(r.table.name+" "+r.name)).String()}
}

func (r ref) where() ovsdb.Conditions { return ovsdb.Where("_uuid", r.id()) }

func (r ref) selectIt(columns ...string) ovsdb.Op {
	return ovsdb.Select(r.table.name, r.where(), append(columns, "external_ids")...)
}

// The keys of external_ids.
const (
	kindKey    = "metalbus-kind"
	idKey      = "metalbus-id"
	networkKey = "metalbus-network"
)

// stamp says whose a row is.
type stamp struct{ kind, id string }

func stampOf(r record) stamp { return stamp{r.ExternalIDs[kindKey], r.ExternalIDs[idKey]} }

func (s stamp) where() ovsdb.Conditions {
	return ovsdb.Including("external_ids", ovsdb.Map{kindKey: s.kind, idKey: s.id})
}

func noted(key, value string) ovsdb.Conditions {
	return ovsdb.Including("external_ids", ovsdb.Map{key: value})
}

// row is a row as it should be. Columns that it does not name are left alone.
type row struct {
	ref
	columns ovsdb.Columns
	// holder is set if the table has one.
	holder ref
	// listedIn are other rows that are to refer to it.
	listedIn []listing
	// notes go in external_ids, beside the stamp.
	notes ovsdb.Map
	// owner is set for a row that several need, and none of them removes.
	owner stamp
}

// listing is a column of some rows.
type listing struct {
	table, column string
	where         ovsdb.Conditions
}

func (r row) listings() []listing {
	if r.table.holder == "" {
		return r.listedIn
	}
	return append([]listing{{r.table.holder, r.table.column, r.holder.where()}}, r.listedIn...)
}

// editor is a session that may write.
type editor struct {
	*ovsdb.Conn
	fence ovsdb.Op
}

// write makes a change, unless there is none.
func (e *editor) write(ops ...ovsdb.Op) error {
	if len(ops) == 0 {
		return nil
	}
	return e.Write(slices.Concat([]ovsdb.Op{e.fence}, ops, []ovsdb.Op{countChange})...)
}

// converge leaves an owner with these rows and no others, in one transaction. It
// writes nothing if they are right.
func (e *editor) converge(owner stamp, rows ...row) error {
	ops, err := e.plan(owner, rows)
	if err != nil {
		return err
	}
	return e.write(ops...)
}

// plan gives what converge writes.
func (e *editor) plan(owner stamp, rows []row) ([]ovsdb.Op, error) {
	rows = stamped(owner, rows)
	var reads []ovsdb.Op
	for _, t := range tables {
		reads = append(reads, ovsdb.Select(t.name, owner.where(), "_uuid"))
	}
	for _, r := range rows {
		reads = append(reads, r.reads()...)
	}
	found, err := transact(e.Conn, reads...)
	if err != nil {
		return nil, err
	}
	next := func() (records []record) {
		records, found = found[0], found[1:]
		return records
	}
	wanted := map[ovsdb.UUID]bool{}
	for _, r := range rows {
		wanted[r.id()] = true
	}
	var writes, lists []ovsdb.Op
	var unlisted bool
	for _, t := range tables {
		for _, old := range next() {
			if !wanted[old.UUID] {
				writes = append(writes, t.remove(old.UUID)...)
			}
		}
	}
	for _, r := range rows {
		present, right := next(), next()
		switch other := stampOf(first(present)); {
		case len(present) == 0:
			writes = append(writes, ovsdb.Op{"op": "insert", "table": r.table.name, "uuid": r.id()[1], "row": r.columns})
		case other != r.owner && other != stamp{}:
			return nil, fmt.Errorf("%s is in use, for %s %s", r.name, other.kind, other.id)
		case len(right) == 0:
			writes = append(writes, ovsdb.Update(r.table.name, r.where(), r.columns))
		}
		// The database would drop the row, and say nothing.
		if r.table.holder != "" && len(next()) == 0 && !wanted[r.holder.id()] {
			return nil, fmt.Errorf("%s is not built yet", r.holder.name)
		}
		for _, l := range r.listings() {
			unlisted = len(next()) > 0 || unlisted
			lists = append(lists, ovsdb.Mutate(l.table, l.where, l.column, "insert", r.id()))
		}
	}
	if len(writes) == 0 && !unlisted {
		return nil, nil
	}
	return append(writes, lists...), nil
}

// stamped completes each row's columns, and drops repeats.
func stamped(owner stamp, rows []row) (complete []row) {
	seen := map[ref]bool{}
	for _, r := range rows {
		if r.owner == (stamp{}) {
			r.owner = owner
		}
		ids := ovsdb.Map{kindKey: r.owner.kind, idKey: r.owner.id}
		maps.Copy(ids, r.notes)
		r.columns["external_ids"] = ids
		if !seen[r.ref] {
			seen[r.ref], complete = true, append(complete, r)
		}
	}
	return complete
}

// reads asks whether the row is there, whether it is right, whether its holder is
// there, and for each listing which rows lack it.
func (r row) reads() []ovsdb.Op {
	right := r.where()
	for column, value := range r.columns {
		right = append(right, [3]any{column, "==", value})
	}
	ops := []ovsdb.Op{r.selectIt(), ovsdb.Select(r.table.name, right, "_uuid")}
	if r.table.holder != "" {
		ops = append(ops, r.holder.selectIt())
	}
	for _, l := range r.listings() {
		ops = append(ops, ovsdb.Select(l.table, append(slices.Clone(l.where), [3]any{l.column, "excludes", r.id()}), "_uuid"))
	}
	return ops
}

// mentions are the columns that refer to a table's rows without holding them. The database
// should clear those by itself, but has been seen not to, and a UUID here is used again.
var mentions = map[table]listing{
	dnsRecords:  {table: switches.name, column: "dns_records"},
	balancers:   {table: switches.name, column: "load_balancer"},
	switchPorts: {table: portGroups.name, column: "ports"},
}

func (t table) remove(id ovsdb.UUID) []ovsdb.Op {
	var ops []ovsdb.Op
	for _, l := range []listing{{table: t.holder, column: t.column}, mentions[t]} {
		if l.table != "" {
			ops = append(ops, ovsdb.Mutate(l.table, ovsdb.Including(l.column, id), l.column, "delete", id))
		}
	}
	return append(ops, ovsdb.Delete(t.name, ovsdb.Where("_uuid", id)))
}

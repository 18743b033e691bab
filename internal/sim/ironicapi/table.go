package ironicapi

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/internal/sim/store"
)

// record is a JSON object. Objects inside one are replaced and never edited,
// so that an answer can be encoded after the lock is let go.
type record map[string]any

func (r record) text(key string) string { v, _ := r[key].(string); return v }

func (r record) flag(key string) bool { v, _ := r[key].(bool); return v }

func (r record) object(key string) record { v, _ := r[key].(map[string]any); return v }

// with gives a copy in which key is set, or removed if value is nil.
func (r record) with(key string, value any) map[string]any {
	out := map[string]any{}
	maps.Copy(out, r)
	out[key] = value
	if value == nil {
		delete(out, key)
	}
	return out
}

// row is a node, port or port group. Fields leaves out what has its default.
type row struct {
	ID     int64  `json:"id"`
	Fields record `json:"fields"`
	// Steps is what the conductor is doing to a node; the last one is running.
	Steps []string `json:"steps,omitempty"`
	// Boot is true if the deploy under way ends by starting the system.
	Boot bool `json:"boot,omitempty"`
	// CleanSteps are those of the cleaning under way.
	CleanSteps []string `json:"cleanSteps,omitempty"`
	// History has the latest entries of the node's history, oldest first.
	History []record `json:"history,omitempty"`
	// Found is the state of the parts at the last inspection. Without one it is nil.
	Found hardware.PartStates `json:"found,omitzero"`
	// SyncDue is true if the next power sync has something to do.
	SyncDue bool `json:"syncDue,omitempty"`

	stepTimer, syncTimer *time.Timer
}

func (r *row) uuid() string { return r.Fields.text("uuid") }

func (r *row) state() string { return r.Fields.text("provision_state") }

// table is the rows of one kind, in the order in which they were made.
type table struct {
	*schema
	db     *store.DB
	rows   []*row
	unique map[[2]string]*row
	// ofNode gives the ports or port groups of each node.
	ofNode map[string][]*row
	lastID int64
}

func openTable(db *store.DB, s *schema) (*table, error) {
	t := &table{schema: s, db: db, unique: map[[2]string]*row{}, ofNode: map[string][]*row{}}
	var err error
	t.rows, err = store.Load[row](db, s.plural)
	for _, r := range t.rows {
		t.index(r)
		t.lastID = r.ID
	}
	return t, err
}

func (t *table) index(r *row) {
	for key := range t.duplicate {
		if value := r.Fields.text(key); value != "" {
			t.unique[[2]string{key, value}] = r
		}
	}
	if node := r.Fields.text("node_uuid"); node != "" {
		i, _ := position(t.ofNode[node], r)
		t.ofNode[node] = slices.Insert(t.ofNode[node], i, r)
	}
}

func (t *table) unindex(r *row) {
	for key := range t.duplicate {
		delete(t.unique, [2]string{key, r.Fields.text(key)})
	}
	if node := r.Fields.text("node_uuid"); node != "" {
		if t.ofNode[node] = without(t.ofNode[node], r); len(t.ofNode[node]) == 0 {
			delete(t.ofNode, node)
		}
	}
}

func position(rows []*row, r *row) (int, bool) {
	return slices.BinarySearchFunc(rows, r, func(a, b *row) int { return cmp.Compare(a.ID, b.ID) })
}

func without(rows []*row, r *row) []*row {
	i, _ := position(rows, r)
	return slices.Delete(rows, i, i+1)
}

func (t *table) by(key, value string) *row { return t.unique[[2]string{key, value}] }

// find looks a row up by UUID or name.
func (t *table) find(ident string, version int) (*row, error) {
	r := t.by("uuid", strings.ToLower(ident))
	if uuid.Validate(ident) != nil && version >= t.fields["name"].since {
		r = t.by("name", ident)
	}
	if r == nil {
		return nil, refuse(http.StatusNotFound, "%s %s could not be found.", t.title, ident)
	}
	return r, nil
}

func (t *table) checkUnique(fields record, self *row) error {
	for key, text := range t.duplicate {
		if other := t.by(key, fields.text(key)); other != nil && other != self {
			return conflict(text, fields.text(key))
		}
	}
	return nil
}

func (t *table) insert(fields record, now string) (*row, error) {
	if fields.text("uuid") == "" {
		fields["uuid"] = uuid.NewString()
	}
	if err := t.checkUnique(fields, nil); err != nil {
		return nil, err
	}
	fields["created_at"] = now
	t.lastID++
	r := &row{ID: t.lastID, Fields: fields}
	t.rows = append(t.rows, r)
	t.index(r)
	t.save(r)
	return r, nil
}

// set changes fields. A nil value returns one to its default.
func (t *table) set(r *row, changes record, now string) {
	t.unindex(r)
	for key, value := range changes {
		if r.Fields[key] = value; value == nil {
			delete(r.Fields, key)
		}
	}
	r.Fields["updated_at"] = now
	t.index(r)
	t.save(r)
}

func (t *table) save(r *row) { t.db.Put(t.plural, store.Number(r.ID), r) }

func (t *table) remove(r *row) {
	t.unindex(r)
	t.rows = without(t.rows, r)
	t.db.Put(t.plural, store.Number(r.ID), nil)
}

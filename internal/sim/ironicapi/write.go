package ironicapi

import (
	"encoding/json"
	"reflect"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"

	"github.com/metalbus/metalbus/internal/sim/store"
)

// parse gives the stored form of a field's value.
func (t *table) parse(key string, value any) (any, error) {
	if value == nil {
		return nil, nil
	}
	parsed, err := t.fields[key].parse(value)
	if err != nil {
		return nil, invalid("Schema error for %s: %s: %v", strings.ToLower(t.title), key, err)
	}
	return parsed, nil
}

// newFields checks the body of a POST.
func (t *table) newFields(c *call) (record, error) {
	var body record
	if store.Decode(c.body, &body) != nil {
		return nil, invalid("The request's body is not a JSON object")
	}
	fields := record{}
	for key, value := range body {
		f := t.fields[key]
		if f.parse == nil || f.late {
			return nil, invalid("Additional properties are not allowed ('%s' was unexpected)", key)
		}
		if f.since > c.version {
			return nil, errNotAcceptable
		}
		parsed, err := t.parse(key, value)
		if err != nil {
			return nil, err
		}
		if parsed != nil {
			fields[key] = parsed
		}
	}
	for _, key := range t.required {
		if fields[key] == nil {
			return nil, invalid("'%s' is a required property", key)
		}
	}
	return fields, nil
}

// patch is a JSON patch, and the fields that it touches.
type patch struct {
	operations jsonpatch.Patch
	keys       []string
}

func (t *table) decodePatch(c *call) (patch, error) {
	operations, err := jsonpatch.DecodePatch(c.body)
	if err != nil {
		return patch{}, invalid("Schema error for patch: %v", err)
	}
	p := patch{operations: operations}
	for _, op := range operations {
		path, _ := op.Path()
		rest, rooted := strings.CutPrefix(path, "/")
		key, _, _ := strings.Cut(rest, "/")
		switch f, kind := t.fields[key], op.Kind(); {
		case kind != "add" && kind != "replace" && kind != "remove":
			return patch{}, invalid("Schema error for patch: '%s' is not one of ['add', 'replace', 'remove']", kind)
		case !rooted || f.parse == nil || f.fixed:
			return patch{}, invalid("Cannot patch %s. Only some attributes can be updated.", path)
		case f.since > c.version:
			return patch{}, errNotAcceptable
		}
		p.keys = append(p.keys, key)
	}
	return p, nil
}

// changes gives the fields of r that p would alter.
func (t *table) changes(r *row, p patch) (record, error) {
	before := record{}
	for _, key := range p.keys {
		before[key] = t.value(r, key)
	}
	document, err := json.Marshal(before)
	if err != nil {
		return nil, err
	}
	if document, err = p.operations.Apply(document); err != nil {
		return nil, invalid("Couldn't apply patch. Reason: %v", err)
	}
	var after record
	if err := store.Decode(document, &after); err != nil {
		return nil, err
	}
	changes := record{}
	for _, key := range p.keys {
		value, err := t.parse(key, after[key])
		if err != nil {
			return nil, err
		}
		if !reflect.DeepEqual(value, before[key]) {
			changes[key] = value
		}
	}
	for _, key := range t.required {
		if value, changed := changes[key]; changed && value == nil {
			return nil, invalid("'%s' is a required property", key)
		}
	}
	return changes, nil
}

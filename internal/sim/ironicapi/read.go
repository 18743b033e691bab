package ironicapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/metalbus/metalbus/internal/sim/store"
)

const (
	pageLimit = 1000
	masked    = "******"
)

var secretWords = []string{"password", "secret", "token", "private_key"}

func (s *Server) getter(t *table, wildcard string) func(*call) (any, error) {
	return func(c *call) (any, error) {
		names, err := t.requested(c)
		if err != nil {
			return nil, err
		}
		if unknown := t.unknown(names); unknown != "" {
			return nil, invalid("Field %s is not a valid field.", unknown)
		}
		r, err := t.find(c.PathValue(wildcard), c.version)
		if err != nil {
			return nil, err
		}
		return t.render(c, r, names), nil
	}
}

// requested gives the fields that a call names, or nil.
func (t *table) requested(c *call) ([]string, error) {
	if !c.query.Has("fields") {
		return nil, nil
	}
	names := strings.Split(strings.Join(c.query["fields"], ","), ",")
	for _, name := range names {
		if c.version < max(8, t.fields[name].since) {
			return nil, errNotAcceptable
		}
		if t.fields[name].unlisted {
			return nil, invalid("Field %s is not a valid field.", name)
		}
	}
	return names, nil
}

func (t *table) unknown(names []string) string {
	for _, name := range names {
		if _, ok := t.fields[name]; !ok {
			return cmp.Or(name, " ")
		}
	}
	return ""
}

// render gives the named fields of a row, or all, as the call's microversion has them.
func (t *table) render(c *call, r *row, names []string) json.RawMessage {
	return t.renderer(c, names)(make([]byte, 0, 4096), r)
}

// renderer appends a row's JSON. Sweeps of a large rack spend most of its time here, so it builds no maps.
func (t *table) renderer(c *call, names []string) func([]byte, *row) []byte {
	if names == nil {
		names = slices.Collect(maps.Keys(t.fields))
	}
	names = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(names))), func(name string) bool { return t.fields[name].since > c.version })
	self := c.link(t.plural + "/")
	return func(out []byte, r *row) []byte {
		out = append(out, '{')
		for _, name := range names {
			value := t.value(r, name)
			switch {
			case name == "driver_info" || name == "instance_info":
				value = mask(r.Fields.object(name))
			case name == "provision_state" && c.version < 2 && value == available:
				value = nil
			}
			out = appendMember(out, name, value)
		}
		return append(appendJSON(append(out, `"links":[{"rel":"self","href":`...), self+r.uuid()), "}]}"...)
	}
}

var comma = []byte(",")

func appendMember(out []byte, name string, value any) []byte {
	out, _ = jsontext.AppendQuote(out, name)
	return append(appendJSON(append(out, ':'), value), ',')
}

func appendJSON(out []byte, value any) []byte {
	switch value := value.(type) {
	case nil:
		return append(out, "null"...)
	case bool:
		return strconv.AppendBool(out, value)
	case string:
		out, _ = jsontext.AppendQuote(out, value) // it mends what is not UTF-8
		return out
	case map[string]any:
		out = append(out, '{')
		for key, inner := range value {
			out = appendMember(out, key, inner)
		}
		return append(bytes.TrimSuffix(out, comma), '}')
	}
	data, _ := jsonv2.Marshal(value, store.Encoding) // records hold only what JSON has
	return append(out, data...)
}

func mask(info record) map[string]any {
	out := map[string]any{}
	for key, value := range info {
		out[key] = value
		lower := strings.ToLower(key)
		if lower == "configdrive" || lower == "image_url" || slices.ContainsFunc(secretWords, func(word string) bool { return strings.Contains(lower, word) }) {
			out[key] = masked
		}
	}
	return out
}

func (s *Server) lister(t *table, detail bool) func(*call) (any, error) {
	return func(c *call) (any, error) {
		names, err := t.listFields(c, detail)
		if err != nil {
			return nil, err
		}
		limit, err := strconv.Atoi(cmp.Or(c.query.Get("limit"), strconv.Itoa(pageLimit)))
		if err != nil || limit <= 0 {
			return nil, invalid("Limit must be positive")
		}
		limit = min(limit, pageLimit)
		rows, matches, err := s.selection(t, c)
		if err != nil {
			return nil, err
		}
		if rows, err = t.afterMarker(c, rows); err != nil {
			return nil, err
		}
		page, render, count, end := fmt.Appendf(nil, `{%q:[`, t.plural), t.renderer(c, names), 0, []byte("]")
		for _, r := range rows {
			if !matches(r) {
				continue
			}
			if page = append(render(page, r), ','); count == 0 {
				page = slices.Grow(page, min(limit, len(rows))*len(page))
			}
			if count++; count == limit {
				end = appendJSON([]byte(`],"next":`), nextPage(c, r, limit))
				break
			}
		}
		return json.RawMessage(append(append(bytes.TrimSuffix(page, comma), end...), '}')), nil
	}
}

func (t *table) listFields(c *call, detail bool) ([]string, error) {
	names, err := t.requested(c)
	if err != nil {
		return nil, err
	}
	asked, _ := parseBool(c.query.Get("detail"))
	switch {
	case c.query.Has("detail") && (detail || c.version < 43):
		return nil, invalid("Invalid query parameter ?detail=%s received.", c.query.Get("detail"))
	case names != nil && (detail || asked == true):
		return nil, invalid("Can not specify ?detail=True and fields in the same request.")
	case detail || asked == true:
		return nil, nil
	case names == nil:
		return t.brief, nil
	}
	if unknown := t.unknown(names); unknown != "" {
		status := http.StatusBadRequest
		if t.schema == nodeSchema {
			status = http.StatusInternalServerError // Ironic hands it to the database unchecked
		}
		return nil, refuse(status, "%s has no attribute '%s'", t.title, unknown)
	}
	return names, nil
}

// afterMarker sorts rows as asked, and drops those up to the marker.
func (t *table) afterMarker(c *call, rows []*row) ([]*row, error) {
	key, direction := sorting(c)
	if _, known := t.fields[key]; !known && key != "id" || direction != "asc" && direction != "desc" {
		return nil, invalid("Invalid sort: %s %s", key, direction)
	}
	order := func(a, b *row) int {
		if direction == "desc" {
			a, b = b, a
		}
		return cmp.Or(cmp.Compare(a.Fields.text(key), b.Fields.text(key)), cmp.Compare(a.ID, b.ID))
	}
	if key != "id" || direction != "asc" {
		rows = slices.SortedFunc(slices.Values(rows), order)
	}
	if !c.query.Has("marker") {
		return rows, nil
	}
	if _, err := parseUUID(c.query.Get("marker")); err != nil {
		return nil, invalid("Invalid marker: %v", err)
	}
	marker, err := t.find(c.query.Get("marker"), c.version)
	if err != nil {
		return nil, err
	}
	i, found := slices.BinarySearchFunc(rows, marker, order)
	if found {
		i++
	}
	return rows[i:], nil
}

func sorting(c *call) (key, direction string) {
	return cmp.Or(c.query.Get("sort_key"), "id"), cmp.Or(c.query.Get("sort_dir"), "asc")
}

// nextPage drops the filters, as Ironic does.
func nextPage(c *call, last *row, limit int) string {
	key, direction := sorting(c)
	next := url.Values{"sort_key": {key}, "sort_dir": {direction}, "limit": {strconv.Itoa(limit)}, "marker": {last.uuid()}}
	for _, kept := range []string{"fields", "detail"} {
		if c.query.Has(kept) {
			next[kept] = c.query[kept]
		}
	}
	return fmt.Sprintf("http://%s%s?%s", c.Host, c.URL.Path, next.Encode())
}

func (s *Server) states(_ *call, n *row) (any, error) {
	out := record{}
	for _, key := range []string{
		"power_state", "target_power_state", "provision_state", "target_provision_state",
		"provision_updated_at", "last_error", "console_enabled",
	} {
		out[key] = s.nodes.value(n, key)
	}
	return out, nil
}

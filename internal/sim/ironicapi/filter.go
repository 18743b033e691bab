package ironicapi

import (
	"cmp"
	"slices"
	"strings"
)

// selection gives the rows that a list has to look at, and the test that its
// filters make.
func (s *Server) selection(t *table, c *call) ([]*row, func(*row) bool, error) {
	rows := t.rows
	var tests []func(*row) bool
	for key, since := range t.filters {
		if !c.query.Has(key) {
			continue
		}
		if c.version < since {
			return nil, nil, errNotAcceptable
		}
		if key == "node" || key == "node_uuid" {
			continue
		}
		test, err := s.filter(t, c, key)
		if err != nil {
			return nil, nil, err
		}
		tests = append(tests, test)
	}
	// In a path Ironic takes only a node's UUID.
	if ident := c.PathValue("node"); ident != "" {
		if _, err := s.nodes.find(ident, 0); err != nil {
			return nil, nil, err
		}
	}
	if ident := cmp.Or(c.PathValue("node"), c.query.Get("node_uuid"), c.query.Get("node")); ident != "" {
		n, err := s.nodes.find(ident, c.version)
		if err != nil {
			return nil, nil, err
		}
		rows = t.ofNode[n.uuid()]
	}
	return rows, func(r *row) bool {
		return !slices.ContainsFunc(tests, func(test func(*row) bool) bool { return !test(r) })
	}, nil
}

func (s *Server) filter(t *table, c *call, key string) (func(*row) bool, error) {
	text := c.query.Get(key)
	switch key {
	case "description_contains":
		return func(r *row) bool { return strings.Contains(r.Fields.text("description"), text) }, nil
	case "shard":
		shards := strings.Split(text, ",")
		return func(r *row) bool { return slices.Contains(shards, r.Fields.text("shard")) }, nil
	case "portgroup":
		group, err := s.portgroups.find(text, c.version)
		return func(r *row) bool { return r.Fields.text("portgroup_uuid") == group.uuid() }, err
	case "associated", "sharded":
		field := map[string]string{"associated": "instance_uuid", "sharded": "shard"}[key]
		want, err := parseBool(text)
		if err != nil {
			return nil, invalid("Invalid %s: %v", key, err)
		}
		return func(r *row) bool { return (r.Fields[field] != nil) == want }, nil
	}
	var want any = text
	if parse := t.fields[key].parse; parse != nil && key != "driver" {
		var err error
		if want, err = parse(text); err != nil {
			return nil, invalid("Invalid %s: %v", key, err)
		}
	}
	return func(r *row) bool { return t.value(r, key) == want }, nil
}

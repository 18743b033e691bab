package main

import (
	"slices"
	"strings"

	"github.com/metalbus/metalbus/internal/cli/fields"
	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/pkg/api"
)

func writeKinds(p *page) error {
	p.paragraph("# Kinds and fields")
	p.paragraph("`metalbus explain KIND.FIELD` prints the same, and [schemas/kinds](../../schemas/kinds) has it as JSON Schema. " +
		"See also the [update rules](../events.md#update-rules) and the [limits](../events.md#limits).")
	index := [][]string{{"Kind", "Belongs to", "Description"}}
	var all []fields.Field
	for _, kind := range api.Kinds() {
		root, err := fields.Of(kind)
		if err != nil {
			return err
		}
		owner := map[kinds.Scope]string{kinds.Tenants: "A tenant", kinds.Both: "A tenant, or the operator", kinds.Operator: "The operator"}[kinds.Of(kind).Scope]
		all, index = append(all, root), append(index, []string{link(kind.Name), owner, prose(root.Description)})
	}
	p.table(index)

	// A field that every kind has is described once, and not under each.
	common := slices.DeleteFunc(fieldRows("", all[0]), func(row []string) bool {
		return slices.ContainsFunc(all, func(root fields.Field) bool { return !hasRow(fieldRows("", root), row) })
	})
	titles := [][]string{{"Field", "Type", "Description"}}
	p.paragraph("## Every kind")
	p.table(append(titles, common...))
	for _, root := range all {
		p.paragraph("## %s\n\n%s", root.Name, prose(root.Description))
		p.paragraph("For example, %s.", code("spec: "+kinds.All()[root.Name].Example))
		p.table(append(titles, slices.DeleteFunc(fieldRows("", root), func(row []string) bool { return hasRow(common, row) })...))
	}
	return nil
}

func hasRow(rows [][]string, row []string) bool {
	return slices.ContainsFunc(rows, func(other []string) bool { return slices.Equal(row, other) })
}

func fieldRows(prefix string, parent fields.Field) (rows [][]string) {
	for _, field := range parent.Fields {
		path := prefix + field.Name
		switch path {
		case "kind":
			continue
		case "spec.instance":
			rows = append(rows, []string{code(path), "the `spec` of an " + link("Instance"), prose(field.Text())})
			continue
		}
		rows = append(rows, []string{code(path), field.Summary(), prose(field.Text())})
		if strings.HasPrefix(field.Type, "list") {
			path += "[]"
		}
		rows = append(rows, fieldRows(path+".", field)...)
	}
	return rows
}

package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"slices"
	"strconv"
	"strings"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
)

func writeEvents(p *page) error {
	whats, err := constants("What", "events/types.go")
	if err != nil {
		return err
	}
	codes, err := constants("Code", "events/outcome.go", "events/http.go")
	if err != nil {
		return err
	}
	p.paragraph("# Event types and error codes")
	p.paragraph("An event's type is `io.metalbus.<kind>.<what>`. [The protocol](../events.md) says how to send and receive them, " +
		"and [asyncapi.json](../../schemas/asyncapi.json) has every subject and payload.")
	requests, status := [][]string{{"`<what>`", "Description"}}, [][]string{{"`<what>`", "Kinds", "Description"}}
	for _, what := range whats {
		if kinds := kindsWith(events.What(what.value)); kinds == "" {
			requests = append(requests, []string{code(what.value), what.text})
		} else {
			status = append(status, []string{code(what.value), kinds, what.text})
		}
	}
	p.paragraph("## Requests")
	p.table(requests)
	p.paragraph("Each gets the outcome `%s` or `%s`.", events.TypeAccepted, events.TypeRejected)
	p.paragraph("## Status events")
	p.table(status)
	rows := [][]string{{"Code", "Description"}}
	for _, c := range codes {
		rows = append(rows, []string{code(c.value), c.text})
	}
	p.paragraph("## Error codes")
	p.table(rows)
	return nil
}

func kindsWith(what events.What) string {
	var with, without []string
	for _, kind := range api.Kinds() {
		if slices.Contains(events.StatusEvents(kind), what) {
			with = append(with, kind.Name)
		} else {
			without = append(without, kind.Name)
		}
	}
	switch {
	case len(without) == 0:
		return "All"
	case len(without) < len(with):
		return "All but " + strings.Join(without, ", ")
	}
	return strings.Join(with, ", ")
}

type constant struct{ value, text string }

// constants reads the value and comment of each constant of one type in the Go files.
func constants(typeName string, paths ...string) (all []constant, err error) {
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		if err != nil {
			return nil, err
		}
		for node := range ast.Preorder(file) {
			if spec, ok := node.(*ast.ValueSpec); ok && fmt.Sprint(spec.Type) == typeName {
				c, err := describe(spec)
				if err != nil {
					return nil, fmt.Errorf("%s: %w", path, err)
				}
				all = append(all, c)
			}
		}
	}
	return all, nil
}

// describe drops the name that opens the comment, and an "is" or "means that" after it.
func describe(spec *ast.ValueSpec) (constant, error) {
	name := spec.Names[0].Name
	text, ok := strings.CutPrefix(strings.Join(strings.Fields(spec.Doc.Text()), " "), name+" ")
	if !ok {
		return constant{}, fmt.Errorf("%s needs a comment that opens with its name", name)
	}
	text = strings.TrimPrefix(strings.TrimPrefix(text, "is "), "means that ")
	value, err := strconv.Unquote(spec.Values[0].(*ast.BasicLit).Value)
	return constant{value, prose(strings.ToUpper(text[:1]) + text[1:])}, err
}

package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"

	"github.com/invopop/jsonschema"

	"github.com/metalbus/metalbus/pkg/api"
)

const workingPackage = "github.com/metalbus/metalbus/schemas"

type reflector struct {
	jsonschema.Reflector
	// enums holds the constants of each named string type, by its full name.
	enums map[string][]any
}

func newReflector() (*reflector, error) {
	r := &reflector{enums: map[string][]any{}}
	r.Anonymous, r.ExpandedStruct, r.Mapper = true, true, r.scalar
	for _, dir := range []string{"../pkg/api", "../events"} {
		if err := r.AddGoComments(workingPackage, dir, jsonschema.WithFullComment()); err != nil {
			return nil, err
		}
		if err := r.addEnums(dir); err != nil {
			return nil, err
		}
	}
	for name, comment := range r.CommentMap {
		r.CommentMap[name] = strings.Join(strings.Fields(comment), " ")
	}
	return r, nil
}

// addEnums reads the source, since reflection does not see constants.
func (r *reflector) addEnums(dir string) error {
	names, err := filepath.Glob(dir + "/*.go")
	if err != nil {
		return err
	}
	for _, name := range names {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			if typeName, value, ok := stringConstant(node); ok {
				key := path.Join(workingPackage, dir) + "." + typeName
				r.enums[key] = append(r.enums[key], value)
			}
		}
	}
	return nil
}

func stringConstant(node ast.Node) (typeName, value string, ok bool) {
	spec, ok := node.(*ast.ValueSpec)
	if !ok || len(spec.Values) != 1 {
		return "", "", false
	}
	name, named := spec.Type.(*ast.Ident)
	literal, plain := spec.Values[0].(*ast.BasicLit)
	if !named || !plain {
		return "", "", false
	}
	value, err := strconv.Unquote(literal.Value)
	return name.Name, value, err == nil
}

// scalar describes the types whose JSON is not what their Go shape suggests.
func (r *reflector) scalar(t reflect.Type) *jsonschema.Schema {
	switch t {
	case reflect.TypeFor[api.Duration]():
		return &jsonschema.Schema{Type: "string", Pattern: `^[-+]?(0|(([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|µs|ms|s|m|h))+)$`, Examples: []any{"90s", "1h30m"}}
	case reflect.TypeFor[api.CountOrPercent]():
		return &jsonschema.Schema{OneOf: []*jsonschema.Schema{
			{Type: "integer", Minimum: "0"},
			{Type: "string", Pattern: `^([0-9]+|(100|[0-9]{1,2})%)$`},
		}}
	}
	if values := r.enums[t.PkgPath()+"."+t.Name()]; values != nil {
		return &jsonschema.Schema{Type: "string", Enum: values}
	}
	return nil
}

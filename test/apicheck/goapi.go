package main

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
)

const module = "github.com/metalbus/metalbus/"

// addPackages reads the compiler's own description of each package.
func (f facts) addPackages(patterns []string) error {
	list := exec.Command("go", append([]string{"list", "-export", "-f", "{{.ImportPath}} {{.Export}}"}, patterns...)...)
	list.Stderr = os.Stderr
	listing, err := list.Output()
	if err != nil {
		return fmt.Errorf("go list: %w", err)
	}
	for line := range strings.Lines(string(listing)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		if slices.Contains(strings.Split(path, "/"), "internal") {
			continue
		}
		pkg, err := importer.ForCompiler(token.NewFileSet(), "gc", func(string) (io.ReadCloser, error) { return os.Open(file) }).Import(path)
		if err != nil {
			return err
		}
		f.addPackage(pkg)
	}
	return nil
}

func short(pkg *types.Package) string { return strings.TrimPrefix(pkg.Path(), module) }

func (f facts) addPackage(pkg *types.Package) {
	for _, name := range pkg.Scope().Names() {
		if !token.IsExported(name) {
			continue
		}
		place := "go " + short(pkg) + "." + name
		switch o := pkg.Scope().Lookup(name).(type) {
		case *types.Const:
			f.add(place, "const %s = %s", spell(o.Type()), o.Val().ExactString())
		case *types.Var:
			f.add(place, "var %s", spell(o.Type()))
		case *types.Func:
			f.add(place, "%s", spell(o.Type()))
		case *types.TypeName:
			f.addType(place, o.Type())
		}
	}
}

func (f facts) addType(place string, t types.Type) {
	if named, ok := t.(*types.Named); ok && named.TypeParams().Len() > 0 {
		f.add(place, "generic in %s", constraints(named.TypeParams()))
	}
	if alias, ok := t.(*types.Alias); ok {
		f.add(place, "alias of %s", spell(alias.Rhs()))
	}
	if types.Comparable(t) {
		f.add(place, "comparable")
	}
	switch shape := t.Underlying().(type) {
	case *types.Struct:
		f.add(place, "struct")
		for field := range shape.Fields() {
			if field.Exported() && field.Embedded() {
				f.add(place+"."+field.Name(), "embedded %s", spell(field.Type()))
			} else if field.Exported() {
				f.add(place+"."+field.Name(), "field %s", spell(field.Type()))
			}
		}
	case *types.Interface:
		// Users implement it too, so one more method is a break.
		f.add(place, "interface")
		for method := range shape.Methods() {
			f.add(place, demand+"%s %s", method.Name(), spell(method.Type()))
		}
		return
	default:
		f.add(place, "type %s", spell(shape))
	}
	for receiver, of := range map[string]types.Type{"value": t, "pointer": types.NewPointer(t)} {
		for method := range types.NewMethodSet(of).Methods() {
			if method.Obj().Exported() {
				f.add(place+"."+method.Obj().Name(), "%s method %s", receiver, spell(method.Type()))
			}
		}
	}
}

// spell leaves out the names of a function's parameters, which may change.
func spell(t types.Type) string {
	signature, ok := t.(*types.Signature)
	if !ok {
		return types.TypeString(t, short)
	}
	unnamed := func(tuple *types.Tuple) *types.Tuple {
		var all []*types.Var
		for v := range tuple.Variables() {
			all = append(all, types.NewParam(token.NoPos, nil, "", v.Type()))
		}
		return types.NewTuple(all...)
	}
	text := types.TypeString(types.NewSignatureType(nil, nil, nil, unnamed(signature.Params()), unnamed(signature.Results()), signature.Variadic()), short)
	if signature.TypeParams().Len() > 0 {
		text += " generic in " + constraints(signature.TypeParams())
	}
	return text
}

func constraints(parameters *types.TypeParamList) string {
	var all []string
	for parameter := range parameters.TypeParams() {
		all = append(all, spell(parameter.Constraint()))
	}
	return strings.Join(all, ", ")
}

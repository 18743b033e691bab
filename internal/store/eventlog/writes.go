package eventlog

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/pkg/api"
)

// ErrUndeclared means that a save changed what its writer has not declared. It is a bug in the writer.
var ErrUndeclared = errors.New("has not declared that it writes")

// Writes is what one writer may change in a resource. Any writer may also add
// and remove its own service's hold.
type Writes struct {
	// Fields are JSON paths, such as "status.host", each with all that is below it.
	// A path passes through a list: "status.ports.mac" is that field of every item,
	// and "status.ports.[]" is adding items and dropping the last ones, whatever
	// others wrote in them. Creating a resource takes "metadata".
	Fields []string
	// Conditions are the types of the conditions.
	Conditions []string
}

// And gives what either may change.
func (w Writes) And(other Writes) Writes {
	return Writes{Fields: slices.Concat(w.Fields, other.Fields), Conditions: slices.Concat(w.Conditions, other.Conditions)}
}

// Declare returns a handle whose saves may change w, and nothing else.
func (l *Log) Declare(w Writes) *Log {
	declared := &Log{store: l.store, service: l.service, fields: fieldTree{}, conditions: w.Conditions}
	// The save sets the first two, and checks the others item by item.
	for _, path := range slices.Concat([]string{"metadata.revision", "status.phase", "status.conditions", "status.heldBy"}, w.Fields) {
		declared.fields.add(strings.Split(path, "."))
	}
	declared.anyCondition = slices.Contains(w.Fields, "status") || slices.Contains(w.Fields, "status.conditions")
	declared.anyHold = slices.Contains(w.Fields, "status") || slices.Contains(w.Fields, "status.heldBy")
	return declared
}

// fieldTree has the declared fields by name. One with no tree below it is declared whole.
type fieldTree map[string]fieldTree

func (t fieldTree) add(path []string) {
	below, named := t[path[0]]
	switch {
	case len(path) == 1:
		t[path[0]] = nil
	case !named:
		t[path[0]] = fieldTree{}
		t.add(path)
	case below != nil:
		below.add(path[1:])
	}
}

// checkWrites refuses a change from old to next that the handle has not declared.
func (l *Log) checkWrites(old, next api.Object) error {
	if l.fields == nil {
		return nil
	}
	refuse := func(what string) error { return fmt.Errorf("%s %w %s", l.service, ErrUndeclared, what) }
	was, is := old.Common(), next.Common()
	for _, c := range slices.Concat(was.Conditions, is.Conditions) {
		if !l.anyCondition && was.Condition(c.Type) != is.Condition(c.Type) && !slices.Contains(l.conditions, c.Type) {
			return refuse("the condition " + c.Type)
		}
	}
	for _, holder := range slices.Concat(was.HeldBy, is.HeldBy) {
		if !l.anyHold && holder != l.service && slices.Contains(was.HeldBy, holder) != slices.Contains(is.HeldBy, holder) {
			return refuse("the hold of " + holder)
		}
	}
	if path := l.fields.undeclared(reflect.ValueOf(old), reflect.ValueOf(next)); path != nil {
		return refuse(strings.Join(path, "."))
	}
	return nil
}

// undeclared gives the path of the first difference outside the tree, or nil.
func (t fieldTree) undeclared(old, next reflect.Value) []string {
	switch old.Kind() {
	case reflect.Pointer:
		return t.undeclared(pointee(old), pointee(next))
	case reflect.Slice:
		if _, resizes := t["[]"]; !resizes && old.Len() != next.Len() {
			return []string{"[]"}
		}
		for i := range next.Len() {
			was := reflect.Zero(old.Type().Elem())
			if i < old.Len() {
				was = old.Index(i)
			}
			if path := t.undeclared(was, next.Index(i)); path != nil {
				return path
			}
		}
		return nil
	}
	for i := range old.NumField() {
		if path := t.undeclaredField(old.Type().Field(i), old.Field(i), next.Field(i)); path != nil {
			return path
		}
	}
	return nil
}

func (t fieldTree) undeclaredField(field reflect.StructField, old, next reflect.Value) []string {
	if field.Anonymous {
		return t.undeclared(old, next)
	}
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	switch below, named := t[name]; {
	case below != nil:
		if path := below.undeclared(old, next); path != nil {
			return append([]string{name}, path...)
		}
	case !named && !reflect.DeepEqual(old.Interface(), next.Interface()):
		return []string{name}
	}
	return nil
}

func pointee(pointer reflect.Value) reflect.Value {
	if pointer.IsNil() {
		return reflect.Zero(pointer.Type().Elem())
	}
	return pointer.Elem()
}

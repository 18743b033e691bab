package document

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/pkg/api"
)

// scalars are the types that decode themselves, and what each must be. Their
// own errors may quote the text.
var scalars = map[reflect.Type]string{
	reflect.TypeFor[time.Time]():          `an RFC 3339 time such as "2030-01-31T08:00:00Z"`,
	reflect.TypeFor[api.Duration]():       `a duration such as "90s" or "1h30m"`,
	reflect.TypeFor[api.CountOrPercent](): `a whole number, or a percentage from "0%" to "100%"`,
}

// Bind fills the struct that target points to. A field with a fault, a null, an
// empty list and an empty map all leave the zero value.
func (o Object) Bind(target any, problems *problem.List) {
	binder{problems}.bind("", o, reflect.ValueOf(target).Elem())
}

type binder struct{ problems *problem.List }

func (b binder) bind(path string, value any, target reflect.Value) {
	if value == nil {
		return
	}
	if want, ok := b.set(path, value, target); !ok {
		b.problems.Add(path, events.CodeInvalid, "must be %s", want)
	}
}

func (b binder) set(path string, value any, target reflect.Value) (want string, ok bool) {
	if want, scalar := scalars[target.Type()]; scalar {
		text, err := json.Marshal(value)
		return want, err == nil && json.Unmarshal(text, target.Addr().Interface()) == nil
	}
	switch target.Kind() {
	case reflect.Pointer:
		pointee := reflect.New(target.Type().Elem())
		if want, ok = b.set(path, value, pointee.Elem()); ok {
			target.Set(pointee)
		}
		return want, ok
	case reflect.String:
		text, ok := value.(string)
		target.SetString(text)
		return "a string", ok
	case reflect.Bool:
		flag, ok := value.(bool)
		target.SetBool(flag)
		return "true or false", ok
	case reflect.Int, reflect.Int64:
		number, _ := value.(json.Number)
		whole, err := number.Int64()
		if err == nil {
			target.SetInt(whole)
		}
		return "a whole number", err == nil
	case reflect.Slice:
		list, ok := value.([]any)
		b.list(path, list, target)
		return "a list", ok
	case reflect.Map:
		object, ok := value.(Object)
		b.pairs(path, object, target)
		return "an object", ok
	default:
		object, ok := value.(Object)
		b.fields(path, object, target)
		return "an object", ok
	}
}

func (b binder) list(path string, list []any, target reflect.Value) {
	target.Grow(len(list))
	target.SetLen(len(list))
	for i, item := range list {
		b.element(problem.Item(path, i), item, target.Index(i))
	}
}

func (b binder) pairs(path string, object Object, target reflect.Value) {
	if len(object) > 0 {
		target.Set(reflect.MakeMap(target.Type()))
	}
	for _, name := range slices.Sorted(maps.Keys(object)) {
		value := reflect.New(target.Type().Elem()).Elem()
		b.element(problem.Field(path, name), object[name], value)
		target.SetMapIndex(reflect.ValueOf(name), value)
	}
}

func (b binder) element(path string, value any, target reflect.Value) {
	if value == nil {
		b.problems.Add(path, events.CodeInvalid, "must not be null")
	}
	b.bind(path, value, target)
}

func (b binder) fields(path string, object Object, target reflect.Value) {
	if len(object) == 0 {
		return
	}
	var names []string
	indexes := map[string][]int{}
	for _, field := range reflect.VisibleFields(target.Type()) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			names, indexes[name] = append(names, name), field.Index
		}
	}
	for _, name := range slices.Sorted(maps.Keys(object)) {
		if len(*b.problems) >= problem.Most {
			return
		}
		if index, known := indexes[name]; known {
			b.bind(problem.Field(path, name), object[name], target.FieldByIndex(index))
		} else if len(names) == 0 {
			b.problems.Add(problem.Field(path, name), events.CodeUnknownField, "is not a known field; there are none here")
		} else {
			b.problems.Add(problem.Field(path, name), events.CodeUnknownField, "is not a known field; %s", problem.Hint(name, names))
		}
	}
}

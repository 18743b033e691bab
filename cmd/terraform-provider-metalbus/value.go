package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math/big"

	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

// Values are worked on as JSON has them, with JSON's names: nil, bool, string,
// json.Number, []any and object. In a plan there is also unknown.
type (
	object  = map[string]any
	unknown struct{}
)

// as gives the zero value for nil, and for what is unknown.
func as[T any](value any) T {
	typed, _ := value.(T)
	return typed
}

// plain gives v as a value.
func plain(v any) (value any) {
	text, _ := json.Marshal(v) // all that is given here came from JSON
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&value)
	return value
}

// read leaves out the attributes that are null. Terraform has checked v against f.
func (f *field) read(v tftypes.Value) any {
	switch {
	case !v.IsKnown():
		return unknown{}
	case v.IsNull():
		return nil
	}
	switch f.Type {
	case "object", typeMap:
		parts, all := content[map[string]tftypes.Value](v), object{}
		for name, property := range f.Properties {
			if value := property.read(parts[snake(name)]); value != nil {
				all[name] = value
			}
		}
		for key, part := range parts {
			if f.Type == typeMap {
				all[key] = f.Items.read(part)
			}
		}
		return all
	case "array":
		all := []any{}
		for _, item := range content[[]tftypes.Value](v) {
			all = append(all, f.Items.read(item))
		}
		return all
	case "boolean":
		return content[bool](v)
	case "integer", "number":
		number := content[big.Float](v)
		return json.Number(number.Text('f', -1))
	}
	return content[string](v)
}

func content[T any](v tftypes.Value) (inner T) {
	_ = v.As(&inner) // the schema has settled its type
	return inner
}

// write passes over the fields of value that f lacks.
func (f *field) write(ctx context.Context, value any) tftypes.Value {
	typed := func(inner any) tftypes.Value { return tftypes.NewValue(f.attrType().TerraformType(ctx), inner) }
	switch value.(type) {
	case nil:
		return typed(nil)
	case unknown:
		return typed(tftypes.UnknownValue)
	}
	parts := map[string]tftypes.Value{}
	switch f.Type {
	case "object":
		for name, property := range f.Properties {
			parts[snake(name)] = property.write(ctx, as[object](value)[name])
		}
		return typed(parts)
	case typeMap:
		for key, item := range as[object](value) {
			parts[key] = f.Items.write(ctx, item)
		}
		return typed(parts)
	case "array":
		items := []tftypes.Value{}
		for _, item := range as[[]any](value) {
			items = append(items, f.Items.write(ctx, item))
		}
		return typed(items)
	case "boolean":
		return typed(value)
	case "integer", "number":
		number, _, _ := big.ParseFloat(fmt.Sprint(value), 10, 512, big.ToNearestEven) // JSON's numbers all parse
		return typed(number)
	}
	return typed(fmt.Sprint(value)) // a count that may also be a percentage is text here
}

// combine walks two values together, and builds a third of what choose gives for each
// place. Where choose gives false, it goes on into a's parts.
func combine(a, b any, choose func(a, b any) (any, bool)) any {
	if chosen, done := choose(a, b); done {
		return chosen
	}
	switch a := a.(type) {
	case object:
		all := object{}
		for _, names := range []object{a, as[object](b)} {
			for name := range names {
				all[name] = nil
			}
		}
		for name := range all {
			if all[name] = combine(a[name], as[object](b)[name], choose); all[name] == nil {
				delete(all, name)
			}
		}
		return all
	case []any:
		all := make([]any, len(a))
		for i := range a {
			all[i] = combine(a[i], itemOf(b, i), choose)
		}
		return all
	}
	return a
}

func itemOf(list any, i int) any {
	if items := as[[]any](list); i < len(items) {
		return items[i]
	}
	return nil
}

package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	strict "sigs.k8s.io/json"
)

// Decode reads JSON into a pointer, and keeps what the JSON does not mention.
// It refuses unknown and repeated fields, and its errors name the field.
func Decode(data []byte, into any) error {
	if len(data) == 0 {
		return nil
	}
	refusals, err := strict.UnmarshalStrict(data, into)
	if err == nil {
		return errors.Join(refusals...)
	}
	var document any
	if json.Unmarshal(data, &document) != nil {
		return err
	}
	field := culprit(document, func(part any) bool {
		encoded, _ := json.Marshal(part) // it came from JSON
		return json.Unmarshal(encoded, reflect.New(reflect.TypeOf(into).Elem()).Interface()) != nil
	})
	// The standard decoder's error has the wanted type, and never the value.
	var mismatch *json.UnmarshalTypeError
	if errors.As(json.Unmarshal(data, into), &mismatch) {
		err = fmt.Errorf("must be %s", describe(mismatch.Type))
	}
	if field == "" {
		return err
	}
	return fmt.Errorf("%s: %w", strings.TrimPrefix(field, "."), err)
}

// culprit returns the path of the smallest part of a document that fails
// alone. Decoders do not say where a value with its own syntax was.
func culprit(document any, fails func(any) bool) string {
	switch parts := document.(type) {
	case map[string]any:
		if fails(map[string]any{}) {
			return ""
		}
		for _, key := range slices.Sorted(maps.Keys(parts)) {
			alone := func(part any) bool { return fails(map[string]any{key: part}) }
			if alone(parts[key]) {
				return "." + key + culprit(parts[key], alone)
			}
		}
	case []any:
		if fails([]any{}) {
			return ""
		}
		alone := func(part any) bool { return fails([]any{part}) }
		if i := slices.IndexFunc(parts, alone); i >= 0 {
			return fmt.Sprintf("[%d]%s", i, culprit(parts[i], alone))
		}
	}
	return ""
}

func describe(t reflect.Type) string {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch {
	case t.Name() == "Duration":
		return `a duration such as "90s" or "1h30m"`
	case t.Kind() == reflect.Bool:
		return "true or false"
	case t.Kind() == reflect.String:
		return "text; put it in quotes"
	case t.Kind() == reflect.Slice:
		return "a list"
	case t.ConvertibleTo(reflect.TypeFor[int]()):
		return "a whole number"
	case reflect.PointerTo(t).Implements(reflect.TypeFor[interface{ UnmarshalText([]byte) error }]()):
		return "text"
	}
	return "a mapping of keys to values"
}

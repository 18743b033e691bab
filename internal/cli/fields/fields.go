// Package fields reads a kind's fields from its generated schema, for people.
package fields

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/invopop/jsonschema"

	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/schemas"
)

// Field is a kind, or a part of one.
type Field struct {
	Name string `json:"name"`
	// Type is in words, such as "list of string".
	Type        string   `json:"type"`
	Required    bool     `json:"required,omitempty"`
	Description string   `json:"description,omitempty"`
	Values      []string `json:"values,omitempty"`
	// Fields are those of an object, or of each object in a list or a map.
	Fields []Field `json:"fields,omitempty"`
}

// Of returns the kind with all its fields.
func Of(kind api.Kind) (Field, error) {
	var root jsonschema.Schema
	data, err := schemas.FS.ReadFile("kinds/" + kind.Token() + ".json")
	if err == nil {
		err = json.Unmarshal(data, &root)
	}
	if err != nil {
		return Field{}, fmt.Errorf("read the schema of %s: %w", kind.Name, err)
	}
	return read(kind.Name, &root, root.Definitions), nil
}

// Child finds one of f's fields, in any letter case.
func (f Field) Child(name string) (Field, bool) {
	i := slices.IndexFunc(f.Fields, func(child Field) bool { return strings.EqualFold(child.Name, name) })
	if i < 0 {
		return Field{}, false
	}
	return f.Fields[i], true
}

// Summary is the type, and whether the field is required.
func (f Field) Summary() string {
	if f.Required {
		return f.Type + ", required"
	}
	return f.Type
}

// Text is the description, with the values that the field can have.
func (f Field) Text() string {
	if len(f.Values) == 0 {
		return f.Description
	}
	return strings.TrimSpace(f.Description + " Values: " + strings.Join(f.Values, ", ") + ".")
}

func read(name string, s *jsonschema.Schema, definitions jsonschema.Definitions) Field {
	description := s.Description
	if s.Ref != "" {
		s = definitions[path.Base(s.Ref)]
	}
	f := Field{Name: name, Type: s.Type}
	switch {
	case s.Properties.Len() > 0:
		for child, schema := range s.Properties.FromOldest() {
			field := read(child, schema, definitions)
			field.Required = slices.Contains(s.Required, child)
			f.Fields = append(f.Fields, field)
		}
	case s.Items != nil:
		f = read(name, s.Items, definitions)
		f.Type = "list of " + f.Type
	case s.AdditionalProperties != nil:
		f = read(name, s.AdditionalProperties, definitions)
		f.Type = "map of " + f.Type
	case s.Format == "date-time":
		f.Type = "time"
	case s.Const != nil:
		f.Values = []string{fmt.Sprint(s.Const)}
	case len(s.OneOf) > 0:
		var types []string
		for _, choice := range s.OneOf {
			types = append(types, choice.Type)
		}
		f.Type = strings.Join(types, " or ")
	}
	for _, value := range s.Enum {
		f.Values = append(f.Values, fmt.Sprint(value))
	}
	f.Description = cmp.Or(description, s.Description, f.Description)
	// A Go comment opens with the Go name of the field or its type, such as InstanceSpec.
	if first, rest, _ := strings.Cut(f.Description, " "); strings.HasSuffix(strings.ToLower(first), strings.ToLower(name)) {
		f.Description = name + " " + rest
	}
	return f
}

package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/metalbus/metalbus/schemas"
)

// field is a JSON schema, as far as Metalbus's kinds use that.
type field struct {
	Ref         string `json:"$ref"`
	Type        string
	Description string
	Required    []string
	// Properties are by their names in JSON.
	Properties map[string]*field
	Items      *field
	// Values is a map's schema, and false on a closed object.
	Values      json.RawMessage   `json:"additionalProperties"`
	Definitions map[string]*field `json:"$defs"`
}

// typeMap is a Type beside JSON Schema's own, for an object with any keys.
const typeMap = "map"

// load reads one of the embedded schemas, which the product's tests keep well formed.
func load(name string) *field {
	var root field
	text, err := schemas.FS.ReadFile(name)
	if err == nil {
		err = json.Unmarshal(text, &root)
	}
	// The schema "true", of a field that may hold anything, is left empty.
	if err != nil && !errors.As(err, new(*json.UnmarshalTypeError)) {
		panic(err)
	}
	return &root
}

// resolve gives a copy of f without references, in which a map's values are Items.
func (root *field) resolve(f *field) *field {
	own := *f
	if f.Ref != "" {
		own = *root.Definitions[path.Base(f.Ref)]
		own.Description = cmp.Or(f.Description, own.Description)
	}
	if values := new(field); json.Unmarshal(own.Values, values) == nil {
		own.Type, own.Items = typeMap, values
	}
	if own.Items != nil {
		own.Items = root.resolve(own.Items)
	}
	properties := map[string]*field{}
	for name, property := range own.Properties {
		properties[name] = root.resolve(property)
	}
	own.Properties = properties
	return &own
}

// acts matches the fields that are deeds, or Metalbus's own notes, and so no state to
// declare. An update that leaves them out keeps them, so no plan can raise a trigger.
var acts = regexp.MustCompile(`^(.*[tT]rigger|.*Digests?|adopt|rescue|rescueKeys|revokedUsers|target)$`)

func (f *field) withoutActs() *field {
	for name, property := range f.Properties {
		if property.withoutActs(); acts.MatchString(name) {
			delete(f.Properties, name)
		}
	}
	return f
}

var wordStart = regexp.MustCompile(`([a-z0-9])([A-Z])|([A-Z])([A-Z][a-z]{2})`)

// snake spells a name as Terraform does: ipv4CIDR is ipv4_cidr.
func snake(name string) string {
	name = strings.NewReplacer("GiB", "Gib", "IPv", "Ipv").Replace(name)
	return strings.ToLower(wordStart.ReplaceAllString(name, "${1}${3}_${2}${4}"))
}

func (f *field) attrType() attr.Type {
	switch f.Type {
	case "object":
		all := map[string]attr.Type{}
		for name, property := range f.Properties {
			all[snake(name)] = property.attrType()
		}
		return types.ObjectType{AttrTypes: all}
	case "array":
		return types.ListType{ElemType: f.Items.attrType()}
	case typeMap:
		return types.MapType{ElemType: f.Items.attrType()}
	case "boolean":
		return types.BoolType
	case "integer", "number":
		return types.NumberType
	}
	return types.StringType
}

// attributes gives an object's. An optional one is also computed, so that a plan may keep
// what Metalbus has filled in.
func (f *field) attributes() map[string]schema.Attribute {
	all := map[string]schema.Attribute{}
	for name, p := range f.Properties {
		must, about := slices.Contains(f.Required, name), p.Description
		may, secret := !must, slices.Contains([]string{"userData", "networkData", "data"}, name)
		var a schema.Attribute
		switch {
		case p.Type == "object":
			a = schema.SingleNestedAttribute{Attributes: p.attributes(), Required: must, Optional: may, Computed: may, Description: about}
		case p.Type == "array" && p.Items.Type == "object":
			item := schema.NestedAttributeObject{Attributes: p.Items.attributes()}
			a = schema.ListNestedAttribute{NestedObject: item, Required: must, Optional: may, Computed: may, Description: about}
		case p.Type == "array":
			a = schema.ListAttribute{ElementType: p.Items.attrType(), Required: must, Optional: may, Computed: may, Description: about}
		case p.Type == typeMap:
			a = schema.MapAttribute{ElementType: p.Items.attrType(), Required: must, Optional: may, Computed: may, Description: about, Sensitive: secret}
		case p.attrType() == types.BoolType:
			a = schema.BoolAttribute{Required: must, Optional: may, Computed: may, Description: about}
		case p.attrType() == types.NumberType:
			a = schema.NumberAttribute{Required: must, Optional: may, Computed: may, Description: about}
		default:
			a = schema.StringAttribute{Required: must, Optional: may, Computed: may, Description: about, Sensitive: secret}
		}
		all[snake(name)] = a
	}
	return all
}

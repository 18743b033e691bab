package manifest

import (
	"encoding/json"
	"reflect"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	nullTag  = "!!null"
	boolTag  = "!!bool"
	strTag   = "!!str"
	mergeTag = "!!merge"
)

// converter turns nodes into JSON values. The Go type of a field, not the look
// of its value, decides what an unquoted scalar is: a checksum of digits or a
// label "no" stays the text that was written.
type converter struct {
	// The budgets are in bytes. Only what an alias stands for is charged to aliasBudget.
	aliasBudget, documentBudget int
	values, openAliases         int
	fieldTypes                  map[reflect.Type]map[string]reflect.Type
	// allText spares the look for a resource's kind the reading of numbers.
	allText bool
}

func newConverter(fileBytes int) *converter {
	return &converter{aliasBudget: fileBytes + aliasAllowance, fieldTypes: map[reflect.Type]map[string]reflect.Type{}}
}

func (c *converter) convert(node *yaml.Node, t reflect.Type) (any, error) {
	c.documentBudget, c.values = maxDocumentBytes, 0
	return c.value(node, t, 0)
}

// charge counts the least that node takes as JSON, before the work is done.
func (c *converter) charge(node *yaml.Node) error {
	c.documentBudget, c.values = c.documentBudget-len(node.Value)-1, c.values+1
	if c.openAliases > 0 {
		c.aliasBudget -= len(node.Value) + len(`"": ,`)
	}
	switch {
	case c.values > maxValues:
		return tooManyValues(node.Line)
	case c.documentBudget < 0:
		return tooLarge(node.Line)
	case c.aliasBudget < 0:
		return errorAt(node.Line, "aliases make the file more than %d MiB larger", aliasAllowance>>20)
	}
	return nil
}

// value converts node for a field of type t, which is nil if it is not known.
func (c *converter) value(node *yaml.Node, t reflect.Type, depth int) (any, error) {
	if depth > maxDepth {
		return nil, errorAt(node.Line, "nested more than %d deep, or an alias refers to itself", maxDepth)
	}
	if err := c.charge(node); err != nil {
		return nil, err
	}
	if node.Style&yaml.TaggedStyle != 0 && !plainTags.MatchString(node.ShortTag()) {
		return nil, errorAt(node.Line, "this YAML tag is not supported: quote a value that starts with !")
	}
	if kindOf(t) == reflect.Pointer {
		t = t.Elem()
	}
	switch node.Kind {
	case yaml.AliasNode:
		c.openAliases++
		defer func() { c.openAliases-- }()
		return c.value(node.Alias, t, depth+1)
	case yaml.MappingNode:
		return c.mapping(node, t, depth+1)
	case yaml.SequenceNode:
		var itemType reflect.Type
		if kindOf(t) == reflect.Slice {
			itemType = t.Elem()
		}
		return c.items(node.Content, itemType, depth+1)
	}
	if c.allText {
		return scalar(node, reflect.String), nil
	}
	return scalar(node, kindOf(t)), nil
}

func (c *converter) items(nodes []*yaml.Node, t reflect.Type, depth int) (items []any, err error) {
	items = make([]any, len(nodes))
	for i, node := range nodes {
		if items[i], err = c.value(node, t, depth); err != nil {
			return nil, err
		}
	}
	return items, nil
}

func (c *converter) mapping(node *yaml.Node, t reflect.Type, depth int) (map[string]any, error) {
	fields, lines := map[string]any{}, map[string]int{}
	for i := 0; i < len(node.Content); i += 2 {
		key, value := node.Content[i], node.Content[i+1]
		if key.Kind != yaml.ScalarNode {
			return nil, errorAt(key.Line, "a key must be plain text: quote a value that starts with {")
		}
		if line, repeated := lines[key.Value]; repeated {
			return nil, errorAt(key.Line, "duplicate key, first set on line %d: remove one, or put --- between two resources", line)
		}
		lines[key.Value] = key.Line
		err := c.charge(key)
		if err == nil && key.ShortTag() == mergeTag {
			err = c.merge(fields, value, t, depth)
		} else if err == nil {
			fields[key.Value], err = c.value(value, c.fieldType(t, key.Value), depth)
		}
		if err != nil {
			return nil, err
		}
	}
	return fields, nil
}

// merge carries out "<<": it adds the keys that fields lacks.
func (c *converter) merge(fields map[string]any, node *yaml.Node, t reflect.Type, depth int) error {
	nodes := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode {
		nodes = node.Content
	}
	sources, err := c.items(nodes, t, depth)
	if err != nil {
		return err
	}
	for _, source := range sources {
		mapping, ok := source.(map[string]any)
		if !ok {
			return errorAt(node.Line, "<< takes a mapping or a list of mappings")
		}
		for key, value := range mapping {
			if _, set := fields[key]; !set {
				fields[key] = value
			}
		}
	}
	return nil
}

var (
	plainTags = regexp.MustCompile(`^!!(str|int|float|bool|null|timestamp|map|seq)$`)
	// decimal reads 022 as 22, where YAML 1.1 would open port 18.
	decimal = regexp.MustCompile(`^(?:\+|(-))?0*([0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?)$`)
)

func scalar(node *yaml.Node, want reflect.Kind) any {
	tag := node.ShortTag()
	switch {
	case tag == nullTag:
		return nil
	case want == reflect.String, tag == strTag && node.Style != 0:
		return node.Value
	case want == reflect.Bool, tag == boolTag:
		var b bool
		if node.Decode(&b) == nil {
			return b
		}
	}
	if match := decimal.FindStringSubmatch(node.Value); match != nil {
		return json.Number(match[1] + match[2])
	}
	return node.Value
}

func kindOf(t reflect.Type) reflect.Kind {
	if t == nil {
		return reflect.Invalid
	}
	return t.Kind()
}

func (c *converter) fieldType(t reflect.Type, key string) reflect.Type {
	switch kindOf(t) {
	case reflect.Map:
		return t.Elem()
	case reflect.Struct:
		if c.fieldTypes[t] == nil {
			c.fieldTypes[t] = map[string]reflect.Type{}
			for _, field := range reflect.VisibleFields(t) {
				name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
				c.fieldTypes[t][name] = field.Type
			}
		}
		return c.fieldTypes[t][key]
	}
	return nil
}

package ansible

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"
)

// literal encodes variables as YAML with each string tagged !unsafe, as AWX
// does. Ansible evaluates any other string that looks like a template.
func literal(variables map[string]any) ([]byte, error) {
	encoded, err := json.Marshal(variables)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	var plain any
	if err := decoder.Decode(&plain); err != nil {
		return nil, err
	}
	return yaml.Marshal(node(plain))
}

func node(value any) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode}
	switch v := value.(type) {
	case map[string]any:
		n.Kind = yaml.MappingNode
		for _, key := range slices.Sorted(maps.Keys(v)) {
			n.Content = append(n.Content, node(key), node(v[key]))
		}
	case []any:
		n.Kind = yaml.SequenceNode
		for _, item := range v {
			n.Content = append(n.Content, node(item))
		}
	case string:
		n.Tag, n.Style, n.Value = "!unsafe", yaml.DoubleQuotedStyle, v
	case nil:
		n.Value = "null"
	default:
		n.Value = fmt.Sprint(v)
	}
	return n
}

package manifest

import (
	"strings"

	"go.yaml.in/yaml/v3"
)

// listItem is a node that is to be a resource. kind is what its list says it is, if anything.
type listItem struct {
	node *yaml.Node
	kind string
}

// appendItems opens a sequence, a List, or a list of one kind, such as an InstanceList.
// What is none of these is itself an item.
func appendItems(items []listItem, at listItem) (_ []listItem, err error) {
	inner := at.node
	if at.node.Kind == yaml.MappingNode {
		if inner, at.kind, err = openList(at); err != nil {
			return nil, err
		}
	}
	if inner.Kind != yaml.SequenceNode {
		return append(items, at), nil
	}
	for _, node := range inner.Content {
		if items, err = appendItems(items, listItem{node, at.kind}); err != nil {
			return nil, err
		}
	}
	return items, nil
}

// openList gives a mapping's items and their kind, or the mapping as it is if it is no list.
func openList(at listItem) (_ *yaml.Node, kind string, _ error) {
	var items []*yaml.Node
	for i := 0; i < len(at.node.Content); i += 2 {
		switch key, value := at.node.Content[i], at.node.Content[i+1]; key.Value {
		case "kind":
			kind = value.Value
		case "items":
			items = append(items, value)
		}
	}
	kind, isList := strings.CutSuffix(kind, "List")
	switch {
	case !isList && (kind != "" || len(items) == 0):
		return at.node, at.kind, nil
	case len(items) != 1:
		return nil, "", errorAt(at.node.Line, "a list needs the key items, once: put --- between two lists")
	case items[0].ShortTag() == nullTag:
		return &yaml.Node{Kind: yaml.SequenceNode}, kind, nil
	case items[0].Kind != yaml.SequenceNode:
		return nil, "", errorAt(items[0].Line, "items: must be a list of resources")
	}
	return items[0], kind, nil
}

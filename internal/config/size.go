package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"
)

const (
	maxFileMiB = 1
	maxValues  = 100_000
	maxDepth   = 64
)

// checkSize holds a file to the limits with its aliases expanded. The YAML
// library's own guard counts aliases, not what they stand for.
func checkSize(text []byte) error {
	left := budget{bytes: 2 * maxFileMiB << 20, values: maxValues}
	for decoder, count := yaml.NewDecoder(bytes.NewReader(text)), 1; count <= 100; count++ {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = left.spend(&document, 0)
		}
		if err != nil {
			return err
		}
	}
	return errManyDocuments
}

type budget struct{ bytes, values int }

func (b *budget) spend(node *yaml.Node, depth int) error {
	b.bytes, b.values = b.bytes-len(node.Value), b.values-1
	switch {
	case depth > maxDepth:
		return fmt.Errorf("line %d: is nested more than %d deep, or an alias refers to itself", node.Line, maxDepth)
	case b.bytes < 0 || b.values < 0:
		return fmt.Errorf("line %d: has more than 2 MiB or 100,000 keys and values, with any aliases expanded", node.Line)
	case node.Alias != nil:
		return b.spend(node.Alias, depth+1)
	}
	for _, child := range node.Content {
		if err := b.spend(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"reflect"

	"go.yaml.in/yaml/v3"

	"github.com/metalbus/metalbus/pkg/api"
)

// ReadPatch turns one value into JSON. A mapping is read as part of a resource of the kind.
func ReadPatch(kind api.Kind, r io.Reader) (json.RawMessage, error) {
	text, err := readText(r)
	switch {
	case err != nil:
		return nil, err
	case len(text) > maxDocumentBytes:
		return nil, tooLarge(0)
	}
	// parse would give the items of a JSON list one by one.
	if list := bytes.TrimSpace(text); bytes.HasPrefix(list, []byte("[")) && json.Valid(list) {
		return list, nil
	}
	var roots []*yaml.Node
	for root, err := range parse(text) {
		if err != nil {
			return nil, err
		}
		if root.ShortTag() != nullTag {
			roots = append(roots, root)
		}
	}
	if len(roots) != 1 {
		return nil, errors.New("want exactly one value, in JSON or YAML")
	}
	value, err := newConverter(len(text)).convert(roots[0], reflect.TypeOf(kind.New()))
	if err != nil {
		return nil, err
	}
	return json.Marshal(value)
}

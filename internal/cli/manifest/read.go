package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/metalbus/metalbus/internal/config/textfile"
	"github.com/metalbus/metalbus/pkg/api"
)

var errBlank = errors.New("holds no resource")

// lineError is a fault at a line, or at line 0 if that is not known.
type lineError struct {
	line int
	text string
}

func (e *lineError) Error() string { return e.text }

func errorAt(line int, format string, args ...any) error {
	return &lineError{line: line, text: fmt.Sprintf(format, args...)}
}

// Read parses one file's documents. Each is a resource or a list of them.
func Read(file string, r io.Reader) ([]Document, error) {
	text, err := readText(r)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	var documents []Document
	fail := func(err error) ([]Document, error) {
		place := Place{File: file, Number: len(documents) + 1}
		if at, ok := errors.AsType[*lineError](err); ok {
			place.Line = at.line
		}
		return nil, fmt.Errorf("%s: %w", place, err)
	}
	blank, roots, converter := true, 0, newConverter(len(text))
	for root, err := range parse(text) {
		if err != nil {
			return fail(err)
		}
		if roots++; roots > maxDocuments {
			return fail(errorAt(root.Line, "the file has more than 100,000 documents: split it"))
		}
		if root.ShortTag() == nullTag {
			continue
		}
		blank = false
		items, err := appendItems(nil, listItem{node: root})
		if err != nil {
			return fail(err)
		}
		for _, item := range items {
			document, err := converter.document(item.node, item.kind)
			if err != nil {
				return fail(err)
			}
			document.Place = Place{File: file, Number: len(documents) + 1, Line: item.node.Line}
			documents = append(documents, document)
		}
	}
	if blank {
		return nil, fmt.Errorf("%s: %w", file, errBlank)
	}
	return documents, nil
}

func readText(r io.Reader) ([]byte, error) {
	text, err := textfile.Read(r, maxFileMiB, "split it")
	if err != nil {
		return nil, err
	}
	if !isText(text) {
		number := 0
		for line := range bytes.Lines(text) {
			if number++; !isText(line) {
				break
			}
		}
		return nil, fmt.Errorf("line %d: not UTF-8 text: save the file as UTF-8, or as UTF-16 with a byte order mark", number)
	}
	// Files that were joined with cat keep their byte order marks.
	return bytes.ReplaceAll(text, []byte("\n\ufeff"), []byte("\n")), nil
}

func isText(text []byte) bool { return utf8.Valid(text) && bytes.IndexByte(text, 0) < 0 }

// document converts twice, since the kind decides how the rest is read.
func (c *converter) document(node *yaml.Node, listKind string) (Document, error) {
	untyped := *c
	untyped.allText = true
	value, err := untyped.convert(node, nil)
	if err != nil {
		return Document{}, err
	}
	fields, ok := value.(map[string]any)
	if !ok {
		return Document{}, errorAt(node.Line, "not a resource: want a mapping with apiVersion, kind, metadata and spec")
	}
	kindName, _ := fields["kind"].(string)
	kindName = cmp.Or(kindName, listKind)
	kind, ok := api.LookupKind(kindName)
	if !ok {
		return Document{}, errorAt(node.Line, "kind: %v", UnknownKind(kindName))
	}
	if value, err = c.convert(node, reflect.TypeOf(kind.New())); err != nil {
		return Document{}, err
	}
	d := Document{Kind: kind, Labels: map[string]string{}}
	meta, _ := value.(map[string]any)["metadata"].(map[string]any)
	if err := adoptMetadata(meta); err != nil {
		return Document{}, errorAt(node.Line, "%v", err)
	}
	labels, _ := meta["labels"].(map[string]any)
	for key, value := range labels {
		d.Labels[key], _ = value.(string)
	}
	d.Name, _ = meta["name"].(string)
	d.Tenant, _ = meta["tenant"].(string)
	d.UID, _ = meta["uid"].(string)
	if d.Name == "" {
		return Document{}, errorAt(node.Line, "metadata.name: required, as a string")
	}
	d.JSON, err = json.Marshal(value)
	return d, err
}

// UnknownKind is the error for a name that is no kind's.
func UnknownKind(name string) error {
	var names []string
	for _, kind := range api.Kinds() {
		names = append(names, kind.Name)
	}
	if name == "" {
		return fmt.Errorf("required: one of %s", strings.Join(names, ", "))
	}
	return fmt.Errorf("%.30q is no kind (there are: %s)", name, strings.Join(names, ", "))
}

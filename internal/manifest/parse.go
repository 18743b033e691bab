package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// parse yields the root of each document. JSON is not left to the YAML parser,
// which refuses surrogate pairs and one value after another, and folds U+0085.
func parse(text []byte) iter.Seq2[*yaml.Node, error] {
	if isJSON(text) {
		return parseJSON(text)
	}
	return parseYAML(text)
}

func isJSON(text []byte) bool {
	decoder := json.NewDecoder(bytes.NewReader(text))
	for {
		if err := decoder.Decode(new(json.RawMessage)); err != nil {
			return errors.Is(err, io.EOF)
		}
	}
}

func parseYAML(text []byte) iter.Seq2[*yaml.Node, error] {
	return func(yield func(*yaml.Node, error) bool) {
		decoder := yaml.NewDecoder(bytes.NewReader(text))
		for {
			var document yaml.Node
			if err := decoder.Decode(&document); err != nil {
				if !errors.Is(err, io.EOF) {
					yield(nil, syntaxError(text, err))
				}
				return
			}
			if !yield(document.Content[0], nil) {
				return
			}
		}
	}
}

var (
	numberedError = regexp.MustCompile(`^line (\d+): (.*)`)
	// anchorError is the only one of the parser's messages that quotes its input.
	anchorError = regexp.MustCompile(`unknown anchor '(.*)' referenced`)
)

func syntaxError(text []byte, err error) error {
	line, message := 0, strings.TrimPrefix(err.Error(), "yaml: ")
	if match := numberedError.FindStringSubmatch(message); match != nil {
		line, _ = strconv.Atoi(match[1])
		message = match[2]
	}
	if match := anchorError.FindStringSubmatch(message); match != nil {
		before, _, _ := bytes.Cut(text, []byte("*"+match[1]))
		line, message = 1+bytes.Count(before, []byte("\n")), "an alias has no anchor: quote a value that starts with *"
	}
	if strings.Contains(message, "cannot start any token") {
		message += ": indent with spaces, not tabs, and quote a value that starts with @, ` or %"
	}
	return errorAt(line, "not valid YAML or JSON: %s", message)
}

// jsonParser builds the nodes that the YAML parser would, with their lines.
type jsonParser struct {
	*json.Decoder
	text    []byte
	counted int64
	line    int
}

func parseJSON(text []byte) iter.Seq2[*yaml.Node, error] {
	return func(yield func(*yaml.Node, error) bool) {
		p := jsonParser{Decoder: json.NewDecoder(bytes.NewReader(text)), text: text, line: 1}
		p.UseNumber()
		for p.More() {
			if node, err := p.node(); !yield(node, err) || err != nil {
				return
			}
		}
	}
}

func (p *jsonParser) node() (*yaml.Node, error) {
	token, err := p.Token()
	if err != nil {
		return nil, err
	}
	p.line += bytes.Count(p.text[p.counted:p.InputOffset()], []byte("\n"))
	p.counted = p.InputOffset()
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: p.line}
	switch value := token.(type) {
	case nil:
		node.Tag = nullTag
	case string:
		node.Value, node.Style = value, yaml.DoubleQuotedStyle
	case json.Number:
		node.Value = value.String()
	case bool:
		node.Value = strconv.FormatBool(value)
	case json.Delim:
		node.Kind = yaml.SequenceNode
		if value == '{' {
			node.Kind = yaml.MappingNode
		}
		for p.More() {
			child, err := p.node()
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, child)
		}
		_, err = p.Token()
	}
	return node, err
}

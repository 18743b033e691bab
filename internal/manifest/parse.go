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
	"unicode"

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

// syntaxError adds the lines and the likely causes that the parser leaves out.
func syntaxError(text []byte, err error) error {
	lineAt := func(offset int) int { return 1 + bytes.Count(text[:max(offset, 0)], []byte("\n")) }
	line, message := 1, strings.TrimPrefix(err.Error(), "yaml: ")
	if match := numberedError.FindStringSubmatch(message); match != nil {
		line, _ = strconv.Atoi(match[1])
		message = match[2]
	}
	anchor, noBreak := anchorError.FindStringSubmatch(message), bytes.IndexRune(text, '\u00a0')
	switch {
	case anchor != nil:
		line, message = lineAt(bytes.Index(text, []byte("*"+anchor[1]))), "an alias has no anchor: quote a value that starts with *"
	case strings.Contains(message, "control characters"):
		line = lineAt(bytes.IndexFunc(text, func(r rune) bool { return unicode.IsControl(r) && !strings.ContainsRune("\t\r\n\u0085", r) }))
	case strings.Contains(message, "cannot start any token"):
		message += ": indent with spaces, not tabs, and quote a value that starts with @, ` or %"
	case noBreak >= 0:
		message += " (line " + strconv.Itoa(lineAt(noBreak)) + " has a no-break space, which is no blank)"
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

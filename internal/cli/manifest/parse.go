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

// isJSON judges by the first MiB, so that a long file is read only once.
func isJSON(text []byte) bool {
	start := text[:min(len(text), 1<<20)]
	decoder := json.NewDecoder(bytes.NewReader(start))
	for {
		if err := decoder.Decode(new(json.RawMessage)); err != nil {
			return len(bytes.TrimSpace(start)) > 0 && (errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) && len(start) < len(text))
		}
	}
}

func parseYAML(text []byte) iter.Seq2[*yaml.Node, error] {
	return func(yield func(*yaml.Node, error) bool) {
		if err := weighYAML(text); err != nil {
			yield(nil, err)
			return
		}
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
	line, message := 1, strings.TrimPrefix(err.Error(), "yaml: ")
	if match := numberedError.FindStringSubmatch(message); match != nil {
		line, _ = strconv.Atoi(match[1])
		message = match[2]
	}
	anchor, noBreak := anchorError.FindStringSubmatch(message), bytes.IndexRune(text, '\u00a0')
	switch {
	case anchor != nil:
		line, message = lineAt(text, bytes.Index(text, []byte("*"+anchor[1]))), "an alias has no anchor: quote a value that starts with *"
	case strings.Contains(message, "control characters"):
		line = lineAt(text, bytes.IndexFunc(text, func(r rune) bool { return unicode.IsControl(r) && !strings.ContainsRune("\t\r\n\u0085", r) }))
	case strings.Contains(message, "cannot start any token"):
		message += ": indent with spaces, not tabs, and quote a value that starts with @, ` or %"
	case noBreak >= 0:
		message += " (line " + strconv.Itoa(lineAt(text, noBreak)) + " has a no-break space, which is no blank)"
	}
	return errorAt(line, "not valid YAML or JSON: %s", message)
}

// jsonParser builds the nodes that the YAML parser would, with their lines.
type jsonParser struct {
	*json.Decoder
	text    []byte
	counted int64
	line    int
	// source and values hold one resource to the limits.
	source *io.LimitedReader
	values int
	// listed counts the values of the earlier items of a List, which are in memory together.
	listed int
}

// parseJSON yields a list as an empty one, and then a list of one for each item,
// so that only one resource is in memory as nodes.
func parseJSON(text []byte) iter.Seq2[*yaml.Node, error] {
	return func(yield func(*yaml.Node, error) bool) {
		source := &io.LimitedReader{R: bytes.NewReader(text)}
		p := jsonParser{Decoder: json.NewDecoder(source), source: source, text: text, line: 1}
		p.UseNumber()
		for listed := false; listed || len(bytes.TrimLeft(text[p.InputOffset():], " \t\r\n")) > 0; {
			p.values, p.listed, source.N = 0, 0, maxJSONBytes
			token, err := p.token()
			root := &yaml.Node{Kind: yaml.SequenceNode, Line: p.line}
			switch {
			case err != nil:
			case token == json.Delim(']'), token == json.Delim('[') && !listed:
				listed = !listed
			case listed:
				root.Content = make([]*yaml.Node, 1)
				root.Content[0], err = p.node(token, inResource)
			default:
				root, err = p.node(token, atRoot)
			}
			if !yield(root, err) || err != nil {
				return
			}
		}
	}
}

// token leaves out the decoder's error, which quotes the text.
func (p *jsonParser) token() (json.Token, error) {
	token, err := p.Token()
	p.line += bytes.Count(p.text[p.counted:p.InputOffset()], []byte("\n"))
	switch p.counted = p.InputOffset(); {
	case err == nil:
		return token, nil
	case p.source.N == 0:
		return nil, tooLarge(p.line)
	}
	return nil, errorAt(p.line, "not valid JSON")
}

// position is where in a file a value stands.
type position int

const (
	atRoot position = iota
	// atItems is the value of a root's key "items".
	atItems
	inResource
)

// node reads the value that begins with token.
func (p *jsonParser) node(token json.Token, at position) (node *yaml.Node, err error) {
	if p.values++; p.values > maxValues {
		return nil, tooManyValues(p.line)
	}
	node = &yaml.Node{Kind: yaml.ScalarNode, Line: p.line}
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
			childAt := inResource
			if n := len(node.Content); at == atRoot && n%2 == 1 && node.Content[n-1].Value == "items" {
				childAt = atItems
			}
			if token, err = p.token(); err != nil {
				return nil, err
			}
			child, err := p.node(token, childAt)
			if err == nil && at == atItems {
				err = p.endItem()
			}
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, child)
		}
		_, err = p.token()
	}
	return node, err
}

// endItem gives the next item of a List the limits of a resource of its own.
func (p *jsonParser) endItem() error {
	if p.listed += p.values; p.listed > maxMarks {
		return errorAt(p.line, "the List has too many values: split it, or write its resources one after another")
	}
	p.values, p.source.N = 0, maxJSONBytes
	return nil
}

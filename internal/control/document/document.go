// Package document decodes JSON strictly, and goes on after a fault so that all
// of them can be reported at once, which encoding/json cannot do.
package document

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"unicode/utf8"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/problem"
)

const (
	// maxDepth is how deeply objects and lists may nest.
	maxDepth = 16
	// maxValues is three times what the largest security group has. A value costs
	// far more than its two bytes.
	maxValues = 10_000
)

// Object is a JSON object. Its values are nil, bool, json.Number, string,
// []any and Object.
type Object map[string]any

// Object returns the member of that name if it is an object, and otherwise nil.
func (o Object) Object(name string) Object {
	member, _ := o[name].(Object)
	return member
}

// IsNull tells an explicit null from an absent member.
func (o Object) IsNull(name string) bool {
	value, present := o[name]
	return present && value == nil
}

var (
	errTooDeep = errors.New("too deep")
	errTooMany = errors.New("too many values")
)

// Parse reads one JSON object, which faults of the whole name as field. It
// gives nil if there is nothing to go on with.
func Parse(field string, data []byte, problems *problem.List) Object {
	if !utf8.Valid(data) {
		problems.Add(field, events.CodeMalformed, "is not UTF-8 text")
		return nil
	}
	p := &parser{Decoder: json.NewDecoder(bytes.NewReader(data)), problems: problems}
	p.UseNumber()
	value, err := p.value("", 1)
	object, isObject := value.(Object)
	switch {
	case errors.Is(err, errTooDeep):
		problems.Add(field, events.CodeTooLarge, "is nested more than %d levels deep", maxDepth)
	case errors.Is(err, errTooMany):
		problems.Add(cmp.Or(p.crowded, field), events.CodeTooLarge, "has too many entries: a request may have 10,000 values in all")
	case err != nil || !AtEnd(p.Decoder):
		problems.Add(field, events.CodeMalformed, "is not valid JSON, near byte %d", p.InputOffset())
	case !isObject:
		problems.Add(field, events.CodeMalformed, "must be a JSON object")
	default:
		return object
	}
	return nil
}

// AtEnd reports whether only white space is left.
func AtEnd(d *json.Decoder) bool {
	_, err := d.Token()
	return errors.Is(err, io.EOF)
}

type parser struct {
	*json.Decoder
	problems *problem.List
	values   int
	// crowded is the path of the list or object that had one value too many.
	crowded string
}

// count is called for each entry of the list or object at path.
func (p *parser) count(path string) error {
	if p.values++; p.values > maxValues {
		p.crowded = path
		return errTooMany
	}
	return nil
}

func (p *parser) value(path string, depth int) (any, error) {
	token, err := p.Token()
	opening, nested := token.(json.Delim)
	switch {
	case err != nil || !nested:
		return token, err
	case depth > maxDepth:
		return nil, errTooDeep
	case opening == '{':
		return p.object(path, depth)
	}
	var list []any
	for p.More() {
		if err := p.count(path); err != nil {
			return nil, err
		}
		item, err := p.value(problem.Item(path, len(list)), depth+1)
		if err != nil {
			return nil, err
		}
		list = append(list, item)
	}
	_, err = p.Token()
	return list, err
}

func (p *parser) object(path string, depth int) (any, error) {
	object := Object{}
	for p.More() {
		token, err := p.Token()
		if err == nil {
			err = p.count(path)
		}
		if err != nil {
			return nil, err
		}
		name, _ := token.(string)
		field := problem.Field(path, name)
		if _, twice := object[name]; twice {
			p.problems.Add(field, events.CodeInvalid, "is given twice")
		}
		if object[name], err = p.value(field, depth+1); err != nil {
			return nil, err
		}
	}
	_, err := p.Token()
	return object, err
}

package netris

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// object is a request's body.
type object = map[string]any

func reference[ID int | number](id ID) object { return object{"id": id} }

// word is text that Netris may send as a number, or as an object with a value.
type word string

func (w *word) UnmarshalJSON(text []byte) error {
	switch text[0] {
	case '{':
		return json.Unmarshal(text, &struct {
			Value *word `json:"value"`
		}{w})
	case '"', 'n':
		return json.Unmarshal(text, (*string)(w))
	}
	*w = word(text)
	return nil
}

// prefix reads an address as a /32, and is not valid for anything else.
func (w word) prefix() netip.Prefix {
	if !strings.Contains(string(w), "/") {
		w += "/32"
	}
	p, _ := netip.ParsePrefix(string(w))
	return p
}

// number is an integer that Netris may send as a string.
type number int64

func (n *number) UnmarshalJSON(text []byte) error {
	var w word
	if err := w.UnmarshalJSON(text); err != nil || w == "" {
		return err
	}
	parsed, err := strconv.ParseInt(string(w), 10, 64)
	*n = number(parsed)
	return err
}

// named is what every row has, and all of a reference to one.
type named struct {
	ID   number `json:"id"`
	Name word   `json:"name"`
}

func (n named) key() string    { return string(n.Name) }
func (n named) id() number     { return n.ID }
func (n named) String() string { return fmt.Sprintf("%q (id %d)", n.Name, n.ID) }

// row is one of a list, in which it is looked up by key.
type row interface {
	key() string
	id() number
}

// ipamRow is an allocation or a subnet.
type ipamRow struct {
	named
	Prefix word `json:"prefix"`
}

// table is a list's rows, by key.
type table[R row] map[string][]R

func (t *table[R]) UnmarshalJSON(text []byte) error {
	// Some lists come in a second envelope.
	if text[0] == '{' {
		var inner struct {
			Data json.RawMessage `json:"data"`
		}
		if err := json.Unmarshal(text, &inner); err != nil {
			return err
		}
		text = inner.Data
	}
	var rows []R
	if err := json.Unmarshal(text, &rows); err != nil {
		return err
	}
	*t = table[R]{}
	for _, r := range rows {
		(*t)[r.key()] = append((*t)[r.key()], r)
	}
	return nil
}

func (t table[R]) all(yield func(R) bool) {
	for _, rows := range t {
		for _, r := range rows {
			if !yield(r) {
				return
			}
		}
	}
}

// only refuses to guess between rows of one name.
func (t table[R]) only(kind, name string) (r R, err error) {
	if n := len(t[name]); n != 1 {
		return r, fmt.Errorf("there must be one %s named %q in Netris, and there are %d", kind, name, n)
	}
	return t[name][0], nil
}

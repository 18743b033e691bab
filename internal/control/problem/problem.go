// Package problem collects what is wrong with a request, in words that never
// repeat what may be a secret.
package problem

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/metalbus/metalbus/events"
)

// Most is how many problems one outcome lists.
const Most = 100

// List holds at most one problem for each field.
type List []events.FieldError

// Add adds a problem, unless the field or one that holds it already has one,
// of which this would be a consequence. Users' text goes in only through Shown.
func (l *List) Add(field string, code events.Code, format string, args ...any) {
	if len(*l) >= Most || l.Has(field) {
		return
	}
	*l = append(*l, events.FieldError{Field: field, Code: code, Message: fmt.Sprintf(format, args...)})
}

// Has reports whether the field, or one that holds it, has a problem.
func (l List) Has(field string) bool {
	return slices.ContainsFunc(l, func(e events.FieldError) bool {
		rest, ok := strings.CutPrefix(field, e.Field)
		return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
	})
}

// Of returns a list of one problem.
func Of(field string, code events.Code, format string, args ...any) List {
	var l List
	l.Add(field, code, format, args...)
	return l
}

// A word is shorter than a line of a private key, and has none of the
// punctuation that a URL's credentials or a script need.
var word = regexp.MustCompile(`^[A-Za-z0-9_./*>-]{1,63}$`)

// Shown returns a user's text if it is a plain word, and otherwise its length.
func Shown(text string) string {
	if word.MatchString(text) {
		return text
	}
	return fmt.Sprintf("(%d bytes, not shown)", len(text))
}

// Field returns the path of a member whose name a user chose.
func Field(parent, name string) string {
	if parent == "" {
		return Shown(name)
	}
	return parent + "." + Shown(name)
}

// Item returns the path of a list's item.
func Item(list string, i int) string { return fmt.Sprintf("%s[%d]", list, i) }

// Nearest returns the known word that text is most like. One that holds text, or
// that text holds, is favoured: "cidr" is nearer "ipv4CIDR" than "dhcp".
func Nearest(text string, known []string) string {
	text = strings.ToLower(Shown(text))
	distance := func(candidate string) int {
		candidate = strings.ToLower(candidate)
		edits := levenshtein.ComputeDistance(text, candidate)
		if len(text) > 2 && (strings.Contains(candidate, text) || strings.Contains(text, candidate)) {
			return edits
		}
		return 4 * edits
	}
	return slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
}

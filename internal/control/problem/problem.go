// Package problem collects what is wrong with a request, in words that never
// repeat what may be a secret.
package problem

import (
	"fmt"
	"math"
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

// Nearest returns the known word that text was probably meant to be, or nothing.
// A third of its letters may be wrong, or it may hold the word or be part of it:
// "cidr" is near "ipv4CIDR".
func Nearest(text string, known []string) (nearest string) {
	if !word.MatchString(text) {
		return ""
	}
	text = strings.ToLower(text)
	least := math.MaxInt
	for _, candidate := range known {
		lower := strings.ToLower(candidate)
		edits := levenshtein.ComputeDistance(text, lower)
		// The distance counts two letters that are swapped as two edits.
		misspelt := edits <= len(text)/3 || edits == 2 && slices.Equal(letters(text), letters(lower))
		part := min(len(text), len(lower)) > 3 && (strings.Contains(lower, text) || strings.Contains(text, lower))
		if (misspelt || part) && edits < least {
			nearest, least = candidate, edits
		}
	}
	return nearest
}

func letters(text string) []byte { return slices.Sorted(slices.Values([]byte(text))) }

// Hint ends a message about a word that is not known: it names the nearest, or else all.
func Hint(text string, known []string) string {
	if nearest := Nearest(text, known); nearest != "" {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	return "there are: " + strings.Join(known, ", ")
}

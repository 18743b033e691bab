package envelope

import (
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/problem"
)

// HeaderRule is what a ce- header has broken if it cannot be decoded.
const HeaderRule = "a ce- header must be one line of percent-encoded UTF-8 text: write % as %25"

var (
	quoted  = regexp.MustCompile(`^"((?:[^"\\]|\\.)*)"$`)
	escaped = regexp.MustCompile(`\\(.)`)
)

// DecodeHeader reads the value of a ce- header as CloudEvents' bindings for NATS
// and HTTP both say: quotes come off first, then one round of percent-encoding.
func DecodeHeader(value string) (text string, ok bool) {
	if inner := quoted.FindStringSubmatch(value); inner != nil {
		value = escaped.ReplaceAllString(inner[1], "$1")
	}
	text, err := url.PathUnescape(value)
	return text, err == nil && utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}

// EncodeHeader is the reverse of DecodeHeader.
func EncodeHeader(text string) string { return url.PathEscape(text) }

// decodeHeaders keeps a value that it cannot decode, so that the outcome has the
// key which its sender expects.
func (e *Envelope) decodeHeaders(attributes map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(attributes)) {
		if text, ok := DecodeHeader(attributes[name]); ok {
			attributes[name] = text
		} else if Echo(attributes[name]) != "" { // check refuses the others
			e.Problems.Add(problem.Field("", name), events.CodeMalformed, "%s", HeaderRule)
		}
	}
}

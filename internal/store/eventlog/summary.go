package eventlog

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"github.com/metalbus/metalbus/pkg/api"
)

// maxSummary keeps a long error of a back end from being stored twice.
const maxSummary = 240

// summary says for people what is new in an event that has no name of its own:
// the phase and the conditions. It is empty if only other fields have changed.
func summary(old, next api.Object) string {
	was, is := old.Common(), next.Common()
	var news []string
	if was.Phase != is.Phase {
		news = append(news, "now "+string(is.Phase))
	}
	for _, c := range is.Conditions {
		before := was.Condition(c.Type)
		text := cmp.Or(c.Message, c.Type+" is "+string(c.Status))
		if (before.Status != c.Status || before.Message != c.Message) && !slices.Contains(news, text) {
			news = append(news, text)
		}
	}
	for _, c := range was.Conditions {
		if is.Condition(c.Type).Status == "" {
			news = append(news, "the condition "+c.Type+" has ended")
		}
	}
	// A CloudEvent's attribute may hold no control character.
	text := strings.Join(strings.FieldsFunc(strings.Join(news, "; "), unicode.IsControl), " ")
	if len(text) > maxSummary {
		text = strings.ToValidUTF8(text[:maxSummary], "") + "…"
	}
	return text
}

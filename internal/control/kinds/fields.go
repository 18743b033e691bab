package kinds

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/document"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// maxTrigger is the largest whole number that every JSON reader keeps exact.
const maxTrigger = 1<<53 - 1

// Name checks a resource's name, which is required.
func Name(field, name string, problems *problem.List) {
	if name == "" {
		problems.Add(field, events.CodeRequired, "is required")
	} else if !resource.IsName(name) {
		problems.Add(field, events.CodeInvalid, "must be a DNS label: at most 63 lower-case letters, digits and '-', with a letter or digit at each end")
	}
}

func (r *Review) name(field, name string) { Name(field, name, &r.List) }

func (r *Review) optionalName(field, name string) {
	if name != "" {
		r.name(field, name)
	}
}

func (r *Review) required(field, value string) bool {
	if value == "" {
		r.Add(field, events.CodeRequired, "is required")
	}
	return value != ""
}

// text checks a line whose form a back end decides.
func (r *Review) text(field, value string, most int) {
	if len(value) > most {
		r.Add(field, events.CodeTooLarge, "is longer than %d bytes", most)
	} else if strings.ContainsFunc(value, unicode.IsControl) || strings.TrimSpace(value) != value {
		r.Add(field, events.CodeInvalid, "must be one line, with no control characters and no blanks at its ends")
	}
}

func (r *Review) atMost(field string, count, most int) bool {
	if count > most {
		r.Add(field, events.CodeTooLarge, "has %d entries; the limit is %d", count, most)
	}
	return count <= most
}

func (r *Review) between(field string, value, least, most int64) {
	if value < least || value > most {
		r.Add(field, events.CodeInvalid, "must be from %d to %d", least, most)
	}
}

func oneOf[T ~string](r *Review, field string, value T, valid ...T) {
	if slices.Contains(valid, value) {
		return
	}
	words := make([]string, len(valid))
	for i, word := range valid {
		words[i] = string(word)
	}
	if value == "" {
		r.Add(field, events.CodeRequired, "is required, and is one of: %s", strings.Join(words, ", "))
	} else {
		r.Add(field, events.CodeInvalid, "must be one of: %s", strings.Join(words, ", "))
	}
}

func (r *Review) immutable(field string, next, stored any) {
	if !reflect.DeepEqual(next, stored) {
		r.Add(field, events.CodeImmutable, "cannot change: delete %s and create it again", r.Target)
	}
}

// trigger keeps the stored value unless the request raises it.
func (r *Review) trigger(field string, next *int64, stored int64) {
	r.between(field, *next, 0, maxTrigger)
	*next = max(*next, stored)
}

// keepFlag keeps the stored flag if the request omits it, or means the same.
func keepFlag(next **bool, stored *bool) {
	if *next == nil || resource.IsSet(*next) == resource.IsSet(stored) {
		*next = stored
	}
}

// expiry keeps the stored time if spec.expiresAt is omitted; null clears it.
func (r *Review) expiry(next **time.Time, stored *time.Time) {
	const field = "spec.expiresAt"
	switch at := *next; {
	case r.Given.Object("spec").IsNull("expiresAt"):
	case at == nil, stored != nil && at.Equal(*stored):
		*next = stored
	case !at.After(r.Now):
		r.Add(field, events.CodeInvalid, "is in the past; it is now %s", r.Now.Format(time.RFC3339))
	case at.UTC().Year() > 9999:
		r.Add(field, events.CodeInvalid, "is after the year 9999")
	default:
		*next = new(at.UTC())
	}
}

// givenItem returns an item of one of the spec's lists, as the request has it.
func (r *Review) givenItem(list string, i int) document.Object {
	item, _ := r.Given.Object("spec")[list].([]any)[i].(document.Object)
	return item
}

// MaxPairs bounds labels, annotations, a selector and other maps.
const MaxPairs = 64

// Keys checks and returns the keys of labels, annotations or a selector.
func (r *Review) Keys(field string, pairs map[string]string) []string {
	if !r.atMost(field, len(pairs), MaxPairs) {
		return nil
	}
	keys := slices.Sorted(maps.Keys(pairs))
	for _, key := range keys {
		if len(content.IsLabelKey(key)) > 0 {
			r.Add(problem.Field(field, key), events.CodeInvalid, `the key must be a name of at most 63 letters, digits, '-', '_' and '.', after an optional prefix such as "example.com/"`)
		}
	}
	return keys
}

func (r *Review) selector(field string, selector map[string]string) {
	for _, key := range r.Keys(field, selector) {
		r.text(problem.Field(field, key), selector[key], 255)
	}
}

// Size is the bytes of a map's keys and values.
func Size(pairs map[string]string) (bytes int) {
	for key, value := range pairs {
		bytes += len(key) + len(value)
	}
	return bytes
}

// SameJSON reports whether a and b would be stored alike.
func SameJSON(a, b any) bool {
	first, errFirst := json.Marshal(a)
	second, errSecond := json.Marshal(b)
	return errFirst == nil && errSecond == nil && string(first) == string(second)
}

func (r *Review) duration(field string, d api.Duration) {
	if d < 0 {
		r.Add(field, events.CodeInvalid, "must not be negative")
	}
}

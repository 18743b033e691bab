package validate

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/document"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// maxTrigger is the largest whole number that every JSON reader keeps exact.
const maxTrigger = 1<<53 - 1

const hasCredentials = "must not hold a URL with credentials, since events show it"

// Name checks a resource's name, which is required.
func Name(field, name string, problems *problem.List) {
	if name == "" {
		problems.Add(field, events.CodeRequired, "is required")
	} else if !resource.IsName(name) {
		problems.Add(field, events.CodeInvalid, "must be a DNS label: at most 63 lower-case letters, digits and '-', with a letter or digit at each end")
	}
}

func (r *review) name(field, name string) { Name(field, name, &r.List) }

func (r *review) optionalName(field, name string) {
	if name != "" {
		r.name(field, name)
	}
}

func (r *review) required(field, value string) bool {
	if value == "" {
		r.Add(field, events.CodeRequired, "is required")
	}
	return value != ""
}

// text checks a line whose form a back end decides.
func (r *review) text(field, value string, most int) {
	if len(value) > most {
		r.Add(field, events.CodeTooLarge, "is longer than %d bytes", most)
	} else if strings.ContainsFunc(value, unicode.IsControl) || strings.TrimSpace(value) != value {
		r.Add(field, events.CodeInvalid, "must be one line, with no control characters and no blanks at its ends")
	}
}

func (r *review) atMost(field string, count, most int) bool {
	if count > most {
		r.Add(field, events.CodeTooLarge, "has %d entries; the limit is %d", count, most)
	}
	return count <= most
}

func (r *review) between(field string, value, least, most int64) {
	if value < least || value > most {
		r.Add(field, events.CodeInvalid, "must be from %d to %d", least, most)
	}
}

func oneOf[T ~string](r *review, field string, value T, valid ...T) {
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

func (r *review) immutable(field string, next, stored any) {
	if !reflect.DeepEqual(next, stored) {
		r.Add(field, events.CodeImmutable, "cannot change: delete %s and create it again", r.Target)
	}
}

// trigger keeps the stored value unless the request raises it.
func (r *review) trigger(field string, next *int64, stored int64) {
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
func (r *review) expiry(next **time.Time, stored *time.Time) {
	const field = "spec.expiresAt"
	switch at := *next; {
	case r.given.Object("spec").IsNull("expiresAt"):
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

var (
	privateKey     = regexp.MustCompile(`PRIVATE KEY ?--|PuTTY-User-Key-File`)
	urlCredentials = regexp.MustCompile(`://[^/\s@:]*:[^/\s@]*@`)
)

// refuseSecrets keeps a pasted secret out of events, which show every field but
// those that go to the secret store.
func (r *review) refuseSecrets(path string, value any) {
	switch value := value.(type) {
	case string:
		if privateKey.MatchString(value) {
			r.Add(path, events.CodeInvalid, "holds a private key, which must stay with you; an SSH public key is in the file that ends in .pub")
		} else if urlCredentials.MatchString(value) {
			r.Add(path, events.CodeInvalid, hasCredentials)
		}
	case []any:
		for i, item := range value {
			r.refuseSecrets(problem.Item(path, i), item)
		}
	case document.Object:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			if !r.goesToVault(path, name) {
				r.refuseSecrets(problem.Field(path, name), value[name])
			}
		}
	}
}

func (r *review) goesToVault(path, name string) bool {
	if r.is(&api.Secret{}) {
		return path == "spec" && name == "data"
	}
	return (name == "userData" || name == "networkData") && (path == "spec" || path == "spec.instance")
}

// givenItem returns an item of one of the spec's lists, as the request has it.
func (r *review) givenItem(list string, i int) document.Object {
	item, _ := r.given.Object("spec")[list].([]any)[i].(document.Object)
	return item
}

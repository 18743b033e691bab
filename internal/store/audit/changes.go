package audit

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/events"
)

// maxChangeBytes bounds the changes of one entry, since the note on an event is a header.
const maxChangeBytes = 4 << 10

// mayBeSecret matches the fields of which the trail says only that they changed.
var mayBeSecret = regexp.MustCompile(`(?i)^metadata\.annotations\.|^spec\..*(templateParameters|digest|hash)`)

const notKept = "(not kept)"

// changes compares what requests decide of a resource. before may be empty.
// more is how many changes did not fit.
func changes(before, after []byte) (list []events.Change, more int) {
	was, is := requested(before), requested(after)
	fields := maps.Clone(was)
	maps.Copy(fields, is)
	// The spec sorts last, and matters most.
	order := slices.SortedFunc(maps.Keys(fields), func(a, b string) int {
		if a[0] != b[0] {
			return strings.Compare(b, a)
		}
		return strings.Compare(a, b)
	})
	room := maxChangeBytes
	for _, field := range order {
		if was[field] == is[field] {
			continue
		}
		change := events.Change{Field: cut(field, maxNameBytes), From: shown(field, was[field]), To: shown(field, is[field])}
		encoded, _ := json.Marshal(change) // it holds only text
		if room -= len(encoded); room < 0 {
			more++
		} else {
			list = append(list, change)
		}
	}
	return list, more
}

// requested gives each value of the spec, labels and annotations by its path.
func requested(resource []byte) map[string]string {
	var parts struct {
		Spec     any
		Metadata struct{ Labels, Annotations any }
	}
	decoder := json.NewDecoder(strings.NewReader(string(resource)))
	decoder.UseNumber()
	_ = decoder.Decode(&parts) // fails only for a resource that is still to be made
	values := map[string]string{}
	flatten(values, "spec", parts.Spec)
	flatten(values, "metadata.labels", parts.Metadata.Labels)
	flatten(values, "metadata.annotations", parts.Metadata.Annotations)
	return values
}

func flatten(into map[string]string, path string, value any) {
	switch value := value.(type) {
	case nil:
	case map[string]any:
		if len(value) == 0 && path != "spec" {
			into[path] = "{}"
		}
		for key, member := range value {
			flatten(into, path+"."+key, member)
		}
	case []any:
		for i, item := range value {
			flatten(into, fmt.Sprintf("%s[%d]", path, i), item)
		}
	default:
		if into[path] = fmt.Sprint(value); value == "" {
			into[path] = `""`
		}
	}
}

// shown also drops the login and the query of a URL, either of which may grant access.
func shown(field, value string) string {
	if value != "" && mayBeSecret.MatchString(field) {
		return notKept
	}
	if link, err := url.Parse(value); err == nil && link.Host != "" {
		link.User, link.RawQuery, link.Fragment = nil, "", ""
		value = link.String()
	}
	return cut(value, maxNameBytes)
}

func cut(text string, most int) string {
	if len(text) > most {
		return strings.ToValidUTF8(text[:most], "") + "…"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

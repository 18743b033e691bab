package validate

import (
	"strings"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/config/urlprefix"
)

// allowedURL keeps the back end, which is inside the management network, from
// fetching what the operator has not allowed.
func (r *review) allowedURL(field, text string) {
	switch {
	case len(r.ImagePrefixes) == 0:
		r.Add(field, events.CodeForbidden, "no URL is allowed yet: ask the operator to list where images may come from, in api.imagePrefixes")
	case !urlprefix.Allows(r.ImagePrefixes, text):
		r.Add(field, events.CodeForbidden, "must be a plain URL, without dot segments or escaped slashes, under one of: %s (the operator's api.imagePrefixes)",
			strings.Join(r.ImagePrefixes, ", "))
	}
}

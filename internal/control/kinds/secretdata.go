package kinds

import (
	"maps"
	"regexp"
	"slices"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/document"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/pkg/api"
)

const hasCredentials = "must not hold a URL with credentials, since events show it"

var (
	privateKey     = regexp.MustCompile(`PRIVATE KEY ?--|PuTTY-User-Key-File`)
	urlCredentials = regexp.MustCompile(`://[^/\s@:]*:[^/\s@]*@`)
)

// RefuseSecrets keeps a pasted secret out of events, which show every field but
// those that go to the secret store.
func (r *Review) RefuseSecrets(path string, value any) {
	switch value := value.(type) {
	case string:
		if privateKey.MatchString(value) {
			r.Add(path, events.CodeInvalid, "holds a private key, which must stay with you; an SSH public key is in the file that ends in .pub")
		} else if urlCredentials.MatchString(value) {
			r.Add(path, events.CodeInvalid, hasCredentials)
		}
	case []any:
		for i, item := range value {
			r.RefuseSecrets(problem.Item(path, i), item)
		}
	case document.Object:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			if field := problem.Field(path, name); !slices.Contains(Of(r.Kind).SecretFields, field) {
				r.RefuseSecrets(field, value[name])
			}
		}
	}
}

// secret replaces data by its digest, and returns it unless the resource has it
// already. A request with both was read and then edited, so the data wins.
func (r *Review) secret(field, digestField string, data, digest *string, stored string) string {
	text := *data
	*data = ""
	switch {
	case len(text) > maxSecretBytes:
		r.Add(field, events.CodeTooLarge, "has %d bytes; the limit is 64 KiB", len(text))
		return ""
	case text != "":
		*digest = r.SecretStore.Digest(text)
	case *digest != "" && *digest != stored:
		var found bool
		if text, found = r.SecretStore.Recall(*digest); !found {
			r.Add(digestField, events.CodeNotFound, "no resource of tenant %s has data with this digest: send the data itself", r.Tenant)
		}
	}
	if text == "" || *digest == stored {
		return ""
	}
	r.Secrets = append(r.Secrets, text)
	return text
}

// Digests returns the digests of the stored data that o uses. o may be nil.
func Digests(o api.Object) []string {
	if o == nil {
		return nil
	}
	return For(o).Digests(o)
}

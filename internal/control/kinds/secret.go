package kinds

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/pkg/api"
)

var _ = describe(Descriptor[*api.Secret]{
	Scope:   Both,
	Example: `{data: {user-data: "#cloud-config"}}`,
	// Otherwise a deletion could end before the api service has looked for its users.
	HeldBy:   []string{service.API},
	Validate: (*Review).secretData,
	Columns: func(s *api.Secret) []Column {
		return []Column{{"Keys", strings.Join(slices.Sorted(maps.Keys(s.Spec.DataDigests)), ",")}}
	},
	SecretFields: []string{"spec.data"},
	Digests:      func(s *api.Secret) []string { return slices.Collect(maps.Values(s.Spec.DataDigests)) },
})

var secretKeyForm = regexp.MustCompile(`^[A-Za-z0-9._-]{1,63}$`)

// secretData moves a Secret's text out of its spec.
func (r *Review) secretData(next, stored *api.Secret) {
	var was map[string]string
	if stored != nil {
		was = stored.Spec.DataDigests
	}
	data, digests := next.Spec.Data, map[string]string{}
	maps.Copy(digests, next.Spec.DataDigests)
	for key := range data {
		digests[key] = ""
	}
	next.Spec = api.SecretSpec{DataDigests: digests}
	// A manifest that has lost its data would otherwise erase what cannot be read back.
	if len(digests) == 0 {
		r.Add("spec.data", events.CodeRequired, "needs at least one key")
	}
	if !r.atMost("spec.data", len(digests), MaxPairs) {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(digests)) {
		text, given := data[key]
		field, digestField, digest := problem.Field("spec.data", key), problem.Field("spec.dataDigests", key), digests[key]
		r.secretKey(field, key)
		switch {
		case given && text == "":
			if digest = r.SecretStore.Digest(text); digest != was[key] {
				r.Secrets = append(r.Secrets, text)
			}
		case given || r.required(digestField, digest):
			r.secret(field, digestField, &text, &digest, was[key])
		}
		digests[key] = digest
	}
}

func (r *Review) secretKey(field, key string) {
	if r.required(field, key) && !secretKeyForm.MatchString(key) {
		r.Add(field, events.CodeInvalid, "a key must be at most 63 letters, digits, '-', '_' and '.'")
	}
}

// secretRef checks a reference that takes the place of data. A digest beside
// it is from before the resource was read and edited, and is dropped.
func (r *Review) secretRef(field string, ref *api.SecretKeyRef, data string, digest *string) {
	if ref == nil {
		return
	}
	if *digest = ""; data != "" {
		r.Add(field+"Secret", events.CodeInvalid, "cannot be combined with %s: give one of them", field)
	}
	r.name(field+"Secret.name", ref.Name)
	r.secretKey(field+"Secret.key", ref.Key)
}

package resource

import (
	"maps"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/pkg/api"
)

// SecretRefs returns the keys of Secrets that o uses. o may be nil.
func SecretRefs(o api.Object) (refs []api.SecretKeyRef) {
	var spec *api.InstanceSpec
	switch o := o.(type) {
	case *api.Instance:
		spec = &o.Spec
	case *api.InstancePool:
		spec = &o.Spec.Instance
	default:
		return nil
	}
	for _, ref := range []*api.SecretKeyRef{spec.UserDataSecret, spec.NetworkDataSecret} {
		if ref != nil {
			refs = append(refs, *ref)
		}
	}
	return refs
}

// SecretTerm is the index term of a Secret's users.
func SecretTerm(tenant, name string) string { return tenant + "/" + name }

// SecretTerms files o under each Secret that it uses.
func SecretTerms[T api.Object](o T) (terms []string) {
	for _, ref := range SecretRefs(o) {
		terms = append(terms, SecretTerm(o.Head().Metadata.Tenant, ref.Name))
	}
	return terms
}

// Digests returns the digests of the stored data that o uses. o may be nil.
func Digests(o api.Object) []string {
	var spec api.InstanceSpec
	switch o := o.(type) {
	case *api.Instance:
		spec = o.Spec
	case *api.InstancePool:
		spec = o.Spec.Instance
	case *api.Secret:
		return slices.Collect(maps.Values(o.Spec.DataDigests))
	}
	return strings.Fields(spec.UserDataDigest + " " + spec.NetworkDataDigest)
}

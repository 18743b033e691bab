package validate

import (
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/document"
	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	maxAnnotationBytes = 64 << 10
	// discovered opens the host labels that provisioning writes.
	discovered = "metalbus.io/"
)

// dropRecorded takes out what Metalbus itself records, so that a resource that
// was read can be sent back.
func dropRecorded(given document.Object) {
	delete(given, "status")
	for _, name := range []string{"revision", "createdAt", "deletion"} {
		delete(given.Object("metadata"), name)
	}
}

func takeNullAnnotations(given document.Object) (names []string) {
	annotations := given.Object("metadata").Object("annotations")
	for name, value := range annotations {
		if value == nil {
			names = append(names, name)
			delete(annotations, name)
		}
	}
	return names
}

// identity checks that the data names the resource that the request was sent to,
// and that the preconditions hold.
func (r *review) identity(head *api.Header) {
	if head.APIVersion != "" && head.APIVersion != api.Version {
		r.Add("apiVersion", events.CodeInvalid, "must be %s", api.Version)
	}
	agrees := func(field, given, addressed string) {
		if given != "" && given != addressed {
			r.Add(field, events.CodeInvalid, "differs from where the request was sent, which says %s", addressed)
		}
	}
	if !strings.EqualFold(head.Kind, r.Kind.Name) {
		agrees("kind", head.Kind, r.Kind.Name)
	}
	agrees("metadata.name", head.Metadata.Name, r.Name)
	agrees("metadata.tenant", head.Metadata.Tenant, r.Tenant)

	uid, generation := head.Metadata.UID, head.Metadata.Generation
	switch {
	case r.Stored == nil && uid != "":
		r.Add("metadata.uid", events.CodeConflict, "%s does not exist; a request that creates it has no uid and no generation", r.Target)
	case r.Stored == nil && generation != 0:
		r.Add("metadata.generation", events.CodeConflict, "%s does not exist; a request that creates it has no generation", r.Target)
	case uid != "" && uid != r.Stored.Head().Metadata.UID:
		r.Add("metadata.uid", events.CodeConflict, "%s has the uid %s: it is another resource of the same name", r.Target, r.Stored.Head().Metadata.UID)
	case generation != 0 && generation != r.Stored.Head().Metadata.Generation:
		r.Add("metadata.generation", events.CodeConflict, "%s is at generation %d, not %d: read it again", r.Target, r.Stored.Head().Metadata.Generation, generation)
	}
}

// metadata replaces the metadata that the request gave by what is to be stored.
func (r *review) metadata(next api.Object, removedAnnotations []string) {
	given := next.Head().Metadata
	meta := api.Metadata{Name: r.Name, Tenant: r.Tenant, UID: r.newUID, Generation: 1, CreatedAt: r.Now}
	if r.Stored != nil {
		meta = r.Stored.Head().Metadata
	}
	// What was discovered has no manifest that would list its labels with each change.
	replacesLabels := r.Given["spec"] != nil && !r.kind.DiscoveredLabels
	if replacesLabels || r.Given.Object("metadata")["labels"] != nil {
		meta.Labels = r.labels(given.Labels, meta.Labels)
	}
	meta.Annotations = r.annotations(given.Annotations, removedAnnotations, meta.Annotations)
	if given.Owner != nil && (meta.Owner == nil || *meta.Owner != *given.Owner) {
		meta.Owner = r.owner(given.Owner)
	}
	*next.Head() = api.Header{APIVersion: api.Version, Kind: r.Kind.Name, Metadata: meta}
}

func (r *review) labels(given, stored map[string]string) map[string]string {
	const field = "metadata.labels"
	isFact := func(key string) bool { return r.kind.DiscoveredLabels && strings.HasPrefix(key, discovered) }
	labels := map[string]string{}
	for _, key := range r.Keys(field, given) {
		switch was, had := stored[key]; {
		case isFact(key) && (!had || was != given[key]):
			r.Add(problem.Field(field, key), events.CodeForbidden, "labels under %s hold discovered facts, and cannot be set", discovered)
		case !isFact(key) && len(content.IsLabelValue(given[key])) > 0:
			r.Add(problem.Field(field, key), events.CodeInvalid, "must be at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end")
		}
		labels[key] = given[key]
	}
	for key, value := range stored {
		if isFact(key) {
			labels[key] = value
		}
	}
	return labels
}

func (r *review) annotations(given map[string]string, removed []string, stored map[string]string) map[string]string {
	const field = "metadata.annotations"
	merged := map[string]string{}
	maps.Copy(merged, stored)
	for _, key := range removed {
		delete(merged, key)
	}
	for _, key := range r.Keys(field, given) {
		merged[key] = given[key]
	}
	// Services add annotations too, so only growth is refused.
	if len(merged) > max(kinds.MaxPairs, len(stored)) || kinds.Size(merged) > max(maxAnnotationBytes, kinds.Size(stored)) {
		r.Add(field, events.CodeTooLarge, "with those that are stored, there may be %d, of 64 KiB in all; a null value removes one", kinds.MaxPairs)
	}
	return merged
}

// owner checks an owner that the resource does not have yet. Nothing is ever
// adopted, since an owner's deletion takes what it owns.
func (r *review) owner(ref *api.OwnerRef) *api.OwnerRef {
	const field = "metadata.owner"
	owner := r.Catalog.Lookup(resource.Key{Tenant: r.Tenant, Kind: strings.ToLower(ref.Kind), Name: ref.Name})
	switch {
	case !r.request.Operator:
		r.Add(field, events.CodeForbidden, "only the operator can set an owner")
	case r.Stored != nil:
		r.Add(field, events.CodeConflict, "%s exists and does not have this owner; an owner is set only at creation", r.Target)
	case owner == nil || owner.Head().Metadata.UID != ref.UID:
		r.Add(field, events.CodeConflict, "no %s %s with this uid exists", problem.Shown(ref.Kind), problem.Shown(ref.Name))
	case resource.Deleting(owner):
		r.Add(field, events.CodeConflict, "%s %s is being deleted", api.KindOf(owner).Token(), ref.Name)
	default:
		checked := resource.RefOf(owner)
		checked.Index = max(ref.Index, 0)
		return &checked
	}
	return nil
}

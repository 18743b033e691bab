package validate

import (
	"reflect"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/document"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// deletion is an events.DeletionRequest, or the resource itself sent back.
type deletion struct {
	api.Header
	Force bool `json:"force"`
}

func (r *review) delete() Decision {
	var asked deletion
	if len(r.Data) > 0 && string(r.Data) != "null" {
		if r.given = document.Parse("data", r.Data, &r.List); r.given == nil {
			return Decision{}
		}
		dropRecorded(r.given)
		delete(r.given, "spec")
		r.given.Bind(&asked, &r.List)
	}
	if asked.Force && !r.Operator {
		r.Add("force", events.CodeForbidden, "only the operator can force a deletion, on %s", events.OperatorSubject(r.Tenant, r.Kind.Token(), r.Name))
	}
	if r.is(&api.Host{}) {
		r.Add("kind", events.CodeForbidden, "a host cannot be deleted: cordon it, or remove it from the back end")
	}
	r.identity(&asked.Header)
	if r.Stored == nil {
		r.Add("metadata.name", events.CodeNotFound, "%s does not exist in tenant %s", r.Target, r.Tenant)
		return Decision{}
	}
	if instance, ok := r.Stored.(*api.Instance); ok && resource.IsSet(instance.Spec.DeletionProtection) {
		r.Add("spec.deletionProtection", events.CodeForbidden, "%s is protected from deletion: set deletionProtection to false first", r.Target)
	}

	next := r.Kind.New()
	reflect.ValueOf(next).Elem().Set(reflect.ValueOf(r.Stored).Elem())
	meta := &next.Head().Metadata
	decision := Decision{Object: next, Result: events.ResultDeleting}
	if meta.Deletion == nil {
		meta.Generation++
		meta.Deletion, decision.What = &api.Deletion{RequestedAt: r.Now}, events.Deleting
	}
	if asked.Force && !resource.Forced(next) {
		meta.Deletion, decision.What = &api.Deletion{RequestedAt: meta.Deletion.RequestedAt, ForcedAt: r.Now}, events.Deleting
	}
	return decision
}

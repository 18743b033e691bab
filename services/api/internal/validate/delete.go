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
	if len(r.request.Data) > 0 && string(r.request.Data) != "null" {
		if r.Given = document.Parse("data", r.request.Data, &r.List); r.Given == nil {
			return Decision{}
		}
		dropRecorded(r.Given)
		delete(r.Given, "spec")
		r.Given.Bind(&asked, &r.List)
	}
	if asked.Force && !r.request.Operator {
		r.Add("force", events.CodeForbidden, "only the operator can force a deletion, on %s", events.OperatorSubject(r.Tenant, r.Kind.Token(), r.Name))
	}
	r.identity(&asked.Header)
	r.kind.ValidateDeletion(&r.Review, r.Stored)
	if !r.exists() {
		return Decision{}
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

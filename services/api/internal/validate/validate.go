// Package validate decides what a request makes of a resource: it applies the
// rules that all kinds share, and those of the kind's descriptor. It knows no
// transport and writes nothing.
package validate

import (
	"encoding/json"
	"reflect"
	"slices"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/document"
	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/store/audit"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/api/internal/catalog"
)

// maxStored leaves room for status, so that every event fits in a message.
const maxStored = 256 << 10

// Rules hold what decisions depend on, beside the request.
type Rules struct {
	Catalog *catalog.Catalog
	Limits  Limits
	// Audit, if set, has each tenant's budget for the audit trail.
	Audit *audit.Trail
	// These are as in kinds.Review.
	Managers                 []fabric.Manager
	Unisolated, NoRescue     string
	Templates, ImagePrefixes []string
}

// Request asks for a change to one resource.
type Request struct {
	Target
	// What is the last part of the event's type. Empty stands for events.Requested.
	What events.What
	// Operator allows force and metadata.owner.
	Operator bool
	// CreateOnly refuses to update.
	CreateOnly bool
	Data       []byte
}

// Facts are the circumstances of one decision.
type Facts struct {
	// Stored is the resource, or nil if it does not exist. It is not changed.
	Stored api.Object
	// UID is given to a resource that the request creates.
	UID         string
	Now         time.Time
	SecretStore kinds.SecretStore
}

// Decision is a list of problems, or else what to store.
type Decision struct {
	Problems problem.List
	Warnings problem.List
	Result   events.Result
	// Object is the resource after the request.
	Object api.Object
	// What names the event to write. It is empty if nothing changes.
	What events.What
	// Secrets go to the secret store before Object is written.
	Secrets []string
}

// review is one decision in the making.
type review struct {
	kinds.Review
	kind    *kinds.Any
	request Request
	limits  Limits
	audit   *audit.Trail
	newUID  string
}

// Decide judges a request.
func (rules *Rules) Decide(request Request, facts Facts) Decision {
	r := &review{kind: kinds.Of(request.Kind), request: request, limits: rules.Limits, audit: rules.Audit, newUID: facts.UID, Review: kinds.Review{
		Target: request.Target, Stored: facts.Stored, Now: facts.Now, Operator: request.Operator, SecretStore: facts.SecretStore,
		Catalog: rules.Catalog, Managers: rules.Managers, Unisolated: rules.Unisolated, NoRescue: rules.NoRescue, Templates: rules.Templates, ImagePrefixes: rules.ImagePrefixes,
	}}
	decide := r.apply
	switch request.What {
	case events.PatchRequested:
		decide = r.patch
	case events.ActionRequested:
		decide = r.act
	case events.DeletionRequested:
		decide = r.delete
	}
	if decision := decide(); len(r.List) == 0 {
		decision.Warnings = r.Warnings
		return decision
	}
	return Decision{Problems: r.List}
}

func (r *review) apply() Decision {
	if given := r.parse(`the resource, as {"spec": {...}}`); given != nil {
		return r.judge(given)
	}
	return Decision{}
}

// parse gives nil if the request's data, which is to hold wanted, cannot be read.
func (r *review) parse(wanted string) document.Object {
	if len(r.request.Data) == 0 {
		r.Add("data", events.CodeRequired, "is required: it holds %s", wanted)
		return nil
	}
	return document.Parse("data", r.request.Data, &r.List)
}

// exists refuses the request if there is no such resource.
func (r *review) exists() bool {
	if r.Stored == nil {
		r.Add("metadata.name", events.CodeNotFound, "%s does not exist in tenant %s", r.Target, r.Tenant)
	}
	return r.Stored != nil
}

// judge decides on a whole resource, as a manifest has it.
func (r *review) judge(given document.Object) Decision {
	r.Given = given
	next := r.Kind.New()
	dropRecorded(r.Given)
	removed := takeNullAnnotations(r.Given)
	r.RefuseSecrets("", r.Given)
	r.Given.Bind(next, &r.List)
	r.identity(next.Head())
	if !r.mayApply(next) {
		return Decision{}
	}
	r.metadata(next, removed)
	if r.Stored != nil && r.Given["spec"] == nil {
		part(next, "Spec").Set(part(r.Stored, "Spec"))
	} else {
		r.kind.Validate(&r.Review, next, r.Stored)
	}
	if r.Stored == nil {
		r.quota()
		r.hostQuota(next)
		next.Common().HeldBy = slices.Clone(r.kind.HeldBy)
	}
	return r.conclude(next)
}

// Taken is the problem of a request that may only create what already exists.
func Taken(target Target) events.FieldError {
	return events.FieldError{Field: "metadata.name", Code: events.CodeConflict, Message: target.String() + " already exists: choose another name"}
}

// mayApply is false if the resource is in no state to be written at all.
func (r *review) mayApply(next api.Object) bool {
	tenant, known := r.tenant()
	switch {
	case r.Stored != nil && r.request.CreateOnly:
		r.List = append(r.List, Taken(r.Target))
	case r.Stored != nil && resource.Deleting(r.Stored) && !r.kind.AllowsWhileDeleting(next, r.Stored):
		r.Add("metadata.name", events.CodeConflict, "%s is being deleted: wait until it is gone, then apply again", r.Target)
	case r.Stored != nil:
		return true
	case r.Tenant != api.Fleet && !known:
		r.Add("metadata.tenant", events.CodeNotFound, "tenant %s does not exist", r.Tenant)
	case known && resource.Deleting(tenant):
		r.Add("metadata.tenant", events.CodeForbidden, "tenant %s is being deleted, so nothing can be created in it", r.Tenant)
	default:
		return r.kind.MayCreate(&r.Review)
	}
	return false
}

// tenant gives false for fleet too.
func (r *review) tenant() (*api.Tenant, bool) {
	tenant, known := r.Catalog.Lookup(resource.KeyFor[*api.Tenant](api.Fleet, r.Tenant)).(*api.Tenant)
	return tenant, known
}

func (r *review) conclude(next api.Object) Decision {
	if len(r.List) > 0 {
		return Decision{}
	}
	decision := Decision{Object: next, Secrets: r.Secrets, Result: events.ResultCreated, What: events.Created}
	if r.Stored != nil {
		if !kinds.SameJSON(part(next, "Spec").Interface(), part(r.Stored, "Spec").Interface()) {
			next.Head().Metadata.Generation++
		} else if kinds.SameJSON(next.Head().Metadata, r.Stored.Head().Metadata) {
			return Decision{Object: r.Stored, Result: events.ResultUnchanged}
		}
		decision.Result, decision.What = events.ResultUpdated, events.Updated
	}
	if encoded, err := json.Marshal(next); err != nil || len(encoded) > maxStored {
		r.Add("data", events.CodeTooLarge, "the resource would take more than 256 KiB, without its user data and network data")
	}
	r.room(next)
	if r.Stored != nil {
		part(next, "Status").Set(part(r.Stored, "Status"))
	}
	return decision
}

// part returns the Spec or the Status, which every kind has under a type of its own.
func part(o api.Object, name string) reflect.Value {
	return reflect.ValueOf(o).Elem().FieldByName(name)
}

// Package validate decides what a request makes of a resource: it checks,
// defaults and applies the update rules. It knows no transport and writes nothing.
package validate

import (
	"encoding/json"
	"reflect"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/document"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/api/internal/catalog"
)

// maxStored leaves room for status, so that every event fits in a message.
const maxStored = 256 << 10

// Rules hold what decisions depend on, beside the request.
type Rules struct {
	Catalog  *catalog.Catalog
	Managers []fabric.Manager
	Limits   Limits
	// OneTenant refuses a second, which nothing would keep apart from the first.
	OneTenant bool
	// Templates are those that the operator allows, beside noop.
	Templates []string
	// ImagePrefixes are all that image and checksum URLs may lie under.
	ImagePrefixes []string
}

// Request asks for a change to one resource.
type Request struct {
	Target
	// Delete is true for a deletion-requested event.
	Delete bool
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
	SecretStore SecretStore
}

// SecretStore is the tenant's stored user data and network data.
type SecretStore interface {
	Digest(data string) string
	Recall(digest string) (data string, found bool)
}

// Decision is a list of problems, or else what to store.
type Decision struct {
	Problems problem.List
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
	*Rules
	Request
	Facts
	problem.List
	// given is the request's data, which tells what was left out.
	given   document.Object
	secrets []string
}

// Decide judges a request.
func (rules *Rules) Decide(request Request, facts Facts) Decision {
	r := &review{Rules: rules, Request: request, Facts: facts}
	decide := r.apply
	if request.Delete {
		decide = r.delete
	}
	if decision := decide(); len(r.List) == 0 {
		return decision
	}
	return Decision{Problems: r.List}
}

func (r *review) apply() Decision {
	if len(r.Data) == 0 {
		r.Add("data", events.CodeRequired, `is required: it holds the resource, as {"spec": {...}}`)
		return Decision{}
	}
	if r.given = document.Parse("data", r.Data, &r.List); r.given == nil {
		return Decision{}
	}
	next := r.Kind.New()
	dropRecorded(r.given)
	removed := takeNullAnnotations(r.given)
	r.refuseSecrets("", r.given)
	r.given.Bind(next, &r.List)
	r.identity(next.Head())
	if !r.mayApply(next) {
		return Decision{}
	}
	r.metadata(next, removed)
	if r.Stored != nil && r.given["spec"] == nil {
		part(next, "Spec").Set(part(r.Stored, "Spec"))
	} else {
		r.spec(next)
	}
	if r.Stored == nil {
		r.quota()
	}
	return r.conclude(next)
}

// Taken is the problem of a request that may only create what already exists.
func Taken(target Target) events.FieldError {
	return events.FieldError{Field: "metadata.name", Code: events.CodeConflict, Message: target.String() + " already exists: choose another name"}
}

// mayApply is false if the resource is in no state to be written at all.
func (r *review) mayApply(next api.Object) bool {
	tenant, known := catalog.Get[*api.Tenant](r.Catalog, api.Fleet, r.Tenant)
	switch {
	case r.Stored != nil && r.CreateOnly:
		r.List = append(r.List, Taken(r.Target))
	case r.Stored != nil && resource.Deleting(r.Stored) && !revokes(next, r.Stored):
		r.Add("metadata.name", events.CodeConflict, "%s is being deleted: wait until it is gone, then apply again", r.Target)
	case r.Stored != nil:
		return true
	case r.is(&api.Host{}):
		r.Add("metadata.name", events.CodeNotFound, "%s does not exist; hosts are found in the back end and cannot be created", r.Target)
	case r.is(&api.Tenant{}) && r.Name == api.Fleet:
		r.Add("metadata.name", events.CodeForbidden, "the tenant name %s is reserved for the operator", api.Fleet)
	case r.is(&api.Tenant{}) && r.OneTenant && r.Catalog.Count(api.Fleet, r.Kind) > 0:
		r.Add("kind", events.CodeForbidden, "this NATS server has no account for each tenant, so a second tenant could read and change the first one's resources: "+
			"set nats.keyFile, or accept that with api.unisolatedTenants")
	case r.Tenant != api.Fleet && !known:
		r.Add("metadata.tenant", events.CodeNotFound, "tenant %s does not exist", r.Tenant)
	case known && resource.Deleting(tenant):
		r.Add("metadata.tenant", events.CodeForbidden, "tenant %s is being deleted, so nothing can be created in it", r.Tenant)
	default:
		return true
	}
	return false
}

// spec validates and defaults next's spec. Each kind's rule gets the stored
// resource too, which is nil for a new one.
func (r *review) spec(next api.Object) {
	switch next := next.(type) {
	case *api.Instance:
		withStored(r, next, r.instance)
	case *api.InstancePool:
		withStored(r, next, r.instancePool)
	case *api.Secret:
		withStored(r, next, r.secretData)
	case *api.VirtualNetwork:
		withStored(r, next, r.virtualNetwork)
	case *api.Subnet:
		withStored(r, next, r.subnet)
	case *api.SecurityGroup:
		withStored(r, next, r.securityGroup)
	case *api.ExternalIP:
		withStored(r, next, r.externalIP)
	case *api.ExternalIPAttachment:
		withStored(r, next, r.externalIPAttachment)
	case *api.NATGateway:
		withStored(r, next, r.natGateway)
	case *api.Host:
		withStored(r, next, r.host)
	case *api.Tenant:
		withStored(r, next, r.tenant)
	case *api.NetworkClass:
		withStored(r, next, r.networkClass)
	case *api.ExternalIPPool:
		withStored(r, next, r.externalIPPool)
	case *api.HealthPolicy:
		r.healthPolicy(next)
	default:
		r.Add("kind", events.CodeInvalid, "%s cannot be requested", r.Kind.Name)
	}
}

func withStored[T api.Object](r *review, next T, rule func(next, stored T)) {
	stored, _ := r.Stored.(T)
	rule(next, stored)
}

func (r *review) conclude(next api.Object) Decision {
	if len(r.List) > 0 {
		return Decision{}
	}
	decision := Decision{Object: next, Secrets: r.secrets, Result: events.ResultCreated, What: events.Created}
	if r.Stored != nil {
		if !sameJSON(part(next, "Spec").Interface(), part(r.Stored, "Spec").Interface()) {
			next.Head().Metadata.Generation++
		} else if sameJSON(next.Head().Metadata, r.Stored.Head().Metadata) {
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

func sameJSON(a, b any) bool {
	first, errFirst := json.Marshal(a)
	second, errSecond := json.Marshal(b)
	return errFirst == nil && errSecond == nil && string(first) == string(second)
}

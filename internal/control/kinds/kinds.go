// Package kinds describes each kind of resource in one place: where it lives,
// which requests for it are valid, what tables show of it, which of its fields
// are secret, and when it expires.
package kinds

import (
	"cmp"
	"maps"
	"reflect"
	"time"

	"github.com/metalbus/metalbus/pkg/api"
)

//go:generate go run ../../../cmd/kindgen ../../../pkg/api/kinds_list.go

// Descriptor is all that sets the kind T apart, except its steps. Scope, Example,
// Validate and Columns are required.
type Descriptor[T api.Object] struct {
	// Name is for a kind that is not spelled as its Go type is.
	Name  string
	Scope Scope
	// SharedWith picks those of fleet's resources that a tenant may get and list. Their history is never shared.
	SharedWith func(o T, tenant string) bool
	// SharedThrough is SharedWith for a kind that is shared on account of another resource.
	SharedThrough func(others Catalog, o T, tenant string) bool
	// Redact clears, in a copy of a shared resource, what is for the operator alone.
	Redact func(T)
	// Example is a valid spec in YAML. The reference shows it, and tests apply it.
	Example string
	// DefaultQuota is how many a tenant may have, unless the operator says otherwise. Without it that is 1,000.
	DefaultQuota int
	// HeldBy are the services that hold a new resource from its first event.
	HeldBy []string

	// Validate checks next's spec, and sets its defaults. stored is nil for a new resource.
	Validate func(r *Review, next, stored T)
	// MayCreate refuses a new resource whatever its spec says: it adds why, and gives false.
	MayCreate func(r *Review) bool
	// ValidateDeletion may refuse a deletion. stored is nil if there is no such resource.
	ValidateDeletion func(r *Review, stored T)
	// AllowsWhileDeleting picks the updates that a resource still takes once its deletion is requested.
	AllowsWhileDeleting func(next, stored T) bool
	// Protected reports whether the spec's deletionProtection is set.
	Protected func(T) bool
	// DiscoveredLabels is true if a service writes facts as labels under metalbus.io/.
	DiscoveredLabels bool

	// Columns are what tables show beside the name, the phase and the age.
	Columns func(T) []Column

	// SecretFields are the paths whose text Validate moves to the secret store, out of events.
	SecretFields []string
	// Digests stand for the texts that the resource has in the secret store.
	Digests func(T) []string
	// SecretRefs are the keys of Secrets that the resource uses.
	SecretRefs func(T) []api.SecretKeyRef

	// ExpiresAt is when the janitor deletes the resource, or nil.
	ExpiresAt func(T) *time.Time
}

// Any is a descriptor that takes any resource of its kind. It has every function:
// one that the kind lacks does nothing.
type Any struct {
	Descriptor[api.Object]
	// Expires is true if the kind has ExpiresAt.
	Expires bool
	// Shared is true if the kind has SharedWith or SharedThrough.
	Shared bool
	// GoType is the name of its type in pkg/api.
	GoType string
}

// HoldsSecrets reports whether the kind keeps text in the secret store.
func (d *Any) HoldsSecrets() bool { return len(d.SecretFields) > 0 }

var byName = map[string]*Any{}

// Of returns the descriptor of one of api.Kinds.
func Of(kind api.Kind) *Any { return byName[kind.Name] }

// For returns the descriptor of o's kind.
func For(o api.Object) *Any { return Of(api.KindOf(o)) }

// All returns every descriptor by its kind's name. api.Kinds is generated from it.
func All() map[string]*Any { return maps.Clone(byName) }

// describe makes T a kind.
func describe[T api.Object](d Descriptor[T]) *Any {
	as := func(o api.Object) T {
		typed, _ := o.(T) // nil stays nil
		return typed
	}
	described := &Any{Expires: d.ExpiresAt != nil, Shared: d.SharedWith != nil || d.SharedThrough != nil, Descriptor: Descriptor[api.Object]{
		Scope: d.Scope, Example: d.Example, DefaultQuota: cmp.Or(d.DefaultQuota, 1000), HeldBy: d.HeldBy,
		DiscoveredLabels: d.DiscoveredLabels, SecretFields: d.SecretFields,
		Protected: ofAny(d.Protected), Columns: ofAny(d.Columns), Digests: ofAny(d.Digests), SecretRefs: ofAny(d.SecretRefs), ExpiresAt: ofAny(d.ExpiresAt),

		Validate:  func(r *Review, next, stored api.Object) { d.Validate(r, as(next), as(stored)) },
		MayCreate: func(r *Review) bool { return d.MayCreate == nil || d.MayCreate(r) },
		SharedWith: func(o api.Object, tenant string) bool {
			return d.SharedWith != nil && d.SharedWith(as(o), tenant)
		},
		SharedThrough: func(others Catalog, o api.Object, tenant string) bool {
			return d.SharedThrough != nil && d.SharedThrough(others, as(o), tenant)
		},
		Redact: func(o api.Object) {
			if d.Redact != nil {
				d.Redact(as(o))
			}
		},
		ValidateDeletion: func(r *Review, stored api.Object) {
			if d.ValidateDeletion != nil {
				d.ValidateDeletion(r, as(stored))
			}
		},
		AllowsWhileDeleting: func(next, stored api.Object) bool {
			return d.AllowsWhileDeleting != nil && d.AllowsWhileDeleting(as(next), as(stored))
		},
	}}
	described.GoType = reflect.TypeFor[T]().Elem().Name()
	byName[cmp.Or(d.Name, described.GoType)] = described
	return described
}

// ofAny gives the zero value where the kind lacks read, or there is no resource.
func ofAny[T api.Object, V any](read func(T) V) func(api.Object) V {
	return func(o api.Object) (value V) {
		if read == nil || o == nil {
			return value
		}
		return read(o.(T))
	}
}

// Package resource holds the pure functions on resources that several
// services share.
package resource

import (
	"slices"
	"time"

	"github.com/metalbus/metalbus/pkg/api"
)

// Key names a resource.
type Key struct {
	Tenant string
	// Kind is the kind's token.
	Kind string
	Name string
}

func (k Key) String() string { return k.Kind + " " + k.Tenant + "/" + k.Name }

// KeyOf returns o's key.
func KeyOf(o api.Object) Key {
	m := &o.Head().Metadata
	return Key{Tenant: m.Tenant, Kind: api.KindOf(o).Token(), Name: m.Name}
}

// KeyFor returns the key of the T with that tenant and name.
func KeyFor[T api.Object](tenant, name string) Key {
	var none T
	return Key{Tenant: tenant, Kind: api.KindOf(none).Token(), Name: name}
}

// OwnerOf returns o as the holder of a host, an address or a segment.
func OwnerOf(o api.Object) api.Owner {
	m := &o.Head().Metadata
	return api.Owner{Tenant: m.Tenant, Name: m.Name, UID: m.UID}
}

// RefOf returns o as the owner of another resource.
func RefOf(o api.Object) api.OwnerRef {
	m := &o.Head().Metadata
	return api.OwnerRef{Kind: api.KindOf(o).Name, Name: m.Name, UID: m.UID}
}

// Deleting reports whether o's deletion has been requested.
func Deleting(o api.Object) bool { return o.Head().Metadata.Deletion != nil }

// Forced reports whether the operator has forced o's deletion.
func Forced(o api.Object) bool { return Deleting(o) && !o.Head().Metadata.Deletion.ForcedAt.IsZero() }

// Deleted reports whether o is a tombstone.
func Deleted(o api.Object) bool {
	return Deleting(o) && !o.Head().Metadata.Deletion.FinishedAt.IsZero()
}

// Hold keeps o's deletion from ending until the service lets go. A service
// saves its hold before it makes anything for o.
func Hold(o api.Object, service string) {
	if !Held(o, service) {
		o.Common().HeldBy = append(o.Common().HeldBy, service)
	}
}

// Held reports whether the service holds o.
func Held(o api.Object, service string) bool { return slices.Contains(o.Common().HeldBy, service) }

// LetGo undoes Hold.
func LetGo(o api.Object, service string) {
	o.Common().HeldBy = slices.DeleteFunc(o.Common().HeldBy, func(s string) bool { return s == service })
}

// Matches reports whether labels has every pair of selector.
func Matches(selector, labels map[string]string) bool {
	for key, want := range selector {
		if got, ok := labels[key]; !ok || got != want {
			return false
		}
	}
	return true
}

// IsSet reads an optional flag that is false by default.
func IsSet(flag *bool) bool { return flag != nil && *flag }

// Now is the time as resources record it.
func Now() time.Time { return time.Now().UTC() }

// OwnerUID is the index term of a resource that was made for another.
func OwnerUID[T api.Object](o T) []string {
	if owner := o.Head().Metadata.Owner; owner != nil {
		return []string{owner.UID}
	}
	return nil
}

package kinds

import (
	"time"

	"github.com/metalbus/metalbus/internal/control/document"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/pkg/api"
)

// Target is the resource that a request or a query is about.
type Target struct {
	Tenant string
	Kind   api.Kind
	Name   string
}

// Key returns the target's key in the log.
func (t Target) Key() resource.Key {
	return resource.Key{Tenant: t.Tenant, Kind: t.Kind.Token(), Name: t.Name}
}

func (t Target) String() string { return t.Kind.Token() + " " + t.Name }

// Review is the check of one request. A kind's rule reads it, and adds the problems that it finds.
type Review struct {
	Target
	problem.List
	// Warnings go to the sender if the request is accepted.
	Warnings problem.List
	// Stored is the resource, or nil if it does not exist. It is not changed.
	Stored api.Object
	// Given is the request's data, which tells what was left out.
	Given document.Object
	Now   time.Time
	// Operator is true if the operator asks.
	Operator bool

	// Catalog has the other resources.
	Catalog  Catalog
	Managers []fabric.Manager
	// Unisolated, if set, is why a second tenant is refused, and how to mend that.
	Unisolated string
	// NoRescue, if set, is why this installation can rescue no instance.
	NoRescue string
	// Templates are those that the operator allows, beside noop.
	Templates []string
	// ImagePrefixes are all that image and checksum URLs may lie under.
	ImagePrefixes []string

	SecretStore SecretStore
	// Secrets are the texts that the rule has taken out of the spec, for the secret store.
	Secrets []string

	// poolImage is the image of the pool that the instance belongs to.
	poolImage *api.Image
}

// Catalog has the resources that exist.
type Catalog interface {
	// Lookup gives nil if there is none.
	Lookup(resource.Key) api.Object
	Count(tenant string, kind api.Kind) int
	Names(tenant string, kind api.Kind) []string
	// HostTypes are those that some host has, and Architectures counts the hosts of one by theirs.
	HostTypes() []string
	Architectures(hostType string) map[string]int
	// InstancesByType counts the tenant's instances on each type of host.
	InstancesByType(tenant string) map[string]int
	// Find gives the first match by name, or nil.
	Find(tenant string, kind api.Kind, match func(api.Object) bool) api.Object
}

// SecretStore is the tenant's stored user data and network data.
type SecretStore interface {
	Digest(data string) string
	Recall(digest string) (data string, found bool)
}

// referenced returns what a name refers to. One that is being deleted counts as
// absent: the reference will wait for a new one of that name.
func referenced[T api.Object](r *Review, name string) (T, bool) {
	o, known := r.Catalog.Lookup(resource.KeyFor[T](r.Tenant, name)).(T)
	return o, known && !resource.Deleting(o)
}

// find returns the first T in the request's tenant that matches.
func find[T api.Object](r *Review, match func(T) bool) (first T, found bool) {
	first, found = r.Catalog.Find(r.Tenant, api.KindOf(first), func(o api.Object) bool { return match(o.(T)) }).(T)
	return first, found
}

package kinds

import "github.com/metalbus/metalbus/pkg/api"

// Scope says where a kind's resources live. A tenant reads its own, and those of
// fleet's that the descriptor's SharedWith picks. The operator reads all.
type Scope int

// The scopes.
const (
	// Tenants is for what lives in a tenant.
	Tenants Scope = iota + 1
	// Both is for what lives in a tenant, or in fleet.
	Both
	// Operator is for what lives in fleet.
	Operator
)

// LivesIn reports whether a request can make or change such a resource in the tenant.
func (s Scope) LivesIn(tenant string) bool {
	return s == Both || (s == Operator) == (tenant == api.Fleet)
}

// ReadableBy reports whether the tenant may ask about the kind's history. It may
// also get and list a kind that is Shared.
func (s Scope) ReadableBy(tenant string) bool { return s != Operator || tenant == api.Fleet }

// everyone is the SharedWith of a kind whose resources in fleet are public.
func everyone[T api.Object](T, string) bool { return true }

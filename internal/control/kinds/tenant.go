package kinds

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/nats-io/nkeys"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/pkg/api"
)

var _ = describe(Descriptor[*api.Tenant]{
	Scope:     Operator,
	Example:   "{quota: {Instance: 20}}",
	Validate:  (*Review).tenant,
	MayCreate: (*Review).mayCreateTenant,
	// A tenant keeps its credentials until it is empty, so they can be revoked until then.
	AllowsWhileDeleting: func(next, stored *api.Tenant) bool {
		return next.Spec.RevokeTrigger > stored.Spec.RevokeTrigger || len(next.Spec.RevokedUsers) > 0
	},
	SharedWith: func(t *api.Tenant, tenant string) bool { return t.Metadata.Name == tenant },
	Redact:     func(t *api.Tenant) { t.Metadata.Labels, t.Spec.RevokedUsers = nil, nil },
	Columns:    func(t *api.Tenant) []Column { return []Column{{"Quota", Pairs(t.Spec.Quota)}} },
})

const (
	maxRevokedUsers = 1000
	// leastStorage holds a few of the largest resources.
	leastStorage = 1 << 20
)

func (r *Review) mayCreateTenant() bool {
	switch {
	case r.Name == api.Fleet:
		r.Add("metadata.name", events.CodeForbidden, "the tenant name %s is reserved for the operator", api.Fleet)
	case r.Unisolated != "" && r.Catalog.Count(api.Fleet, r.Kind) > 0:
		r.Add("kind", events.CodeForbidden, "%s, or accept that with api.unisolatedTenants", r.Unisolated)
	default:
		return true
	}
	return false
}

func (r *Review) tenant(next, stored *api.Tenant) {
	r.revocations(&next.Spec, cmp.Or(stored, &api.Tenant{}).Spec)
	if bytes := next.Spec.StorageBytes; bytes != 0 && bytes < leastStorage {
		r.Add("spec.storageBytes", events.CodeInvalid, "must be at least %d, which is 1 MiB; leave it out for the default", leastStorage)
	}
	r.between("spec.auditBytes", next.Spec.AuditBytes, 0, 1<<50)
	if r.atMost("spec.hostQuota", len(next.Spec.HostQuota), MaxPairs) {
		for _, hostType := range slices.Sorted(maps.Keys(next.Spec.HostQuota)) {
			field := problem.Field("spec.hostQuota", hostType)
			r.hostType(field, hostType)
			r.between(field, int64(next.Spec.HostQuota[hostType]), 0, math.MaxInt32)
		}
	}
	if !r.atMost("spec.quota", len(next.Spec.Quota), MaxPairs) {
		return
	}
	var names []string
	for _, kind := range api.Kinds() {
		if !kind.Fleet {
			names = append(names, kind.Name)
		}
	}
	seen := map[api.Kind]bool{}
	for _, name := range slices.Sorted(maps.Keys(next.Spec.Quota)) {
		field := problem.Field("spec.quota", name)
		kind, known := api.LookupKind(name)
		if !known || kind.Fleet {
			r.Add(field, events.CodeUnknownField, "is not a tenant's kind; %s", problem.Hint(name, names))
		} else if seen[kind] {
			r.Add(field, events.CodeInvalid, "%s is given twice", kind.Name)
		}
		seen[kind] = true
		r.between(field, int64(next.Spec.Quota[name]), 0, math.MaxInt32)
	}
}

// revocations only ever grow, so that an old manifest lets nobody back in.
func (r *Review) revocations(spec *api.TenantSpec, was api.TenantSpec) {
	const field = "spec.revokedUsers"
	r.trigger("spec.revokeTrigger", &spec.RevokeTrigger, was.RevokeTrigger)
	for i, user := range spec.RevokedUsers {
		if !nkeys.IsValidPublicUserKey(user) {
			r.Add(problem.Item(field, i), events.CodeInvalid, "must be a NATS user's public key, which begins with U")
		}
	}
	spec.RevokedUsers = slices.Compact(slices.Sorted(slices.Values(slices.Concat(spec.RevokedUsers, was.RevokedUsers))))
	if spec.RevokeTrigger > was.RevokeTrigger && r.Stored != nil {
		spec.RevokedUsers = nil
	}
	if len(spec.RevokedUsers) > maxRevokedUsers {
		r.Add(field, events.CodeTooLarge, "may have %d entries: revoke all credentials, which clears it", maxRevokedUsers)
	}
}

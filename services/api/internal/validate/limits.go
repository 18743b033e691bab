package validate

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/api/internal/catalog"
)

// leastStorage holds a few of the largest resources.
const leastStorage = 1 << 20

// Limits say what a tenant may have.
type Limits interface {
	// Quota is for a kind that the tenant's own quota does not list.
	Quota(tenant *api.Tenant, kind api.Kind) int
	// Storage gives the bytes of the tenant's live resources, and its budget.
	Storage(tenant *api.Tenant) (used, budget int64)
	DataBytes(uid, digest string) int64
	DiskFull() bool
}

func (r *review) quota() {
	tenant, known := catalog.Get[*api.Tenant](r.Catalog, api.Fleet, r.Tenant)
	if !known {
		return
	}
	limit := r.Limits.Quota(tenant, r.Kind)
	for kind, most := range tenant.Spec.Quota {
		if strings.EqualFold(kind, r.Kind.Name) {
			limit = most
		}
	}
	if has := r.Catalog.Count(r.Tenant, r.Kind); has >= limit {
		r.Add("kind", events.CodeQuotaExceeded, "tenant %s has %d of kind %s and its quota is %d: delete one, or ask the operator to raise the Tenant's spec.quota.%[3]s",
			r.Tenant, has, r.Kind.Name, limit)
	}
}

// room refuses a change that there is no space for. A tenant can always get as
// far as a deletion, and the operator can always edit.
func (r *review) room(next api.Object) {
	tenant, known := catalog.Get[*api.Tenant](r.Catalog, api.Fleet, r.Tenant)
	if !known || r.Operator && r.Stored != nil {
		return
	}
	growth := r.growth(next)
	if isProtected(r.Stored) && !isProtected(next) && growth <= int64(len("false")-len("true")) {
		return
	}
	switch used, budget := r.Limits.Storage(tenant); {
	case !r.Operator && r.Limits.DiskFull():
		r.Add("data", events.CodeQuotaExceeded, "the installation's disk is full: until the operator has made room, only deletions are taken")
	case growth > 0 && used+growth > budget:
		r.Add("data", events.CodeQuotaExceeded, "the resources of tenant %s take %s of its %s, and this needs %s more: delete some, or ask the operator to raise the Tenant's spec.storageBytes",
			r.Tenant, shownBytes(used), shownBytes(budget), shownBytes(growth))
	}
}

func shownBytes(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }

// growth is how many more bytes next and its data take than what is stored.
func (r *review) growth(next api.Object) int64 {
	growth := requestedBytes(next)
	for _, data := range slices.Compact(slices.Sorted(slices.Values(r.secrets))) {
		growth += int64(len(data))
	}
	if r.Stored == nil {
		return growth
	}
	kept := resource.Digests(next)
	for _, digest := range slices.Compact(slices.Sorted(slices.Values(resource.Digests(r.Stored)))) {
		if !slices.Contains(kept, digest) {
			growth -= r.Limits.DataBytes(r.Stored.Head().Metadata.UID, digest)
		}
	}
	return growth - requestedBytes(r.Stored)
}

// requestedBytes measures the part of a resource that requests decide.
func requestedBytes(o api.Object) int64 {
	meta := o.Head().Metadata
	spec, _ := json.Marshal(part(o, "Spec").Interface()) // conclude has encoded it
	return int64(len(spec) + size(meta.Labels) + size(meta.Annotations))
}

func isProtected(o api.Object) bool {
	switch o := o.(type) {
	case *api.Instance:
		return resource.IsSet(o.Spec.DeletionProtection)
	case *api.InstancePool:
		return resource.IsSet(o.Spec.Instance.DeletionProtection)
	}
	return false
}

package validate

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/pkg/api"
)

// Limits say what a tenant may have.
type Limits interface {
	// Quota is for a kind that the tenant's own quota does not list.
	Quota(tenant *api.Tenant, kind api.Kind) int
	// Storage gives the bytes of the tenant's live resources, and its budget.
	Storage(tenant *api.Tenant) (used, budget int64)
	DataBytes(uid, digest string) int64
	DiskFull() bool
}

// QuotaOf gives the most resources of a kind that the tenant may have.
func QuotaOf(limits Limits, tenant *api.Tenant, kind api.Kind) int {
	for name, most := range tenant.Spec.Quota {
		if strings.EqualFold(name, kind.Name) {
			return most
		}
	}
	return limits.Quota(tenant, kind)
}

func (r *review) quota() {
	tenant, known := r.tenant()
	if !known {
		return
	}
	limit := QuotaOf(r.limits, tenant, r.Kind)
	if has := r.Catalog.Count(r.Tenant, r.Kind); has >= limit {
		r.Add("kind", events.CodeQuotaExceeded, "tenant %s has %d of kind %s and its quota is %d: delete one, or ask the operator to raise the Tenant's spec.quota.%[3]s",
			r.Tenant, has, r.Kind.Name, limit)
	}
}

// room refuses a change that there is no space for. A tenant can always get as
// far as a deletion, and the operator can always edit.
func (r *review) room(next api.Object) {
	tenant, known := r.tenant()
	if !known || r.request.Operator && r.Stored != nil {
		return
	}
	growth := r.growth(next)
	if r.kind.Protected(r.Stored) && !r.kind.Protected(next) && growth <= int64(len("false")-len("true")) {
		return
	}
	r.auditRoom(tenant, next)
	switch used, budget := r.limits.Storage(tenant); {
	case !r.request.Operator && r.limits.DiskFull():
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
	for _, data := range slices.Compact(slices.Sorted(slices.Values(r.Secrets))) {
		growth += int64(len(data))
	}
	if r.Stored == nil {
		return growth
	}
	kept := kinds.Digests(next)
	for _, digest := range slices.Compact(slices.Sorted(slices.Values(kinds.Digests(r.Stored)))) {
		if !slices.Contains(kept, digest) {
			growth -= r.limits.DataBytes(r.Stored.Head().Metadata.UID, digest)
		}
	}
	return growth - requestedBytes(r.Stored)
}

// requestedBytes measures the part of a resource that requests decide.
func requestedBytes(o api.Object) int64 {
	meta := o.Head().Metadata
	spec, _ := json.Marshal(part(o, "Spec").Interface()) // conclude has encoded it
	return int64(len(spec) + kinds.Size(meta.Labels) + kinds.Size(meta.Annotations))
}

package accounting

import (
	"cmp"
	"context"

	"github.com/metalbus/metalbus/internal/store/audit"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// budgetSteps is how often a tenant's part is written down while it fills its budget.
const budgetSteps = 64

// countParts tells the api service how large the tenants' parts are.
func (a *accountant) countParts(ctx context.Context) error {
	for name := range a.recount.Range {
		a.recount.Delete(name)
		tenant, exists := eventlog.Get[*api.Tenant](a.Log, api.Fleet, name.(string))
		if !exists {
			continue
		}
		uid := tenant.Metadata.UID
		_, budget := a.Audit.Spent(tenant)
		told, now := cmp.Or(audit.Parts(a.Log).Get(uid), &audit.Part{}).Bytes, a.books.bytesOf(tenantID{tenant.Metadata.Name, uid})
		if now >= told && now-told < budget/budgetSteps && (now >= budget) == (told >= budget) {
			continue
		}
		if err := a.setPart(ctx, uid, &audit.Part{Bytes: now}); err != nil {
			a.recount.Store(name, true)
			return err
		}
	}
	return nil
}

func (a *accountant) setPart(ctx context.Context, uid string, part *audit.Part) error {
	return audit.Parts(a.Log).Update(ctx, uid, func(*audit.Part) (*audit.Part, error) { return part, nil })
}

// dropParts forgets the counts of deleted tenants. Their entries stay.
func (a *accountant) dropParts(ctx context.Context) error {
	gone := audit.Parts(a.Log).List()
	for _, tenant := range eventlog.List[*api.Tenant](a.Log) {
		delete(gone, tenant.Metadata.UID)
	}
	for uid := range gone {
		if err := a.setPart(ctx, uid, nil); err != nil {
			return err
		}
	}
	return nil
}

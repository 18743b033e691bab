package audit

import (
	"cmp"
	"context"
	"sync"

	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// entryOverhead is about what an entry takes beside its own text.
const entryOverhead = 300

// Part is the size of a tenant's part of the trail, as accounting last counted it.
type Part struct {
	Bytes int64 `json:"bytes"`
}

// Parts are keyed by the tenant's uid.
func Parts(log *eventlog.Log) eventlog.Records[Part] {
	return eventlog.NewRecords[Part](log, "audit-part")
}

// spending is what this process has added for each tenant since accounting last
// counted. So a budget holds also while that service is down.
type spending struct {
	mu    sync.Mutex
	bytes map[string]int64
}

func (s *spending) follow(ctx context.Context, log *eventlog.Log) {
	s.bytes = map[string]int64{}
	Parts(log).Watch(ctx, func(uid string, _, _ *Part) {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.bytes, uid)
	})
}

func (s *spending) add(tenantUID string, bytes int) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if tenantUID != "" && bytes > 0 {
		s.bytes[tenantUID] += int64(bytes)
	}
	return s.bytes[tenantUID]
}

// Spent gives the bytes of the tenant's part of the trail, and its budget.
func (t *Trail) Spent(tenant *api.Tenant) (used, budget int64) {
	counted := cmp.Or(Parts(t.Log).Get(tenant.Metadata.UID), &Part{}).Bytes
	return counted + t.spending.add(tenant.Metadata.UID, 0), cmp.Or(tenant.Spec.AuditBytes, t.TenantBytes)
}

// tenant gives nil for the fleet too.
func (t *Trail) tenant(name string) *api.Tenant {
	tenant, _ := eventlog.Get[*api.Tenant](t.Log, api.Fleet, name)
	return tenant
}

package provisioning

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

const wipeWindow = 24 * time.Hour

// wipeBudget counts each tenant's wipes of the last day, which wear the disks and
// keep hosts from others. After a restart it knows only each host's last wipe.
type wipeBudget struct {
	*provisioner

	mu sync.Mutex
	// wipes has their times by tenant, oldest first.
	wipes map[string][]time.Time
}

func (b *wipeBudget) follow(_, h *api.Host) {
	if h == nil || h.Status.LastWipe == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	tenant, at := h.Status.LastWipe.Owner.Tenant, h.Status.LastWipe.FinishedAt
	times := b.wipes[tenant]
	if n, counted := slices.BinarySearchFunc(times, at, time.Time.Compare); !counted {
		times = slices.Insert(times, n, at)
	}
	past, _ := slices.BinarySearchFunc(times, time.Now().Add(-wipeWindow), time.Time.Compare)
	b.wipes[tenant] = times[past:]
}

// await holds back an instance whose tenant has spent its budget. Deletions and
// replacements never wait.
func (b *wipeBudget) await(i *api.Instance) (wait reconcile.Result, spent bool) {
	limit := b.Config.Provisioning.MaxWipesPerTenant
	// A tenant that was given many instances may also give them all back.
	if tenant, ok := eventlog.Follow[*api.Tenant](b.instances.Reader(i), api.Fleet, i.Metadata.Tenant); ok {
		for kind, quota := range tenant.Spec.Quota {
			if strings.EqualFold(kind, api.KindOf(i).Name) {
				limit += quota
			}
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	times := b.wipes[i.Metadata.Tenant]
	if hasHost(i) || len(times) < limit {
		return wait, false
	}
	until := times[len(times)-limit].Add(wipeWindow)
	left := time.Until(until)
	return reconcile.Waiting("WipeBudgetSpent", "the tenant has had %d hosts wiped within a day, which is its budget, so it gets no other until %s; "+
		"the operator can raise its quota of instances, or provisioning.maxWipesPerTenant", limit, until.Format(time.RFC3339)).After(left), left > 0
}

package budget

import (
	"cmp"
	"context"

	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/api/internal/catalog"
)

// earlier is what tenants had when a release with default limits first ran. No
// default is lower for them, so a pool still replaces its members, and the
// upgrade purges no history.
type earlier struct {
	// Tenants are by uid. Those within the defaults are left out.
	Tenants map[string]holdings `json:"tenants,omitempty"`
}

type holdings struct {
	Counts map[string]int `json:"counts,omitempty"`
	Bytes  int64          `json:"bytes,omitempty"`
}

const earlierFamily, earlierKey = "budget", "earlier"

func (e *earlier) of(tenant *api.Tenant) holdings { return e.Tenants[tenant.Metadata.UID] }

// recallEarlier writes nothing, so that the service starts on a full disk too.
func (k *Keeper) recallEarlier(ctx context.Context, resources *catalog.Catalog) error {
	found := eventlog.NewRecords[earlier](k.env.Log, earlierFamily).Get(earlierKey)
	if found == nil {
		if err := k.load(ctx); err != nil {
			return err
		}
		found = k.measure(resources)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.earlier = found
	return nil
}

func (k *Keeper) measure(resources *catalog.Catalog) *earlier {
	found := &earlier{Tenants: map[string]holdings{}}
	for _, tenant := range eventlog.List[*api.Tenant](k.env.Log) {
		name, has := tenant.Metadata.Name, holdings{Counts: map[string]int{}}
		for _, kind := range api.Kinds() {
			if count := resources.Count(name, kind); count > kinds.Of(kind).DefaultQuota {
				has.Counts[kind.Name] = count
			}
		}
		// Twice leaves room to go on.
		live, history := k.usage.Of(name)
		if bytes := 2 * (live + history + k.data.total(name)); bytes > k.env.Config.API.DefaultStorageBytes {
			has.Bytes = bytes
		}
		if len(has.Counts) > 0 || has.Bytes > 0 {
			found.Tenants[tenant.Metadata.UID] = has
		}
	}
	return found
}

func (k *Keeper) saveEarlier(ctx context.Context) error {
	records := eventlog.NewRecords[earlier](k.env.Log, earlierFamily)
	if records.Get(earlierKey) != nil {
		return nil
	}
	return records.Update(ctx, earlierKey, func(stored *earlier) (*earlier, error) { return cmp.Or(stored, k.earlier), nil })
}

package budget

import (
	"context"
	"slices"
	"sync"

	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// userData counts the secret store. Only this service adds to it, and a copy goes when
// its resource no longer names it.
type userData struct {
	mu     sync.Mutex
	copies map[string]map[string]int64 // by uid, then digest
	totals map[string]int64            // by tenant
}

func followUserData(ctx context.Context, env service.Env) (*userData, error) {
	d := &userData{copies: map[string]map[string]int64{}, totals: map[string]int64{}}
	if err := env.SecretStore.Sizes(ctx, d.add); err != nil {
		return nil, err
	}
	for _, kind := range api.Kinds() {
		if kinds.Of(kind).HoldsSecrets() {
			env.Log.WatchEntries(ctx, kind, d.entryChanged)
		}
	}
	return d, nil
}

func (d *userData) add(tenant, uid, digest string, bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.copies[uid] == nil {
		d.copies[uid] = map[string]int64{}
	}
	d.totals[tenant] += bytes - d.copies[uid][digest]
	d.copies[uid][digest] = bytes
}

func (d *userData) entryChanged(old, now *eventlog.Entry) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if now.Object != nil && !now.Exists() {
		d.drop(now, func(string) bool { return true })
	}
	if !old.Exists() {
		return
	}
	// The data of the next edit may be there already, so only what old named goes.
	before, after := kinds.Digests(old.Object), kinds.Digests(now.Object)
	same := now.Exists() && now.Object.Head().Metadata.UID == old.Object.Head().Metadata.UID
	d.drop(old, func(digest string) bool {
		return !same || slices.Contains(before, digest) && !slices.Contains(after, digest)
	})
}

func (d *userData) drop(e *eventlog.Entry, gone func(digest string) bool) {
	uid := e.Object.Head().Metadata.UID
	for digest, bytes := range d.copies[uid] {
		if gone(digest) {
			d.totals[e.Key.Tenant] -= bytes
			delete(d.copies[uid], digest)
		}
	}
	if len(d.copies[uid]) == 0 {
		delete(d.copies, uid)
	}
}

func (d *userData) total(tenant string) int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.totals[tenant]
}

func (d *userData) size(uid, digest string) int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.copies[uid][digest]
}

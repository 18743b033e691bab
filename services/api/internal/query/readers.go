package query

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/metalbus/metalbus/pkg/api"
)

// readers lets tenants read the audit trail two at a time, and each once, since
// a read passes over all tenants' entries. The operator waits for none of them.
type readers struct {
	mu  sync.Mutex
	all *semaphore.Weighted
	own map[string]*semaphore.Weighted
}

func (r *readers) take(ctx context.Context, tenant string) (done func(), err error) {
	if tenant == api.Fleet {
		return func() {}, nil
	}
	r.mu.Lock()
	if r.all == nil {
		r.all, r.own = semaphore.NewWeighted(2), map[string]*semaphore.Weighted{}
	}
	if r.own[tenant] == nil {
		r.own[tenant] = semaphore.NewWeighted(1)
	}
	own := r.own[tenant]
	r.mu.Unlock()
	if own.Acquire(ctx, 1) != nil {
		return nil, ErrTooMany
	}
	if r.all.Acquire(ctx, 1) != nil {
		own.Release(1)
		return nil, ErrTooMany
	}
	return func() { r.all.Release(1); own.Release(1) }, nil
}

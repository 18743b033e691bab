package pools

import (
	"context"
	"slices"
	"time"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	firstBackOff = time.Second
	lastBackOff  = 30 * time.Minute
)

func backOff(failures int) time.Duration { return min(firstBackOff<<min(failures, 20), lastBackOff) }

// replaceFailed deletes members that have failed for good; resize then makes
// new ones. Until the back-off ends they stay, and show their cause.
func (k *keeper) replaceFailed(ctx context.Context, pool *api.InstancePool) reconcile.Result {
	status := &pool.Status
	if status.ObservedGeneration != pool.Metadata.Generation {
		status.Failures, status.ReplaceAt = 0, time.Time{} // the edit may be the cure
	}
	if k.headcount(pool).of(func(s standing) bool { return s.replaceable }) == 0 {
		status.ReplaceAt = time.Time{}
		return reconcile.Next()
	}
	if status.ReplaceAt.IsZero() {
		status.ReplaceAt = resource.Now().Add(backOff(status.Failures))
		status.Failures++
	}
	if left := time.Until(status.ReplaceAt); left > 0 {
		return reconcile.Next().After(left)
	}
	failed := slices.DeleteFunc(k.failed.Get(pool.Metadata.UID), func(i *api.Instance) bool { return !standingOf(i).replaceable })
	if err := k.remove(ctx, failed); err != nil {
		return refused(err)
	}
	// A view that still showed them would count them as another round.
	if err := k.Log.Sync(ctx); err != nil {
		return reconcile.Error(err)
	}
	status.ReplaceAt = time.Time{}
	return reconcile.Again()
}

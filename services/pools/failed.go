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

func failedAmong(members []*api.Instance) []*api.Instance {
	return slices.DeleteFunc(slices.Clone(members), func(i *api.Instance) bool { return i.Status.Phase != api.PhaseFailed })
}

// disposable is false of a failed member that still has a host, whose other disks
// a failed reinstall has spared, and of one that its tenant has edited since.
func disposable(i *api.Instance) bool {
	return !protected(i) && i.Status.Host == nil && i.Status.NextHost == nil && i.Status.ObservedGeneration == i.Metadata.Generation
}

// replaceFailed deletes members that have failed for good; resize then makes
// new ones. Until the back-off ends they stay, and show their cause.
func (k *keeper) replaceFailed(ctx context.Context, pool *api.InstancePool) reconcile.Result {
	status := &pool.Status
	failed := slices.DeleteFunc(failedAmong(k.staying(pool)), func(i *api.Instance) bool { return !disposable(i) })
	if status.ObservedGeneration != pool.Metadata.Generation {
		status.Failures, status.ReplaceAt = 0, time.Time{} // the edit may be the cure
	}
	if len(failed) == 0 {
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

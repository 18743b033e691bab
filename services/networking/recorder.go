package networking

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/store/records"
)

// recorder takes leases from the managers' own DHCP servers. While the view is behind, a
// system's first request after a start looks like a renewal, and it makes no second one.
// So such a lease is granted, and looked at again once the log can be read.
type recorder struct {
	*networking
	// unsure has the time at which each such fabric.Lease was taken.
	unsure sync.Map
	added  reconcile.Signal
}

func newRecorder(env service.Env) *recorder {
	return &recorder{networking: &networking{Env: env, leases: records.Leases(env.Log)}, added: reconcile.NewSignal()}
}

func (r *recorder) take(ctx context.Context, lease fabric.Lease) error {
	at := resource.Now()
	i, sure := r.readInstanceOn(ctx, lease.Handover.Host)
	err := r.storeLease(ctx, lease, i)
	if err == nil && !sure {
		r.unsure.Store(lease, at)
		r.added.Raise()
	}
	return err
}

// review counts a lease only for a boot that had begun when it was taken.
func (r *recorder) review(ctx context.Context) (time.Duration, error) {
	for key, at := range r.unsure.Range {
		lease := key.(fabric.Lease)
		i, sure := r.readInstanceOn(ctx, lease.Handover.Host)
		if !sure {
			return time.Second, nil
		}
		if i != nil && i.Status.Boot != nil && i.Status.Boot.Since.Before(at.(time.Time)) {
			if err := r.storeLease(ctx, lease, i); err != nil && !errors.Is(err, errStaleLease) {
				return time.Second, err
			}
		}
		r.unsure.CompareAndDelete(key, at)
	}
	return time.Hour, nil
}

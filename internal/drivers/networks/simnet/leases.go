package simnet

import (
	"context"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"go.uber.org/zap"
	"k8s.io/client-go/util/workqueue"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/sim/hardware"
)

const (
	workers    = 16
	firstRetry = 20 * time.Millisecond
	lastRetry  = time.Second
)

// relay offers each host's current leases until they are taken, as a DHCP
// client would go on asking. One host's trouble holds up no other.
type relay struct {
	taken func(context.Context, fabric.Lease) error
	queue workqueue.TypedRateLimitingInterface[string]
	// leases has each host's []fabric.Lease.
	leases sync.Map
}

// Start implements fabric.Runner. A lease may be passed to taken more than once.
func (d *Driver) Start(ctx context.Context, taken func(context.Context, fabric.Lease) error) (wait func(), err error) {
	r := &relay{
		taken: taken,
		queue: workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](firstRetry, lastRetry)),
	}
	var running sync.WaitGroup
	running.Go(func() {
		defer r.queue.ShutDown()
		d.follow(ctx, r)
	})
	for range workers {
		running.Go(func() { r.work(ctx) })
	}
	return running.Wait, nil
}

func (d *Driver) follow(ctx context.Context, r *relay) {
	pace := backoff.NewExponentialBackOff()
	pace.InitialInterval, pace.MaxInterval = firstRetry, lastRetry
	lost := false
	opened := func() {
		if lost {
			d.log.Info("the simulated rack answers again")
		}
		lost = false
		pace.Reset()
		r.leases.Clear() // the rack starts with all that still hold
	}
	for {
		err := d.rack.FollowLeases(ctx, opened, r.offer)
		reconcile.Sleep(ctx, pace.NextBackOff())
		if ctx.Err() != nil {
			return
		}
		if !lost {
			d.log.Warn("no lease arrives until the simulated rack is back", zap.Error(err))
		}
		lost = true
	}
}

func (r *relay) offer(h hardware.HostLeases) {
	r.leases.Store(h.Host, h.Leases)
	r.queue.Add(h.Host)
}

func (r *relay) work(ctx context.Context) {
	for {
		host, stopped := r.queue.Get()
		if stopped {
			return
		}
		if r.deliver(ctx, host) {
			r.queue.Forget(host)
		} else {
			r.queue.AddRateLimited(host)
		}
		r.queue.Done(host)
	}
}

func (r *relay) deliver(ctx context.Context, host string) bool {
	stored, _ := r.leases.Load(host)
	leases, _ := stored.([]fabric.Lease)
	all := true
	for _, lease := range leases {
		if ctx.Err() != nil || r.taken(ctx, lease) != nil {
			all = false
		}
	}
	return all
}

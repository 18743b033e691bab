package provisioning

import (
	"cmp"
	"context"
	"sync"

	"github.com/metalbus/metalbus/internal/eventlog"
	"github.com/metalbus/metalbus/internal/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

const reasonQueued = "DeployQueued"

// deploySlots bounds the images that are written at once. The log says which
// are, so the bound holds across a restart.
type deploySlots struct {
	limit int
	wake  func(tenant, name string)

	mu      sync.Mutex
	running map[api.Owner]bool
	queued  map[api.Owner]bool
	// queue has the queued in order, and some that have left it.
	queue []api.Owner
}

func newDeploySlots(ctx context.Context, p *provisioner) *deploySlots {
	d := &deploySlots{
		limit: p.Config.Provisioning.MaxDeploys, wake: p.instances.Wake,
		running: map[api.Owner]bool{}, queued: map[api.Owner]bool{},
	}
	eventlog.Watch(ctx, p.Log, d.follow)
	return d
}

// take gives the instance a slot, or queues it and wakes it when it has one.
// Call it only after a read of the log, which waits until follow has seen the
// instance as the caller has it; else follow would drop it from the queue.
func (d *deploySlots) take(i *api.Instance) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	owner := resource.OwnerOf(i)
	if !d.running[owner] && !d.queued[owner] {
		d.queued[owner], d.queue = true, append(d.queue, owner)
		d.admit()
	}
	return d.running[owner]
}

func (d *deploySlots) follow(old, now *api.Instance) {
	d.mu.Lock()
	defer d.mu.Unlock()
	owner := resource.OwnerOf(cmp.Or(now, old))
	active := now != nil && !resource.Deleting(now) && now.Status.Install != nil
	switch {
	case active && now.Status.Install.State == api.InstallWriting:
		d.running[owner] = true
	case active && now.Status.Condition(api.ConditionReady).Reason == reasonQueued && now.Status.Install.State == api.InstallPlanned:
	default:
		delete(d.running, owner)
		delete(d.queued, owner)
		d.admit()
	}
}

func (d *deploySlots) admit() {
	for len(d.queue) > 0 && len(d.running) < d.limit {
		next := d.queue[0]
		d.queue = d.queue[1:]
		if d.queued[next] {
			delete(d.queued, next)
			d.running[next] = true
			d.wake(next.Tenant, next.Name)
		}
	}
}

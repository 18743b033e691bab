package provisioning

import (
	"cmp"
	"container/list"
	"sync"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// deploySlots bounds the images that are written at once, in all and for each
// tenant. The log says which are, so the bounds hold across a restart.
type deploySlots struct {
	limit, perTenant int
	wake             func(tenant, name string)

	mu      sync.Mutex
	running map[api.Owner]bool
	// held counts the running by tenant.
	held map[string]int
	// queues has each tenant's tickets, and places each instance's among them.
	queues map[string]*list.List
	places map[api.Owner]*list.Element
	issued int
}

// ticket numbers the queued in the order of their arrival.
type ticket struct {
	api.Owner
	number int
}

func newDeploySlots(limit, perTenant int, wake func(tenant, name string)) *deploySlots {
	return &deploySlots{
		limit: limit, perTenant: perTenant, wake: wake,
		running: map[api.Owner]bool{}, held: map[string]int{}, queues: map[string]*list.List{}, places: map[api.Owner]*list.Element{},
	}
}

func installIs(i *api.Instance, state api.InstallState) bool {
	return i.Status.Install != nil && i.Status.Install.State == state
}

// take gives the instance a slot, or queues it and wakes it when it has one.
func (d *deploySlots) take(i *api.Instance) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	owner := resource.OwnerOf(i)
	d.enqueue(owner)
	d.fill(owner)
	i.Status.Install.Paused = !d.running[owner] && installIs(i, api.InstallWriting)
	return d.running[owner]
}

func (d *deploySlots) queued() reconcile.Result {
	return reconcile.Waiting("DeployQueued", "at most %d images are written at once, and %d for one tenant; "+
		"the operator can raise provisioning.maxDeploys and provisioning.maxDeploysPerTenant", d.limit, min(d.limit, d.perTenant))
}

// release is for an instance that has met a wait which may not end by itself.
func (d *deploySlots) release(i *api.Instance) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.drop(resource.OwnerOf(i)); installIs(i, api.InstallWriting) {
		i.Status.Install.Paused = true
	}
}

// releaseUnused is release for a step that serves other ends too. It leaves the
// slot of a deploy that has begun, and of a reinstall whose image is being checked.
func (d *deploySlots) releaseUnused(waiter api.Object) {
	if i, ok := waiter.(*api.Instance); ok && (i.Status.Install == nil || !installBegun(i)) {
		d.release(i)
	}
}

// mayDeploy is true from the naming of a host, or the request for a reinstall, until the install ends.
func mayDeploy(i *api.Instance) bool {
	if i.Status.Install == nil {
		return !leaving(i) && i.Status.NextHost != nil
	}
	return !leaving(i) && (!installEnded(i) || !noReinstallAsked(i))
}

// follow takes back the slots that are no longer needed. At the start, when old is
// nil, it finds who had one; a reinstall that may have stopped its system is next.
func (d *deploySlots) follow(old, now *api.Instance) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch owner := resource.OwnerOf(cmp.Or(now, old)); {
	case now == nil || !mayDeploy(now):
		d.drop(owner)
	case old == nil && installIs(now, api.InstallWriting) && !now.Status.Install.Paused:
		d.grant(owner)
	case old == nil && installIs(now, api.InstallPlanned) && now.Status.Install.Reinstall:
		d.enqueue(owner)
	}
}

func (d *deploySlots) enqueue(owner api.Owner) {
	if !d.running[owner] && d.places[owner] == nil {
		if d.issued++; d.queues[owner.Tenant] == nil {
			d.queues[owner.Tenant] = list.New()
		}
		d.places[owner] = d.queues[owner.Tenant].PushBack(ticket{owner, d.issued})
	}
}

func (d *deploySlots) dequeue(owner api.Owner) {
	if place, queue := d.places[owner], d.queues[owner.Tenant]; place != nil {
		delete(d.places, owner)
		if queue.Remove(place); queue.Len() == 0 {
			delete(d.queues, owner.Tenant)
		}
	}
}

func (d *deploySlots) grant(owner api.Owner) {
	d.running[owner] = true
	d.held[owner.Tenant]++
}

func (d *deploySlots) drop(owner api.Owner) {
	if d.dequeue(owner); !d.running[owner] {
		return
	}
	delete(d.running, owner)
	if d.held[owner.Tenant]--; d.held[owner.Tenant] == 0 {
		delete(d.held, owner.Tenant)
	}
	d.fill(owner)
}

// fill hands out the free slots, and wakes all who get one but the caller. It serves
// the tenant with the fewest first, so that one's long queue is not in another's way.
func (d *deploySlots) fill(caller api.Owner) {
	for len(d.running) < d.limit {
		var next ticket
		for tenant, queue := range d.queues {
			first := queue.Front().Value.(ticket)
			ahead := cmp.Or(d.held[tenant]-d.held[next.Tenant], first.number-next.number) < 0
			if d.held[tenant] < d.perTenant && (next.UID == "" || ahead) {
				next = first
			}
		}
		if next.UID == "" {
			return
		}
		d.dequeue(next.Owner)
		if d.grant(next.Owner); next.Owner != caller {
			d.wake(next.Tenant, next.Name)
		}
	}
}

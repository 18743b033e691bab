package provisioning

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	reasonQueued  = "DeployQueued"
	reasonWriting = "WritingImage"
)

// leadUp has the waits of a reinstall between getting its slot and using it.
// Each ends by itself. Any other wait gives the slot up.
var leadUp = []string{reasonReinstalling, reasonShuttingDown, "PoweringOff", "PoweredOff", "Detaching", "Attaching"}

// deploySlots bounds the images that are written at once, in all and for each
// tenant. The log says which are, so the bounds hold across a restart.
type deploySlots struct {
	limit, perTenant int
	wake             func(tenant, name string)

	mu      sync.Mutex
	running map[api.Owner]bool
	// held counts the running by tenant.
	held map[string]int
	// tickets number the queued in the order of their arrival.
	tickets map[api.Owner]int
	issued  int
	queues  map[string][]api.Owner
}

func newDeploySlots(ctx context.Context, p *provisioner) *deploySlots {
	d := emptySlots(p.Config.Provisioning.MaxDeploys, p.Config.Provisioning.MaxDeploysPerTenant, p.instances.Wake)
	eventlog.Watch(ctx, p.Log, d.follow)
	return d
}

func emptySlots(limit, perTenant int, wake func(tenant, name string)) *deploySlots {
	return &deploySlots{
		limit: limit, perTenant: perTenant, wake: wake,
		running: map[api.Owner]bool{}, held: map[string]int{}, tickets: map[api.Owner]int{}, queues: map[string][]api.Owner{},
	}
}

// take gives the instance a slot, or queues it and wakes it when it has one.
// Call it after a read of the log, which waits until follow has seen the
// instance as the caller has it; else follow could take the slot back.
func (d *deploySlots) take(i *api.Instance) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.enqueue(resource.OwnerOf(i))
	d.admit()
	return d.running[resource.OwnerOf(i)]
}

func (d *deploySlots) queued() reconcile.Result {
	return reconcile.Waiting(reasonQueued, "at most %d images are written at once, and %d for one tenant; "+
		"the operator can raise provisioning.maxDeploys and provisioning.maxDeploysPerTenant", d.limit, min(d.limit, d.perTenant))
}

// release is for a step that may end with nothing new for follow to see.
func (d *deploySlots) release(i *api.Instance) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.drop(resource.OwnerOf(i))
}

func (d *deploySlots) follow(old, now *api.Instance) {
	d.mu.Lock()
	defer d.mu.Unlock()
	owner := resource.OwnerOf(cmp.Or(now, old))
	if now == nil || leaving(now) || now.Status.Install == nil {
		d.drop(owner)
		return
	}
	reinstall := now.Status.Condition(api.ConditionReinstalled).Reason
	switch state, reason := now.Status.Install.State, now.Status.Condition(api.ConditionReady).Reason; {
	case state == api.InstallWriting && reason == reasonWriting:
		d.dequeue(owner)
		d.grant(owner)
	case reason == resource.ReasonDisputed:
		d.drop(owner)
	case state == api.InstallWriting && reason == resource.ReasonBackendError, reinstall == reasonChecking:
	case state == api.InstallPlanned && now.Status.Install.Reinstall && slices.Contains(leadUp, reason):
	case !installEnded(now) && reason == reasonQueued, reinstall == reasonQueued:
		// At the start nothing is admitted, since not all that run have been seen.
		if d.enqueue(owner); old != nil {
			d.admit()
		}
	default:
		d.drop(owner)
	}
}

func (d *deploySlots) enqueue(owner api.Owner) {
	if !d.running[owner] && d.tickets[owner] == 0 {
		d.issued++
		d.tickets[owner], d.queues[owner.Tenant] = d.issued, append(d.queues[owner.Tenant], owner)
	}
}

func (d *deploySlots) dequeue(owner api.Owner) {
	if d.tickets[owner] == 0 {
		return
	}
	delete(d.tickets, owner)
	queue := d.queues[owner.Tenant]
	at := slices.Index(queue, owner)
	if d.queues[owner.Tenant] = slices.Delete(queue, at, at+1); len(queue) == 1 {
		delete(d.queues, owner.Tenant)
	}
}

func (d *deploySlots) grant(owner api.Owner) {
	if !d.running[owner] {
		d.running[owner] = true
		d.held[owner.Tenant]++
	}
}

func (d *deploySlots) drop(owner api.Owner) {
	if d.dequeue(owner); !d.running[owner] {
		return
	}
	delete(d.running, owner)
	if d.held[owner.Tenant]--; d.held[owner.Tenant] == 0 {
		delete(d.held, owner.Tenant)
	}
	d.admit()
}

// admit serves the tenant with the fewest slots first, so that a long queue of
// one's is not in another's way even where there are few slots.
func (d *deploySlots) admit() {
	for len(d.running) < d.limit {
		var next api.Owner
		for tenant, queue := range d.queues {
			ahead := cmp.Or(d.held[tenant]-d.held[next.Tenant], d.tickets[queue[0]]-d.tickets[next]) < 0
			if d.held[tenant] < d.perTenant && (next.UID == "" || ahead) {
				next = queue[0]
			}
		}
		if next.UID == "" {
			return
		}
		d.dequeue(next)
		d.grant(next)
		d.wake(next.Tenant, next.Name)
	}
}

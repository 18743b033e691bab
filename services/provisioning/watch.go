package provisioning

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/metalbus/metalbus/internal/backend"
	"github.com/metalbus/metalbus/internal/reconcile"
	"github.com/metalbus/metalbus/pkg/api"
)

const shortestPoll = 5 * time.Millisecond

// watcher reads the back end for everyone: one list call serves all hosts in
// transition, and now and then the inventory too.
type watcher struct {
	*provisioner
	asked reconcile.Signal
	// nextInventory belongs to the polling goroutine.
	nextInventory time.Time

	mu      sync.Mutex
	seen    map[string]backend.Host
	waiting map[string]*waiter
	// active is when a wait last began.
	active time.Time
}

type waiter struct{ wake func() }

func newWatcher(p *provisioner) *watcher {
	return &watcher{provisioner: p, asked: reconcile.NewSignal(), seen: map[string]backend.Host{}, waiting: map[string]*waiter{}}
}

// await wakes o, an instance or a host, once the host has changed or is at rest.
func (w *watcher) await(hostID string, o api.Object) {
	wake, meta := w.instances.Wake, o.Head().Metadata
	if _, isHost := o.(*api.Host); isHost {
		wake = w.hosts.Wake
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waiting[hostID], w.active = &waiter{func() { wake(meta.Tenant, meta.Name) }}, time.Now()
	w.asked.Raise()
}

// power is the host's power as last seen, where Metalbus may correct it.
func (w *watcher) power(hostID string) api.Power {
	w.mu.Lock()
	defer w.mu.Unlock()
	if h := w.seen[hostID]; !h.Maintenance && !h.Foreign {
		return h.Power
	}
	return ""
}

func (w *watcher) confirmPower(hostID string, power api.Power) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if h, ok := w.seen[hostID]; ok {
		h.Power = power
		w.seen[hostID] = h
	}
}

func (w *watcher) run(ctx context.Context) {
	reconcile.Periodic{Name: "reading the hosts", Logger: w.Logger, Wake: w.asked, Work: w.poll}.Run(ctx)
}

func (w *watcher) poll(ctx context.Context) (time.Duration, error) {
	settings := w.Config.Provisioning
	longest := time.Duration(settings.PollInterval)
	w.mu.Lock()
	waiting := maps.Clone(w.waiting)
	w.mu.Unlock()

	started := time.Now()
	var records *inventory
	if !started.Before(w.nextInventory) {
		records = w.beginInventory()
	}
	hosts, err := w.Hosts.List(ctx)
	took := time.Since(started)
	w.notify(waiting, hosts, err)
	if err == nil && records != nil {
		var complete bool
		complete, err = records.update(ctx, hosts)
		if w.nextInventory = time.Now().Add(time.Duration(settings.InventoryInterval)); !complete {
			w.nextInventory = time.Now().Add(longest)
		}
	}
	if err != nil {
		reconcile.Sleep(ctx, longest)
		return 0, err
	}
	// The back end spends at most half its time on these lists.
	reconcile.Sleep(ctx, max(took, shortestPoll))

	w.mu.Lock()
	defer w.mu.Unlock()
	pause := time.Until(w.nextInventory)
	if len(w.waiting) > 0 {
		// Quick steps are seen quickly, and slow ones cost few calls.
		pause = min(pause, longest, time.Since(w.active)/4)
	}
	return pause, nil
}

// notify wakes those of waiting, which began before the list was read, that
// have something to look at. After a failed list, each meets the fault itself
// and says so.
func (w *watcher) notify(waiting map[string]*waiter, hosts []backend.Host, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	before := w.seen
	if err == nil {
		w.seen = make(map[string]backend.Host, len(hosts))
		for _, h := range hosts {
			w.seen[h.ID] = h
			if h.Stamp != nil && (h.Power != before[h.ID].Power || h.Maintenance != before[h.ID].Maintenance) {
				w.instances.Wake(h.Stamp.Tenant, h.Stamp.Name)
			}
		}
	}
	for id, waiter := range waiting {
		if now := w.seen[id]; err != nil || !now.Busy || now.State != before[id].State {
			if waiter.wake(); w.waiting[id] == waiter {
				delete(w.waiting, id)
			}
		}
	}
}

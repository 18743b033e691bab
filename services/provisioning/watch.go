package provisioning

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	shortestPoll = 5 * time.Millisecond
	// Only a new wait brings the watcher work.
	idlePoll = time.Hour
)

// watcher asks the back end about all hosts in transition at once.
type watcher struct {
	*provisioner
	asked reconcile.Signal
	// states is what the last look found. It belongs to the polling goroutine.
	states map[string]string

	mu      sync.Mutex
	waiting map[string]*waiter
	// active is when a wait last began.
	active time.Time
}

// waiter is the resource with that uid, which waits for an action, or for the host to be at rest.
type waiter struct {
	uid, action string
	wake        func()
	since       time.Time
	woken       bool
}

func newWatcher(p *provisioner) *watcher {
	return &watcher{provisioner: p, asked: reconcile.NewSignal(), waiting: map[string]*waiter{}}
}

// await wakes o, an instance or a host, whenever the host has changed, until it is at rest.
func (w *watcher) await(hostID string, o api.Object, action string) {
	wake, meta := w.instances.Wake, o.Head().Metadata
	if _, isHost := o.(*api.Host); isHost {
		wake = w.hosts.Wake
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.active = time.Now()
	w.waiting[hostID] = &waiter{uid: meta.UID, action: action, wake: func() { wake(meta.Tenant, meta.Name) }, since: w.active}
	w.asked.Raise()
}

// noNews is true while o waits for the action, and is yet to be woken.
func (w *watcher) noNews(hostID string, o api.Object, action string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	waiter := w.waiting[hostID]
	return waiter != nil && !waiter.woken && waiter.uid == o.Head().Metadata.UID && waiter.action == action
}

func (w *watcher) run(ctx context.Context) {
	reconcile.Periodic{Name: "watching hosts in transition", Logger: w.Logger, Wake: w.asked, Work: w.poll}.Run(ctx)
}

func (w *watcher) poll(ctx context.Context) (time.Duration, error) {
	longest := time.Duration(w.Config.Provisioning.PollInterval)
	w.mu.Lock()
	waiting := maps.Clone(w.waiting)
	w.mu.Unlock()
	if len(waiting) == 0 {
		return idlePoll, nil
	}
	last := make(map[string]string, len(waiting))
	for id := range waiting {
		last[id] = w.states[id]
	}

	started := time.Now()
	busy, err := w.Hosts.Busy(ctx, last)
	// After a failure none is busy: each meets the fault itself, and says so.
	w.notify(waiting, busy)
	if err != nil {
		reconcile.Sleep(ctx, longest)
		return 0, err
	}
	// The back end spends at most half its time on saying "not yet".
	inVain := time.Since(started) * time.Duration(len(busy)) / time.Duration(len(waiting))
	reconcile.Sleep(ctx, max(inVain, shortestPoll))

	w.mu.Lock()
	defer w.mu.Unlock()
	// Quick steps are seen quickly, and slow ones cost few calls.
	return min(longest, time.Since(w.active)/4), nil
}

// notify wakes those that have something to look at. It ends only the waits of
// waiting, which began before the look.
func (w *watcher) notify(waiting map[string]*waiter, busy map[string]string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for id, before := range waiting {
		waiter := w.waiting[id]
		state, isBusy := busy[id]
		// A lock that turned an action away may have come and gone between two looks.
		overdue := time.Since(waiter.since) > time.Duration(w.Config.Provisioning.InventoryInterval)
		if !isBusy || state != w.states[id] || overdue {
			waiter.since, waiter.woken = time.Now(), true
			waiter.wake()
		}
		if !isBusy && waiter == before {
			delete(w.waiting, id)
		}
	}
	w.states = busy
}

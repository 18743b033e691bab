// Package reconcile is the loop that all services run: an event wakes a
// resource, and a table of steps decides from its current state what to do.
package reconcile

import (
	"context"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"k8s.io/client-go/util/workqueue"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	// Each resource gets a goroutine, so a slow call holds up no other. The
	// bound only limits memory.
	maxWorkers = 512
	workerIdle = time.Second
	firstRetry = 100 * time.Millisecond
	lastRetry  = 30 * time.Second
)

// Spec describes a loop over all resources of one kind.
type Spec[T api.Object] struct {
	Log    *eventlog.Log
	Logger *zap.Logger
	// Kind is needed only where T is api.Object.
	Kind api.Kind
	// Plan picks the table for a resource's state. It changes nothing.
	Plan func(T) []Step[T]
	// Concerns, if set, says whether a change of the resource is worth a pass. Its
	// first sight and its end always are. It must not block.
	Concerns func(old, now T) bool
	// Writes is all that the steps may change in their resource.
	Writes eventlog.Writes
	// Summarises marks the one loop of a kind that writes Ready, Failed and
	// observedGeneration. A step that stops also sets Ready to say why, and
	// the table ends with a step whose condition is Ready.
	Summarises bool
}

// Loop runs a Spec, with one worker for a resource at a time.
type Loop[T api.Object] struct {
	spec    Spec[T]
	queue   workqueue.TypedDelayingInterface[resource.Key]
	backoff workqueue.TypedRateLimiter[resource.Key]
	faults  *faults
	working atomic.Int64

	mu      sync.Mutex
	states  map[resource.Key]state
	readers map[resource.Key]*eventlog.Reader
}

// state lets a loop tell a real wake-up from the echo of its own write, which
// would otherwise defeat back-off.
type state struct {
	seq   uint64
	woken bool
	due   time.Time
	brief briefWait
}

// New returns a loop that can be woken at once, and works once it is run.
func New[T api.Object](spec Spec[T]) *Loop[T] {
	if spec.Kind.Name == "" {
		var none T
		spec.Kind = api.KindOf(none)
	}
	if spec.Summarises {
		spec.Writes = spec.Writes.And(summary)
	}
	spec.Log = spec.Log.Declare(spec.Writes)
	return &Loop[T]{
		spec:    spec,
		queue:   workqueue.NewTypedDelayingQueue[resource.Key](),
		backoff: workqueue.NewTypedItemExponentialFailureRateLimiter[resource.Key](firstRetry, lastRetry),
		faults:  newFaults(spec.Logger),
		readers: map[resource.Key]*eventlog.Reader{},
		states:  map[resource.Key]state{},
	}
}

// Wake runs a resource's steps although it has not changed. It never blocks.
func (l *Loop[T]) Wake(tenant, name string) {
	key := l.key(tenant, name)
	l.mu.Lock()
	s := l.states[key]
	s.woken = true
	l.states[key] = s
	l.mu.Unlock()
	l.queue.Add(key)
}

// Reader returns what o's steps read the view through, so that a change there wakes them.
func (l *Loop[T]) Reader(o api.Object) *eventlog.Reader {
	key := l.key(o.Head().Metadata.Tenant, o.Head().Metadata.Name)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.readers[key] == nil {
		l.readers[key] = l.spec.Log.NewReader(func() { l.Wake(key.Tenant, key.Name) })
	}
	return l.readers[key]
}

func (l *Loop[T]) key(tenant, name string) resource.Key {
	return resource.Key{Tenant: tenant, Kind: l.spec.Kind.Token(), Name: name}
}

func (l *Loop[T]) dropReader(key resource.Key) {
	l.mu.Lock()
	r := l.readers[key]
	delete(l.readers, key)
	l.mu.Unlock()
	if r != nil {
		r.Forget()
	}
}

func (l *Loop[T]) dropReaders() {
	l.mu.Lock()
	keys := slices.Collect(maps.Keys(l.readers))
	l.mu.Unlock()
	for _, key := range keys {
		l.dropReader(key)
	}
}

// Run works on every resource once, and then on each that changes or is
// woken. It returns when ctx has ended and no step is running.
func (l *Loop[T]) Run(ctx context.Context) {
	l.spec.Log.WatchEntries(ctx, l.spec.Kind, func(old, now *eventlog.Entry) {
		same := old.Exists() && now.Exists() && old.Object.Head().Metadata.UID == now.Object.Head().Metadata.UID
		if !same || l.spec.Concerns == nil || l.spec.Concerns(old.Object.(T), now.Object.(T)) {
			l.queue.Add(now.Key)
		}
	})
	context.AfterFunc(ctx, l.queue.ShutDown)
	observerOf(ctx).Loop(ctx, l.spec.Kind.Token(), func() Load {
		return Load{Queued: l.queue.Len() + int(l.working.Load()), Failing: l.faults.count()}
	})
	defer l.dropReaders()
	var workers sync.WaitGroup
	defer workers.Wait()
	// Workers are kept, since a new goroutine spends much of a pass in growing its stack.
	next, slots := make(chan resource.Key), make(chan struct{}, maxWorkers)
	defer close(next)
	for {
		key, stopped := l.queue.Get()
		if stopped || ctx.Err() != nil || l.spec.Log.AwaitLive(ctx) != nil {
			return
		}
		l.working.Add(1)
		select {
		case next <- key:
		default:
			select {
			case next <- key:
			case slots <- struct{}{}:
				workers.Go(func() { l.serve(ctx, key, next); <-slots })
			}
		}
		// Most passes only compute. Started all at once, as after a restart, they
		// would stand in line before every answer from NATS.
		runtime.Gosched()
	}
}

// serve works on key, and then on those from next until none has come for a while.
func (l *Loop[T]) serve(ctx context.Context, key resource.Key, next <-chan resource.Key) {
	for open := true; open; {
		l.work(ctx, key)
		l.working.Add(-1)
		l.queue.Done(key)
		select {
		case key, open = <-next:
		case <-time.After(workerIdle):
			return
		}
	}
}

func (l *Loop[T]) work(ctx context.Context, key resource.Key) {
	l.mu.Lock()
	before := l.states[key]
	l.states[key] = state{seq: before.seq, due: before.due, brief: before.brief}
	l.mu.Unlock()

	p := pass[T]{Spec: &l.spec, entry: l.spec.Log.Peek(key), briefBefore: before.brief}
	if !before.woken && p.entry.Seq == before.seq && p.entry.Exists() {
		if before.due.IsZero() {
			return
		}
		// The queue keeps only the earliest timer, which may be an older one.
		if left := time.Until(before.due); left > 0 {
			l.queue.AddAfter(key, left)
			return
		}
	}
	p.run(ctx)
	if ctx.Err() == nil {
		l.settle(&p)
	}
}

// settle logs a fault's start and end, and sets the next wake-up.
func (l *Loop[T]) settle(p *pass[T]) {
	key, after := p.entry.Key, p.after
	if p.fault == nil {
		l.backoff.Forget(key)
	} else if delay := l.backoff.When(key); after == 0 || delay < after {
		after = delay
	}
	l.faults.note(p.entry, p.step, p.fault)
	if !p.entry.Exists() {
		l.dropReader(key)
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	next := state{seq: p.entry.Seq, woken: l.states[key].woken, brief: p.brief}
	if after > 0 {
		next.due = time.Now().Add(after)
		l.queue.AddAfter(key, after)
	}
	if l.states[key] = next; !p.entry.Exists() && p.fault == nil {
		delete(l.states, key)
	}
}

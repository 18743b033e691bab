package lease

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// term is one unbroken tenure of a lease.
type term struct {
	leases   *Leases
	name     string
	revision uint64
	// deadline is counted from before the last confirmed write was sent.
	deadline atomic.Pointer[time.Time]
}

// serve runs work, and renews the lease until work has returned: a service
// that is still stopping must not overlap with its successor.
func (t *term) serve(ctx context.Context, work Work) (lost bool, err error) {
	working, stopWork := context.WithCancelCause(ctx)
	defer stopWork(nil)
	held, end := context.WithCancel(context.WithoutCancel(ctx))
	var keeper sync.WaitGroup
	keeper.Go(func() {
		if lost = !t.keep(held); lost {
			stopWork(ErrLost)
		}
	})
	check := func() error {
		if held.Err() != nil || t.left() <= 0 {
			return ErrLost
		}
		return nil
	}
	err = work(context.WithValue(working, checkKey{}, check), check)
	end()
	keeper.Wait()
	if lost = lost || t.left() <= 0; !lost {
		t.release(context.WithoutCancel(ctx))
	}
	return lost, err
}

func (t *term) left() time.Duration { return time.Until(*t.deadline.Load()) }

// keep renews the lease until ctx ends. It returns false if it is lost first.
func (t *term) keep(ctx context.Context) bool {
	interval := t.leases.opts.TTL / 5
	for pause := interval; ; {
		select {
		case <-ctx.Done():
			return true
		case <-time.After(min(pause, t.left())):
		}
		if t.left() <= 0 {
			return false
		}
		if stuck, until := t.leases.opts.Stuck, time.Now().Add(StuckGrace); stuck != nil && stuck("KV_"+Bucket) {
			if pause = poll; until.After(*t.deadline.Load()) {
				t.deadline.Store(&until)
			}
			continue
		}
		call, cancel := context.WithTimeout(ctx, t.left())
		pause = interval
		taken := false
		if t.write(call) != nil {
			pause, taken = min(poll, interval), t.resync(call)
		}
		cancel()
		if taken {
			t.deadline.Store(&time.Time{})
			return false
		}
	}
}

// write takes or renews the lease.
func (t *term) write(ctx context.Context) (err error) {
	l := t.leases
	ctx, cancel := context.WithTimeout(ctx, l.patience())
	defer cancel()
	// The margin is for clocks that run at different rates.
	deadline := time.Now().Add(l.opts.TTL - l.opts.TTL/20)
	var revision uint64
	if t.revision == 0 {
		revision, err = l.bucket.Create(ctx, t.name, l.value)
	} else {
		revision, err = l.bucket.Update(ctx, t.name, l.value, t.revision)
	}
	if err == nil {
		t.revision = revision
		t.deadline.Store(&deadline)
		l.failing.Delete(t.name)
	}
	return err
}

// resync finds out what became of a write that was not confirmed, and reports
// whether another process has the lease. An older revision is a stale read.
func (t *term) resync(ctx context.Context) (taken bool) {
	holder, revision, err := t.leases.read(ctx, t.name)
	if err != nil || revision <= t.revision {
		return false
	}
	if holder != t.leases.self {
		return true
	}
	t.revision = revision
	return false
}

// release frees the lease. If that fails, a standby waits for the TTL instead.
func (t *term) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, t.leases.patience())
	defer cancel()
	// A renewal that was called off may be stored between the read and the write.
	for range 3 {
		if t.resync(ctx) || t.leases.bucket.Delete(ctx, t.name, jetstream.LastRevision(t.revision)) == nil {
			return
		}
	}
}

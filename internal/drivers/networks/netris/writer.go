package netris

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sync/semaphore"
)

// writeTries is how often a change is written that the read-back does not show.
const writeTries = 3

// edit is a change to a V-Net.
type edit struct {
	// apply reports whether there was anything to change, so it also judges the read-back.
	apply func(*vnet) bool
	// settle waits until the switches have the V-Net as it is.
	settle bool
	result chan error
}

// writer is the one writer of a V-Net. Whoever gets the turn writes all that is waiting.
type writer struct {
	turn *semaphore.Weighted

	mu      sync.Mutex
	waiting []*edit
}

// edit returns once e is made, has failed, or was withdrawn before any write.
func (p pass) edit(ctx context.Context, target named, e edit) error {
	if p.maxAge > 0 {
		return errMustWrite
	}
	w := entry(&p.writers, target.ID, func() *writer { return &writer{turn: semaphore.NewWeighted(1)} })
	e.result = make(chan error, 1)
	w.mu.Lock()
	w.waiting = append(w.waiting, &e)
	w.mu.Unlock()

	gaveUp := w.turn.Acquire(ctx, 1)
	w.mu.Lock()
	var batch []*edit
	switch n := slices.Index(w.waiting, &e); {
	case n < 0: // Another caller has taken it.
	case gaveUp != nil:
		w.waiting = slices.Delete(w.waiting, n, n+1)
		e.result <- gaveUp
	default:
		batch, w.waiting = w.waiting, nil
	}
	w.mu.Unlock()
	if len(batch) > 0 {
		p.runBatch(ctx, target.ID, batch)
	}
	if gaveUp == nil {
		w.turn.Release(1)
	}
	if err := <-e.result; err != nil {
		return fmt.Errorf("change the V-Net %s: %w", target, err)
	}
	return nil
}

func (p pass) runBatch(ctx context.Context, id number, batch []*edit) {
	v, err := p.commit(ctx, id, batch)
	if statusOf(err) == http.StatusBadRequest && len(batch) > 1 {
		// One port that Netris refuses must not hold up the others.
		p.runBatch(ctx, id, batch[:len(batch)/2])
		p.runBatch(ctx, id, batch[len(batch)/2:])
		return
	}
	if err == nil && v.Provisioning && slices.ContainsFunc(batch, func(e *edit) bool { return e.settle }) {
		err = p.settle(ctx, id)
	}
	for _, e := range batch {
		e.result <- err
	}
}

// commit writes until a reading of the V-Net needs no change, and gives that reading.
func (p pass) commit(ctx context.Context, id number, batch []*edit) (*vnet, error) {
	for written := 0; ; written++ {
		v, err := p.readVNet(ctx, id)
		if err != nil {
			return nil, err
		}
		changed := false
		for _, e := range batch {
			changed = e.apply(v) || changed
		}
		if !changed {
			return v, nil
		}
		if written == writeTries {
			return nil, errors.New("the change is accepted and then not there; look for another writer of this V-Net")
		}
		v.fields["ports"] = v.ports
		_, err = p.write(ctx, http.MethodPut, at(vnetPath, id), v.fields)
		// Even a write that failed may have been made.
		p.members.note(id, membership{asked: time.Now()})
		if err != nil {
			return nil, err
		}
	}
}

// settle waits until the switches have the V-Net. Other writes wait meanwhile, or a
// busy V-Net would never stop provisioning.
func (p pass) settle(ctx context.Context, id number) error {
	limit := time.Duration(p.settings.SettleTimeout)
	_, err := backoff.Retry(ctx, func() (*vnet, error) {
		v, err := p.readVNet(ctx, id)
		switch {
		case err != nil:
			return nil, backoff.Permanent(err)
		case v.Provisioning:
			return nil, fmt.Errorf("it is still provisioning after %s; check the switches' agents in Netris", limit)
		}
		return v, nil
	}, backoff.WithBackOff(p.client.pauses()), backoff.WithMaxElapsedTime(limit))
	return err
}

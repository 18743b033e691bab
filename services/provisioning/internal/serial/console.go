package serial

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/store/consolelog"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	// recentBytes is what a session can fall behind, and what a new one is shown.
	recentBytes = 16 << 10
	// gather lets output that trickles share a write to the store.
	gather = time.Second
	// An instance takes this many typed bytes in a second, from all its sessions together.
	typingPerSecond, typingBurst = 2 << 10, 8 << 10
)

// console is one instance's, whichever host it is on.
type console struct {
	keeper *Keeper
	owner  api.Owner
	life   context.Context
	end    context.CancelFunc
	typing *rate.Limiter
	// printed wakes the writer, and written is closed once that has stopped.
	printed reconcile.Signal
	written chan struct{}

	mu sync.Mutex
	// line is nil while the gate is closed.
	line    *line
	offline string
	// recent ends at offset. unsaved is what the store has yet to get.
	recent, unsaved []byte
	offset          int64
	// changed is closed, and replaced, when output or offline changes.
	changed chan struct{}
}

func (k *Keeper) newConsole(owner api.Owner, pace *rate.Limiter) *console {
	c := &console{
		keeper: k, owner: owner, typing: rate.NewLimiter(typingPerSecond, typingBurst),
		printed: reconcile.NewSignal(), written: make(chan struct{}), changed: make(chan struct{}),
		// No port prints a byte in a microsecond, so this is past any offset that an earlier process gave.
		offset: time.Now().UnixMicro(),
	}
	c.life, c.end = context.WithCancel(k.life)
	k.running.Go(func() { c.save(pace) })
	return c
}

// turnTo gives the console a line for the hand-over or, if closed says why, none.
func (c *console) turnTo(handover api.Handover, host *api.HostRef, closed string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.line != nil && c.line.handover != handover {
		c.line.end()
		c.line = nil
	}
	if closed != "" {
		c.setOffline(closed)
	} else if c.line == nil {
		c.setOffline("the console is being connected")
		c.line = c.newLine(handover, host.ExternalID)
	}
}

// setOffline and announce need the lock.
func (c *console) setOffline(why string) {
	if c.offline != why {
		c.offline = why
		c.announce()
	}
}

func (c *console) announce() {
	close(c.changed)
	c.changed = make(chan struct{})
}

func (c *console) print(output []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.recent, c.unsaved = last(append(c.recent, output...), recentBytes), last(append(c.unsaved, output...), consolelog.Bytes)
	c.offset += int64(len(output))
	c.announce()
	c.printed.Raise()
}

func last(text []byte, n int) []byte { return text[max(0, len(text)-n):] }

// save moves output to the store. A tenant that prints faster than its pace allows loses the oldest.
func (c *console) save(pace *rate.Limiter) {
	defer close(c.written)
	writer := c.keeper.store.Writer(c.owner.UID)
	for {
		select {
		case <-c.life.Done():
			return
		case <-c.printed:
		}
		for more := true; more && pace.Wait(c.life) == nil; {
			c.mu.Lock()
			output, end := c.unsaved, c.offset
			c.mu.Unlock()
			if len(output) == 0 {
				break
			}
			// A write that was cut short could land after the log's removal.
			ctx, cancel := context.WithTimeout(context.WithoutCancel(c.life), 2*time.Second)
			taken, err := writer.Write(ctx, output, time.Now())
			cancel()
			c.mu.Lock()
			if c.unsaved = last(c.unsaved, len(output)-taken+int(c.offset-end)); len(c.unsaved) == 0 {
				c.unsaved = nil
			}
			c.mu.Unlock()
			if more = err == nil && taken < len(output); err != nil {
				c.printed.Raise() // the store's own findings say what is wrong with it
			}
		}
		reconcile.Sleep(c.life, gather)
	}
}

// read waits if the call asks for that, until ctx ends.
func (c *console) read(ctx context.Context, call consolelog.Call) (reply consolelog.Reply) {
	for {
		c.mu.Lock()
		behind := min(max(c.offset-call.Offset, 0), recentBytes)
		reply.Output, reply.Offset, reply.Offline = slices.Clone(last(c.recent, int(behind))), c.offset, c.offline
		if c.line != nil {
			reply.Refusal = c.line.refusal
		}
		changed := c.changed
		c.mu.Unlock()
		if !call.Wait || len(reply.Output) > 0 || reply.Offline != call.Offline {
			return reply
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return reply
		}
	}
}

func (c *console) tried() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.line == nil || c.line.tried
}

func (c *console) lastingFault(age time.Duration) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l := c.line; l != nil && l.fault != "" && time.Since(l.failingSince) >= age {
		return l.handover.Host + ": " + l.fault
	}
	return ""
}

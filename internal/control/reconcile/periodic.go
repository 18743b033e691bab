package reconcile

import (
	"context"
	"time"

	"go.uber.org/zap"
)

// Periodic is work that belongs to no one resource, such as a sweep.
type Periodic struct {
	// Name completes the log line "<name> failed".
	Name   string
	Logger *zap.Logger
	// Work runs once at the start, and again after the pause that it returns.
	Work func(context.Context) (pause time.Duration, err error)
	// Wake, if set, cuts a pause short.
	Wake Signal
}

// Run runs the work until ctx ends, and logs when a fault starts and ends.
func (p Periodic) Run(ctx context.Context) {
	failing := false
	for {
		pause, err := p.Work(ctx)
		switch {
		case ctx.Err() != nil:
			return
		case err != nil && !failing:
			p.Logger.Warn(p.Name+" failed and will be retried", zap.Error(err))
		case err == nil && failing:
			p.Logger.Info(p.Name + " works again")
		}
		failing = err != nil
		select {
		case <-ctx.Done():
			return
		case <-p.Wake:
		case <-time.After(pause):
		}
	}
}

// Signal is a wake-up that is kept until it is taken, and never blocks.
type Signal chan struct{}

// NewSignal returns a signal that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise raises the signal.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Sleep returns after d, or when ctx ends.
func Sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

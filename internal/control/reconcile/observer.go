package reconcile

import (
	"context"
	"time"
)

// Observer is told how the loops of one service fare.
type Observer interface {
	// Step is told of each run of a step. ending is done, waiting, retry or stalled.
	Step(kind, step, ending string, took time.Duration)
	// Loop may call load at any time until ctx ends.
	Loop(ctx context.Context, kind string, load func() Load)
}

// Load counts a loop's resources.
type Load struct {
	// Queued are due or being worked on. Failing wait for a retry.
	Queued, Failing int
}

type observerKey struct{}

// WithObserver makes every loop that runs under ctx report to o.
func WithObserver(ctx context.Context, o Observer) context.Context {
	return context.WithValue(ctx, observerKey{}, o)
}

func observerOf(ctx context.Context) Observer {
	if o, ok := ctx.Value(observerKey{}).(Observer); ok {
		return o
	}
	return unobserved{}
}

type unobserved struct{}

func (unobserved) Step(string, string, string, time.Duration) {}
func (unobserved) Loop(context.Context, string, func() Load)  {}

func (e ending) String() string {
	switch e {
	case endPaused, endWaiting:
		return "waiting"
	case endRetry:
		return "retry"
	case endStalled:
		return "stalled"
	}
	return "done"
}

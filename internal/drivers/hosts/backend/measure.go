package backend

import (
	"context"
	"time"
)

// Observer is told of each call to a driver, as it ends.
type Observer func(call string, took time.Duration, err error)

type observerKey struct{}

// WithObserver returns a context whose calls o is told of.
func WithObserver(ctx context.Context, o Observer) context.Context {
	return context.WithValue(ctx, observerKey{}, o)
}

// Measure starts a call: defer backend.Measure(ctx, "claim")(&err).
func Measure(ctx context.Context, call string) (end func(*error)) {
	start := time.Now()
	return func(err *error) {
		if o, ok := ctx.Value(observerKey{}).(Observer); ok {
			o(call, time.Since(start), *err)
		}
	}
}

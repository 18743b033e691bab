package metrics

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
)

// refusals are answers of a back end that works.
var refusals = []error{
	backend.ErrNotFound, backend.ErrNotOurs, backend.ErrMaintenance, backend.ErrBMCLost, backend.ErrBusy, backend.ErrNoHealth,
	backend.ErrPower,
}

func resultOf(err error) string {
	_, failed := errors.AsType[*backend.Failure](err)
	_, unconsented := errors.AsType[*backend.ConsentError](err)
	switch {
	case err == nil:
		return "ok"
	case errors.Is(err, context.Canceled):
		return "cancelled"
	case failed:
		return "failed"
	case unconsented, slices.ContainsFunc(refusals, func(refusal error) bool { return errors.Is(err, refusal) }):
		return "refused"
	}
	return "error"
}

// Observe returns a context in which a service's steps, and its calls to the back end, are measured.
func (m *Metrics) Observe(ctx context.Context, service string) context.Context {
	ctx = reconcile.WithObserver(ctx, loops{m: m, service: service})
	return backend.WithObserver(ctx, func(call string, took time.Duration, err error) {
		m.backendCalls.WithLabelValues(service, call, resultOf(err)).Inc()
		m.backendTimes.WithLabelValues(service, call).Observe(took.Seconds())
	})
}

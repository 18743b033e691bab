package networking

import (
	"context"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/jobs"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// withJobs ties the jobs that a step's calls launch to the step's resource.
func withJobs[T api.Object](s *networking, plan func(T) []reconcile.Step[T]) func(T) []reconcile.Step[T] {
	if s.Jobs == nil {
		return plan
	}
	return func(o T) []reconcile.Step[T] {
		steps, caller := plan(o), jobs.Caller{
			Report:     func(ctx context.Context, job api.Job) error { return s.showJob(ctx, o, job) },
			Superseded: func() bool { return s.superseded(o) },
		}
		for i, step := range steps {
			steps[i].Run = func(ctx context.Context, o T) reconcile.Result { return step.Run(jobs.For(ctx, caller), o) }
		}
		return steps
	}
}

// showJob shows a host's job also on the instance whose hand-over it carries out.
func (s *networking) showJob(ctx context.Context, o api.Object, job api.Job) error {
	if h, ok := o.(*api.Host); ok && h.Status.Wiring != nil {
		owner := h.Status.Wiring.Owner
		if err := jobs.Show(ctx, s.Log, resource.KeyFor[*api.Instance](owner.Tenant, owner.Name), owner.UID, job); err != nil {
			return err
		}
	}
	return jobs.Show(ctx, s.Log, resource.KeyOf(o), uid(o), job)
}

// superseded reports whether what was being built for o is now to be undone.
func (s *networking) superseded(o api.Object) bool {
	if h, ok := o.(*api.Host); ok {
		now, ok := eventlog.Get[*api.Host](s.Log, api.Fleet, nameOf(h))
		return ok && now.Status.Wiring != nil && (h.Status.Wiring == nil || now.Status.Wiring.Epoch != h.Status.Wiring.Epoch)
	}
	now := s.Log.Peek(resource.KeyOf(o))
	return now.Exists() && resource.Deleting(now.Object) && !s.book.InUse(uid(o))
}

// Package remediation decides what to do about unhealthy instances, within
// each policy's limits. It touches no hardware: provisioning carries out the
// repairs that it writes on an instance.
package remediation

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
)

// sweepLife is how long a sweep may be acted on.
const sweepLife = time.Minute

// The limits span instances, so one goroutine decides for all of them, on one
// snapshot at a time.
type remedy struct {
	service.Env
	policies *reconcile.Loop[*api.HealthPolicy]
	// involved has the instances that carry something of this service's.
	involved *eventlog.Index[*api.Instance]
	// synced is false while the view may lack a repair that was asked for.
	synced bool
	// swept is when the last sweep began, and heard when this process saw it arrive.
	swept, heard time.Time

	mu      sync.Mutex
	tallies map[string]tally // by the policy's name
	// freed is when a host of each type last changed and was available.
	freed map[string]time.Time
}

// Run runs the service until ctx ends.
func Run(ctx context.Context, env service.Env) error {
	r := &remedy{Env: env, freed: map[string]time.Time{}}
	r.involved = eventlog.NewIndex(ctx, env.Log, func(i *api.Instance) []string {
		if isInvolved(i) {
			return []string{""}
		}
		return nil
	})
	r.swept = lastSweep(env.Log)
	steps := []reconcile.Step[*api.HealthPolicy]{{Name: "report", Condition: api.ConditionReady, Run: r.reportPolicy}}
	r.policies = reconcile.New(reconcile.Spec[*api.HealthPolicy]{
		Log: env.Log, Logger: env.Logger, Summarises: true,
		Plan: func(*api.HealthPolicy) []reconcile.Step[*api.HealthPolicy] { return steps },
	})

	changed := reconcile.NewSignal()
	eventlog.Watch(ctx, env.Log, func(_, _ *api.Instance) { changed.Raise() })
	eventlog.Watch(ctx, env.Log, func(_, _ *api.HealthPolicy) { changed.Raise() })
	records.Sweeps(env.Log).Watch(ctx, func(string, *records.Sweep, *records.Sweep) { changed.Raise() })
	eventlog.Watch(ctx, env.Log, func(_, h *api.Host) {
		if h != nil && h.Status.Phase == api.PhaseAvailable {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.freed[h.Status.HostType] = time.Now()
			changed.Raise()
		}
	})

	var running sync.WaitGroup
	running.Go(func() { r.policies.Run(ctx) })
	reconcile.Periodic{Name: "remediation", Logger: env.Logger, Wake: changed, Work: r.work}.Run(ctx)
	running.Wait()
	return nil
}

func (r *remedy) work(ctx context.Context) (time.Duration, error) {
	if !r.synced {
		if err := r.Log.Sync(ctx); err != nil {
			return time.Second, err
		}
	}
	if err := r.Log.AwaitLive(ctx); err != nil {
		return time.Second, err
	}
	started := time.Now()
	next, err := r.round(ctx)
	if r.synced = err == nil; err != nil {
		return time.Second, err
	}
	reconcile.Sleep(ctx, min(3*time.Since(started), time.Second))
	return time.Until(next), nil
}

// round returns when the next deadline falls.
func (r *remedy) round(ctx context.Context) (time.Time, error) {
	now := resource.Now()
	next := now.Add(time.Hour)
	// Read first: the instances are then at least as new as this sweep.
	if swept := lastSweep(r.Log); !swept.Equal(r.swept) {
		r.swept, r.heard = swept, now
	}
	policies := slices.DeleteFunc(eventlog.List[*api.HealthPolicy](r.Log), func(p *api.HealthPolicy) bool { return resource.Deleting(p) })
	if len(policies)+r.involved.Count("") == 0 {
		return next, nil
	}
	entries := slices.DeleteFunc(r.Log.Entries(api.KindOf(&api.Instance{})), func(e *eventlog.Entry) bool {
		return !e.Exists() || resource.Deleting(e.Object)
	})
	tallies := countAll(policies, entries)
	r.publish(tallies)

	repairs := 0
	var cases []*eventlog.Entry
	for _, entry := range entries {
		i := entry.Object.(*api.Instance)
		policy := mildest(policies, i)
		if repairing(i, now, policy) {
			repairs++
		}
		if isInvolved(i) || policy != nil && faultOf(policy, i) != nil {
			cases = append(cases, entry)
		}
	}
	slices.SortFunc(cases, func(a, b *eventlog.Entry) int { return cmp.Compare(a.Seq, b.Seq) })
	for _, entry := range cases {
		i := entry.Copy().(*api.Instance)
		c := situation{
			policy: mildest(policies, i), now: now, freed: r.freedAt(i.Spec.HostType),
			swept: r.swept, stale: now.Sub(r.heard) > sweepLife, settle: time.Duration(r.Config.Health.Interval),
			slotFree: repairs < r.Config.Remediation.MaxRepairs, forgetAfter: time.Duration(r.Config.Remediation.ForgetAfter),
		}
		if c.policy != nil {
			c.tally = tallies[c.policy.Metadata.Name]
		}
		busy := repairing(i, now, c.policy)
		what, recheck := c.advance(i)
		if !busy && repairing(i, now, c.policy) {
			repairs++
			if err := r.CheckLease(); err != nil {
				return next, err
			}
		}
		if _, err := r.Log.Save(ctx, entry, i, what); err != nil && !errors.Is(err, eventlog.ErrConflict) {
			return next, err
		}
		if recheck.After(now) && recheck.Before(next) {
			next = recheck
		}
	}
	return next, nil
}

func lastSweep(log *eventlog.Log) time.Time {
	return cmp.Or(records.Sweeps(log).Get(records.SweepKey), &records.Sweep{}).StartedAt
}

func (r *remedy) freedAt(hostType string) time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.freed[hostType]
}

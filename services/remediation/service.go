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
	"sync/atomic"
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

// writes is what a decision changes on an instance.
var writes = eventlog.Writes{Fields: []string{"status.remediation", "metadata.annotations"}, Conditions: []string{api.ConditionRemediated}}

var policyWrites = eventlog.Writes{Fields: []string{"status.selected", "status.unhealthy"}, Conditions: []string{api.ConditionRemediationAllowed}}

// The limits span instances, so one goroutine decides for all of them, in rounds.
type remedy struct {
	service.Env
	policies   *reconcile.Loop[*api.HealthPolicy]
	changed    reconcile.Signal
	roster     atomic.Pointer[roster]
	stopRoster context.CancelFunc
	// synced is false while the view may lack a repair that was asked for.
	synced bool
	// swept is when the last sweep began, and heard when this process saw it arrive.
	swept, heard time.Time

	// freed has the time.Time at which a host of each type last changed and was available.
	freed sync.Map
}

// Run runs the service until ctx ends.
func Run(ctx context.Context, env service.Env) error {
	r := &remedy{Env: env, changed: reconcile.NewSignal(), swept: lastSweep(env.Log)}
	r.Log = env.Log.Declare(writes)
	r.followPolicies(ctx)
	steps := []reconcile.Step[*api.HealthPolicy]{{Name: "report", Condition: api.ConditionReady, Run: r.reportPolicy}}
	r.policies = reconcile.New(reconcile.Spec[*api.HealthPolicy]{
		Log: env.Log, Logger: env.Logger, Writes: policyWrites, Summarises: true,
		Plan: func(*api.HealthPolicy) []reconcile.Step[*api.HealthPolicy] { return steps },
	})

	eventlog.Watch(ctx, env.Log, func(_, _ *api.HealthPolicy) { r.changed.Raise() })
	records.Sweeps(env.Log).Watch(ctx, func(string, *records.Sweep, *records.Sweep) { r.changed.Raise() })
	eventlog.Watch(ctx, env.Log, func(_, h *api.Host) {
		if h != nil && h.Status.Phase == api.PhaseAvailable {
			r.freed.Store(h.Status.HostType, time.Now())
			r.changed.Raise()
		}
	})

	var running sync.WaitGroup
	running.Go(func() { r.policies.Run(ctx) })
	reconcile.Periodic{Name: "remediation", Logger: env.Logger, Wake: r.changed, Work: r.work}.Run(ctx)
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

// followPolicies returns the roster, which it makes anew if a policy has changed.
func (r *remedy) followPolicies(ctx context.Context) *roster {
	policies := slices.DeleteFunc(eventlog.List[*api.HealthPolicy](r.Log), func(p *api.HealthPolicy) bool { return resource.Deleting(p) })
	slices.SortFunc(policies, func(a, b *api.HealthPolicy) int { return cmp.Compare(a.Metadata.Name, b.Metadata.Name) })
	if old := r.roster.Load(); old != nil {
		if slices.EqualFunc(old.policies, policies, sameRules) {
			return old
		}
		r.stopRoster()
	}
	next := newRoster(policies)
	ctx, r.stopRoster = context.WithCancel(ctx)
	eventlog.Watch(ctx, r.Log, func(old, now *api.Instance) {
		if next.note(old, now, r.Log.Fire) {
			r.changed.Raise()
		}
	})
	r.roster.Store(next)
	for _, p := range policies {
		r.Log.Fire(tallyOf(p.Metadata.Name))
	}
	return next
}

// round returns when the next deadline falls.
func (r *remedy) round(ctx context.Context) (time.Time, error) {
	now := resource.Now()
	next := now.Add(time.Hour)
	// Read first: the instances are then at least as new as this sweep.
	if swept := lastSweep(r.Log); !swept.Equal(r.swept) {
		r.swept, r.heard = swept, now
	}
	roster := r.followPolicies(ctx)
	opened, repairs := roster.openCases(), 0
	var cases []*eventlog.Entry
	for key := range opened {
		if entry := r.Log.Peek(key); entry.Exists() && !resource.Deleting(entry.Object) {
			cases = append(cases, entry)
			if i := entry.Object.(*api.Instance); repairing(i, now, mildest(roster.policies, i)) {
				repairs++
			}
		}
	}
	slices.SortFunc(cases, func(a, b *eventlog.Entry) int { return cmp.Compare(a.Seq, b.Seq) })
	for _, entry := range cases {
		i := entry.Copy().(*api.Instance)
		c := situation{
			policy: mildest(roster.policies, i), now: now,
			swept: r.swept, stale: now.Sub(r.heard) > sweepLife, settle: time.Duration(r.Config.Health.Interval),
			slotFree: repairs < r.Config.Remediation.MaxRepairs, forgetAfter: time.Duration(r.Config.Remediation.ForgetAfter),
		}
		c.tally = roster.tally(c.policy)
		c.watched = latest(opened[entry.Key], c.tally.released)
		if freed, ok := r.freed.Load(i.Spec.HostType); ok {
			c.freed = freed.(time.Time)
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

package reconcile

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// Step is one row of a life cycle.
type Step[T api.Object] struct {
	Name string
	// Condition is the one that reports on the step, if any.
	Condition string
	// Done skips the step. It reads the resource and the view, and changes
	// nothing. Without it the step runs on every pass.
	Done func(T) bool
	// Run gets a copy of the resource to change. It is safe to repeat: its
	// changes are dropped if another writer came first.
	Run func(context.Context, T) Result
	// Aside lets later steps go on while this one waits.
	Aside bool
}

// pass is one run through a resource's table.
type pass[T api.Object] struct {
	*Spec[T]
	entry *eventlog.Entry
	// step and fault are the step that must be retried, and why.
	step  string
	fault error
	after time.Duration
	// brief is the Brief wait that the pass ended in, and briefBefore the last pass's.
	brief, briefBefore briefWait
}

type briefWait struct {
	step, reason string
	since        time.Time
}

// maxRounds stops a table that never settles, which is a bug in the table.
const maxRounds = 100

func (p *pass[T]) run(ctx context.Context) {
	for range maxRounds {
		if !p.entry.Exists() {
			p.fault, p.after = nil, 0 // a round that lost to the tombstone may have left these
			return
		}
		again, err := p.round(ctx)
		if errors.Is(err, eventlog.ErrConflict) {
			var current *eventlog.Entry
			if current, err = p.Log.Reread(ctx, p.entry); err == nil {
				p.entry, again = current, true
			}
		}
		if err != nil {
			p.fault = err
		}
		if err != nil || !again {
			return
		}
	}
	p.fault = errors.New("the steps do not settle")
}

func (p *pass[T]) round(ctx context.Context) (again bool, err error) {
	p.fault, p.after = nil, 0
	for _, step := range p.Plan(p.entry.Object.(T)) {
		if step.Done != nil && step.Done(p.entry.Object.(T)) {
			continue
		}
		o := p.entry.Copy().(T)
		start := time.Now()
		result := step.Run(ctx, o)
		if ctx.Err() != nil {
			return false, ctx.Err()
		}
		observerOf(ctx).Step(p.entry.Key.Kind, step.Name, result.ending.String(), time.Since(start))
		if result.brief {
			result = p.holdBack(o, step, result)
		}
		if result.after > 0 && (p.after == 0 || result.after < p.after) {
			p.after = result.after
		}
		if result.ending == endRetry {
			p.step, p.fault = step.Name, errors.Join(result.err)
			if p.fault == nil {
				p.fault = errors.New(result.message)
			}
		}
		if result.ending != endRetry || result.reason != "" {
			if err := p.save(ctx, o, step, result); err != nil {
				p.step = step.Name
				return false, err
			}
		}
		if result.ending == endAgain || result.stops() && !step.Aside || !p.entry.Exists() {
			return result.ending == endAgain, nil
		}
	}
	return false, nil
}

// holdBack turns a brief wait into a pause until it has lasted. It holds back
// nothing but the wait: not a step's other changes, nor that a condition has
// ceased to be true, nor the first answer to an edit.
func (p *pass[T]) holdBack(o T, step Step[T], r Result) Result {
	status, meta := o.Common(), &o.Head().Metadata
	edited := meta.Generation > 1 && status.ObservedGeneration != meta.Generation
	if r.what != "" || edited || status.IsTrue(step.Condition) || status.IsTrue(api.ConditionReady) || status.IsTrue(api.ConditionFailed) ||
		!reflect.DeepEqual(api.Object(o), p.entry.Object) {
		return r
	}
	if p.brief = p.briefBefore; p.brief.step != step.Name || p.brief.reason != r.reason {
		p.brief = briefWait{step: step.Name, reason: r.reason, since: time.Now()}
	}
	if left := Briefly - time.Since(p.brief.since); left > 0 {
		return Pause().After(left)
	}
	return r
}

// save is the one place where a step's result becomes conditions and an event.
func (p *pass[T]) save(ctx context.Context, o T, step Step[T], r Result) error {
	what := r.what
	if r.reason != "" {
		condition := api.Condition{Type: step.Condition, Status: api.False, Reason: r.reason, Message: r.message}
		if r.ending == endDone {
			condition.Status = api.True
		}
		if step.Condition != "" {
			resource.SetCondition(o, condition)
		}
		if p.Summarises && !step.Aside && (r.stops() || step.Condition == api.ConditionReady) {
			summarise(o, condition, r.ending == endStalled)
			o.Common().Phase = cmp.Or(r.phase, o.Common().Phase)
		}
	}
	if what == "" {
		what = eventFor(p.entry.Object.Common().Phase, resource.Phase(o))
	}
	saved, err := p.Log.Save(ctx, p.entry, o, what)
	if err == nil {
		p.entry = saved
	}
	return err
}

var summary = eventlog.Writes{Fields: []string{"status.observedGeneration"}, Conditions: []string{api.ConditionReady, api.ConditionFailed}}

// summarise makes Ready say where the resource stands.
func summarise(o api.Object, c api.Condition, failed bool) {
	o.Common().ObservedGeneration = o.Head().Metadata.Generation
	c.Type = api.ConditionReady
	resource.SetCondition(o, c)
	if failed {
		c.Type, c.Status = api.ConditionFailed, api.True
		resource.SetCondition(o, c)
	} else {
		resource.RemoveCondition(o, api.ConditionFailed)
	}
}

func eventFor(was, is api.Phase) events.What {
	switch {
	case was == is:
	case is == api.PhaseReady:
		return events.Ready
	case is == api.PhaseStopped:
		return events.Stopped
	case is == api.PhaseFailed:
		return events.Failed
	}
	return events.Progressed
}

package desk

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/services/api/internal/envelope"
	"github.com/metalbus/metalbus/services/api/internal/validate"
)

// errand is a submission on its way to an outcome.
type errand struct {
	Submission
	opened envelope.Envelope
	digest string
	Reply
}

func newErrand(s Submission) *errand {
	e := &errand{Submission: s, opened: envelope.Open(s.Header, s.Body)}
	e.Key = events.OutcomeKey(e.opened.Source, e.opened.ID, s.Operator)
	if e.opened.Source == "" || e.opened.ID == "" {
		e.Key = events.OutcomeKey("", s.Receipt, s.Operator) // nothing makes it a repeat of another
	}
	return e
}

// mark is how a resource remembers the submission.
func (e *errand) mark() string { return e.Key + "-" + e.Receipt }

// Applied reports whether the submission is the last that changed its resource.
func (d *Desk) Applied(s Submission) bool {
	return d.Log.Peek(resource.Key{Tenant: s.Tenant, Kind: s.Kind, Name: s.Name}).Cause.Request == newErrand(s).mark()
}

// Submit carries out the first of one tenant's requests, and as many of those
// behind it as can overlap. It calls answered for each, in order, once its
// outcome is stored. An error is never a verdict: submit again from the first
// that was not answered. trimmed tells which outcomes were purged early.
//
// Requests are decided and written one by one. Only looking for an outcome and
// storing one overlap with that.
func (d *Desk) Submit(ctx context.Context, waiting []Submission, trimmed func(key string) bool, answered func(n int, r Reply) error) error {
	defer d.Turn(waiting[0].Tenant)()
	errands := d.overlapping(waiting)
	var lookups errgroup.Group
	for _, e := range errands {
		lookups.Go(func() (err error) {
			e.Event, err = d.recall(ctx, e.Submission, e.opened, e.Key, e.digest)
			return err
		})
	}
	if err := lookups.Wait(); err != nil {
		return err
	}
	// stored is the end of the chain of outcomes, each of which awaits the one before.
	stored := func() error { return nil }
	for n, e := range errands {
		remembered, err := d.judge(ctx, e, trimmed)
		if err != nil {
			return errors.Join(err, stored())
		}
		before, next := stored, &errgroup.Group{}
		next.Go(func() error {
			err := before()
			if err == nil && e.Published {
				err = d.storeOutcome(ctx, e.Tenant, e.Key, e.digest, e.Event)
			}
			if err != nil {
				return err
			}
			return answered(n, e.Reply)
		})
		// After a crash, any other would be decided anew, on what came after it.
		if stored = next.Wait; !remembered && stored() != nil {
			break
		}
	}
	return stored()
}

// overlapping stops before a second request with one id, or for one resource,
// which remembers only the last request that changed it.
func (d *Desk) overlapping(waiting []Submission) (errands []*errand) {
	for _, s := range waiting {
		e := newErrand(s)
		if slices.ContainsFunc(errands, func(o *errand) bool { return o.Key == e.Key || o.Kind == s.Kind && o.Name == s.Name }) {
			break
		}
		e.digest = d.digest(s, e.opened)
		errands = append(errands, e)
	}
	return errands
}

// judge carries out a request that has no outcome yet, and gives it one. It
// reports whether the store has the verdict, in the outcome or in the resource.
func (d *Desk) judge(ctx context.Context, e *errand, trimmed func(key string) bool) (remembered bool, err error) {
	if e.Event != nil {
		return true, nil
	}
	request, problems := address(e.Submission, e.opened)
	if trimmed(e.Key) {
		problems = problem.Of("id", events.CodeConflict, "a request with this source and id was already answered, and its outcome has made room for newer ones: this repeat has no effect")
	}
	decision := validate.Decision{Problems: problems}
	if len(problems) == 0 {
		cause := eventlog.Cause{CorrelationID: e.opened.ID, TraceParent: e.opened.TraceParent, Request: e.mark()}
		if decision, err = d.carryOut(ctx, request, cause); err != nil {
			return false, err
		}
	}
	e.Event, err = encodeOutcome(withDecision(blankOutcome(e.Submission, e.opened), decision), e.opened.TraceParent)
	e.Published = true
	return len(decision.Problems) == 0 && decision.What != "", err
}

package requests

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

// pending is a submission on its way to an outcome.
type pending struct {
	Submission
	opened envelope.Envelope
	digest string
	Reply
	// resumed is true if an earlier attempt stored its outcome, and repeat if another submission did.
	resumed, repeat bool
}

func newPending(s Submission) *pending {
	p := &pending{Submission: s, opened: envelope.Open(s.Header, s.Body)}
	p.Key = events.OutcomeKey(p.opened.Source, p.opened.ID, s.Operator)
	if p.opened.Source == "" || p.opened.ID == "" {
		p.Key = events.OutcomeKey("", s.Receipt, s.Operator) // nothing makes it a repeat of another
	}
	return p
}

// cause is how a resource remembers the submission.
func (p *pending) cause() eventlog.Cause {
	return eventlog.Cause{CorrelationID: p.opened.ID, TraceParent: p.opened.TraceParent, Auth: p.auth(), Request: p.Key + "-" + p.Receipt}
}

// Applied reports whether the submission is the last that changed its resource.
func (h *Handler) Applied(s Submission) bool {
	return h.Log.Peek(resource.Key{Tenant: s.Tenant, Kind: s.Kind, Name: s.Name}).Cause.Request == newPending(s).cause().Request
}

// batch is the requests of one call to Submit.
type batch struct {
	*Handler
	trimmed func(key string) bool
	// synced is true once the view has all that was written before they were sent.
	synced bool
}

// Submit carries out the first of one tenant's requests, and as many of those
// behind it as can overlap. It calls answered for each, in order, once its
// outcome is stored. An error is never a verdict: submit again from the first
// that was not answered. trimmed tells which outcomes were purged early.
//
// Requests are decided and written one by one, since each decision depends on
// the writes before it. Looking for outcomes and storing them overlap with that.
func (h *Handler) Submit(ctx context.Context, waiting []Submission, trimmed func(key string) bool, answered func(n int, r Reply) error) error {
	defer h.Lock(waiting[0].Tenant)()
	b, all := &batch{Handler: h, trimmed: trimmed}, overlapping(waiting)
	var lookups errgroup.Group
	for _, p := range all {
		lookups.Go(func() (err error) {
			p.digest = h.digest(p.Submission, p.opened)
			p.Event, err = h.recall(ctx, p)
			return err
		})
	}
	if err := lookups.Wait(); err != nil {
		return err
	}
	// stored is the end of the chain of outcomes, each of which awaits the one before.
	stored := func() error { return nil }
	for n, p := range all {
		remembered, err := b.answer(ctx, p)
		if err != nil {
			return errors.Join(err, stored())
		}
		before, next := stored, &errgroup.Group{}
		next.Go(func() error {
			err := before()
			if err == nil && p.New {
				err = h.storeOutcome(ctx, p)
			}
			if err == nil {
				err = h.recordRefusal(ctx, p)
			}
			if err != nil {
				return err
			}
			return answered(n, p.Reply)
		})
		// A verdict that only its outcome holds is stored before the next write, or
		// after a crash the request would be decided anew, on what came after it.
		if stored = next.Wait; !remembered && stored() != nil {
			break
		}
	}
	return stored()
}

// overlapping stops before a second request with one id, or for one resource,
// which remembers only the last request that changed it.
func overlapping(waiting []Submission) (all []*pending) {
	for _, s := range waiting {
		p := newPending(s)
		if slices.ContainsFunc(all, func(o *pending) bool { return o.Key == p.Key || o.Kind == s.Kind && o.Name == s.Name }) {
			break
		}
		all = append(all, p)
	}
	return all
}

// answer carries out a request that has no outcome yet, and gives it one. It
// reports whether the store has the verdict, in the outcome or in the resource.
func (b *batch) answer(ctx context.Context, p *pending) (remembered bool, err error) {
	if p.Event != nil {
		return true, nil
	}
	request, problems := address(p.Submission, p.opened)
	if b.trimmed(p.Key) {
		problems = problem.Of("id", events.CodeConflict, "a request with this source and id was already answered, and its outcome has made room for newer ones: this repeat has no effect")
	}
	decision := validate.Decision{Problems: problems}
	if len(problems) == 0 {
		if decision, err = b.carryOut(ctx, p.Caller, request, p.cause()); err != nil {
			return false, err
		}
	}
	p.Event, err = encodeOutcome(withDecision(p.blankOutcome(), decision), p.cause())
	p.New = true
	return len(decision.Problems) == 0 && decision.What != "", err
}

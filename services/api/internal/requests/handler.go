// Package requests carries out requests, whichever transport brought them: it
// has them validated, writes the resource, and stores the outcome exactly once.
package requests

import (
	"context"
	"encoding/json"
	"strings"
	"sync"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/identity/member"
	"github.com/metalbus/metalbus/internal/store/audit"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/secretstore"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/api/internal/envelope"
	"github.com/metalbus/metalbus/services/api/internal/validate"
)

// Handler is safe for concurrent use.
type Handler struct {
	Log         *eventlog.Log
	SecretStore *secretstore.Store
	JetStream   jetstream.JetStream
	Audit       *audit.Trail
	Rules       *validate.Rules
	CheckLease  func() error
	// Stamped is true if NATS has accounts, which name the sender of each request.
	Stamped bool
	// Stored is told of each piece of data that goes into the secret store.
	Stored func(user api.Owner, digest string, bytes int64)

	locks   sync.Map // tenant to *sync.Mutex
	streams sync.Map // tenant to the jetstream.Stream of its outcomes
}

// Submission is a request as it arrived. Only Tenant, Caller and Operator are trusted.
type Submission struct {
	Tenant   string
	Caller   member.Caller
	Operator bool
	// Kind and Name are what the request was addressed to.
	Kind, Name string
	Header     map[string][]string
	Body       []byte
	// Receipt is the same on each attempt at this submission, and is never that
	// of another, not even of a repeat.
	Receipt string
}

// Reply is the outcome of a submission.
type Reply struct {
	// Key is the outcome's events.OutcomeKey.
	Key string
	// Event is the outcome as a structured CloudEvent.
	Event []byte
	// New is false for a repeat. Storing a new outcome tells the subscribers.
	New bool
}

// Lock keeps the tenant's requests waiting until unlock is called. Quotas and
// rules between resources hold because each tenant has one writer at a time.
func (h *Handler) Lock(tenant string) (unlock func()) {
	stored, _ := h.locks.LoadOrStore(tenant, &sync.Mutex{})
	lock := stored.(*sync.Mutex)
	lock.Lock()
	return lock.Unlock
}

// Recall gives the outcome of a submission that has a source and an id, or nil
// while it has none. It needs no Rules, and no lease.
func (h *Handler) Recall(ctx context.Context, s Submission) (event []byte, err error) {
	p := newPending(s)
	p.digest = h.digest(s, p.opened)
	return h.recall(ctx, p)
}

func (h *Handler) recall(ctx context.Context, p *pending) ([]byte, error) {
	first, err := h.storedOutcome(ctx, p.Tenant, p.Key)
	if first == nil {
		return nil, err
	}
	if p.digest == "" || first.Header.Get(digestHeader) == p.digest {
		p.resumed = first.Header.Get(receiptHeader) == p.Receipt
		p.repeat = !p.resumed
		return first.Data, nil
	}
	outcome := p.blankOutcome()
	outcome.Errors = problem.Of("id", events.CodeConflict, "a different request with this source and id was already answered: give each request a new id")
	return encodeOutcome(outcome, p.cause())
}

func (p *pending) blankOutcome() events.Outcome {
	return events.Outcome{ID: envelope.Echo(p.opened.ID), Source: envelope.Echo(p.opened.Source), Kind: envelope.Echo(p.Kind), Name: envelope.Echo(p.Name)}
}

// Check says what would come of a request, as far as the view knows, and changes nothing.
func (h *Handler) Check(ctx context.Context, tenant, kind, name string, data []byte, readOnly bool) (answer events.Answer, err error) {
	target, problems := validate.Aim(tenant, kind, name)
	envelope.CheckSize(data, &problems)
	prev := h.Log.Peek(target.Key())
	// Whether a text would change the resource tells whether it is the stored one.
	if readOnly && len(problems) == 0 && prev.Exists() && len(kinds.Digests(prev.Object)) > 0 {
		problems.Add("metadata.name", events.CodeForbidden, "%s holds secret text, so a dry run of it needs credentials that are not read-only", target)
	}
	decision := validate.Decision{Problems: problems}
	if len(problems) == 0 {
		if decision, err = h.decide(ctx, validate.Request{Target: target, Data: data}, prev, "", readOnly); err != nil {
			return answer, err
		}
		decision = h.guardLogins(member.CallerOf(ctx), prev.Object, decision)
	}
	answer.Outcome = new(withDecision(events.Outcome{Kind: envelope.Echo(strings.ToLower(kind)), Name: envelope.Echo(name)}, decision))
	if len(decision.Problems) == 0 {
		answer.Object, err = json.Marshal(decision.Object)
	}
	return answer, err
}

// address reads what is asked of which resource. The event's type must agree with the subject.
func address(s Submission, opened envelope.Envelope) (validate.Request, problem.List) {
	target, misaimed := validate.Aim(s.Tenant, s.Kind, s.Name)
	request := validate.Request{Target: target, Operator: s.Operator, CreateOnly: len(s.Header[events.CreateOnlyHeader]) > 0, Data: opened.Data}
	problems := append(opened.Problems, misaimed...)
	if misaimed.Has("kind") || opened.Type == "" {
		return request, problems
	}
	if s.Kind != target.Kind.Token() {
		problems.Add("kind", events.CodeInvalid, "a subject has the kind in lower case: %s", target.Kind.Token())
	}
	for _, what := range []events.What{events.Requested, events.PatchRequested, events.ActionRequested, events.DeletionRequested} {
		if opened.Type == events.Type(target.Kind, what) {
			request.What = what
			return request, problems
		}
	}
	problems.Add("type", events.CodeInvalid, "must be %s on this subject, or end in .patch-requested, .action-requested or .deletion-requested", events.Type(target.Kind, events.Requested))
	return request, problems
}

func withDecision(outcome events.Outcome, decision validate.Decision) events.Outcome {
	outcome.Errors = append([]events.FieldError{}, decision.Problems...)
	if len(decision.Problems) == 0 {
		meta := decision.Object.Head().Metadata
		outcome.Result, outcome.UID, outcome.Generation = decision.Result, meta.UID, meta.Generation
		outcome.Warnings = decision.Warnings
	}
	return outcome
}

package web

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/routes"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/api/internal/envelope"
	"github.com/metalbus/metalbus/services/api/internal/requests"
	"github.com/metalbus/metalbus/services/api/internal/validate"
)

const (
	storeTimeout = 10 * time.Second
	// outcomePoll bounds the delay when word of an outcome is lost.
	outcomePoll = time.Second
)

// verdict is what came of a request that is stored.
type verdict struct {
	pending events.Pending
	// event is nil while the request is undecided.
	event   *events.Event
	outcome events.Outcome
}

// submit stores a CloudEvent in the tenant's stream, and waits for its outcome.
// A rejection is an error. What has no id to be answered by, or no subject to
// be stored on, is refused here.
func (s *server) submit(c *call, kind, name string, header nats.Header, body []byte) (verdict, error) {
	if err := s.allow(c, api.RoleEditor); err != nil {
		return verdict{}, err
	}
	opened := envelope.Open(header, body)
	if len(opened.Problems) > 0 {
		return verdict{}, badCall(opened.Problems)
	}
	target, problems := validate.Aim(c.tenant, kind, name)
	if len(problems) > 0 {
		return verdict{}, badCall(problems)
	}
	request := requests.Submission{Tenant: c.tenant, Caller: c.caller, Operator: c.who.Operator, Kind: target.Kind.Token(), Name: name, Header: header, Body: body}
	v := verdict{pending: events.Pending{Source: opened.Source, ID: opened.ID, Key: events.OutcomeKey(opened.Source, opened.ID, request.Operator)}}

	answered := reconcile.NewSignal()
	live, err := s.NATS.Subscribe(events.OutcomeSubject(c.tenant, v.pending.Key), func(*nats.Msg) { answered.Raise() })
	if err != nil {
		return v, err
	}
	defer live.Unsubscribe() //nolint:errcheck // fails only on a connection that is closed
	if err := s.store(c, request); err != nil {
		return v, err
	}
	event := s.awaitOutcome(c.Context(), request, answered)
	if event == nil {
		return v, nil
	}
	if err = json.Unmarshal(event, &v.event); err == nil {
		err = json.Unmarshal(v.event.Data, &v.outcome)
	}
	if len(v.outcome.Errors) > 0 {
		return v, rejected(v.outcome.Errors)
	}
	return v, err
}

func (s *server) store(c *call, request requests.Submission) error {
	if err := s.stillAllowed(c); err != nil {
		return err
	}
	subject := events.RequestSubject
	if request.Operator {
		subject = events.OperatorSubject
	}
	ctx, cancel := context.WithTimeout(c.Context(), storeTimeout)
	defer cancel()
	_, err := s.JetStream.PublishMsg(ctx, &nats.Msg{Subject: c.caller.Stamp(subject(request.Tenant, request.Kind, request.Name)), Header: request.Header, Data: request.Body})
	var refused *jetstream.APIError
	switch {
	case err == nil:
		return nil
	case errors.As(err, &refused) && strings.Contains(refused.Description, "maximum bytes"): // it has no code of its own
		return refuse("", events.CodeTooManyRequests, "too many of the tenant's requests are waiting, so this one was not stored: send it again later")
	}
	return refuse("", events.CodeUnavailable, "the request was not acknowledged, and may or may not be stored: send it again, with the same id or Idempotency-Key")
}

// awaitOutcome gives nil if patience ends first. It reads the stored outcome,
// since a live one may be that of another request with the same id.
func (s *server) awaitOutcome(ctx context.Context, request requests.Submission, answered reconcile.Signal) []byte {
	ctx, cancel := context.WithTimeout(ctx, s.Patience)
	defer cancel()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-answered:
		case <-time.After(outcomePoll):
		}
		if event, err := s.Requests.Recall(ctx, request); event != nil && err == nil {
			return event
		}
	}
}

// writePending says that a request is stored, and where its outcome will be.
func writePending(c *call, v verdict) {
	c.w.Header().Set("Location", routes.TenantPath(c.tenant)+"/requests/"+v.pending.Key)
	writeJSON(c.w, http.StatusAccepted, v.pending)
}

// accepted gives the status of an accepted request, and names what it created.
func accepted(c *call, target validate.Target, outcome events.Outcome) int {
	if outcome.Result != events.ResultCreated {
		return http.StatusOK
	}
	c.w.Header().Set("Location", routes.TenantPath(c.tenant)+"/"+target.Kind.Plural()+"/"+target.Name)
	return http.StatusCreated
}

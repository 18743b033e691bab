package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
)

// maxRequest is the size beyond which a request is rejected, whatever its id.
const maxRequest = 512 << 10

// Option sets an attribute of a request.
type Option func(*draft)

// draft is a request before it is sent.
type draft struct {
	events.Event
	header   nats.Header
	chosenID bool
}

// CreateOnly has the request rejected with CodeConflict if the resource exists.
func CreateOnly() Option { return func(d *draft) { d.header.Set(events.CreateOnlyHeader, "true") } }

// WithSource names who asks. The default is "/metalbus/client".
func WithSource(source string) Option { return func(d *draft) { d.Source = source } }

// WithID sets the request's id, which is random by default. A request that
// repeats a source and an id gets the first outcome again, and has no effect.
// With another body it is rejected.
func WithID(id string) Option { return func(d *draft) { d.ID, d.chosenID = id, true } }

// WithCause says why one of Metalbus's own services asks. From any other login it is ignored.
func WithCause(cause string) Option { return func(d *draft) { d.Cause = cause } }

// WithTraceParent sets the W3C trace context that the resulting events carry.
func WithTraceParent(traceParent string) Option {
	return func(d *draft) { d.TraceParent = traceParent }
}

// Apply creates or updates o, and returns once that is accepted. Where
// metadata.uid and metadata.generation are set, they are preconditions.
func (c *Client) Apply(ctx context.Context, o api.Object, options ...Option) (events.Outcome, error) {
	return c.request(ctx, api.KindOf(o), o.Head().Metadata.Name, events.Requested, o, options)
}

// ApplyJSON is Apply for a resource that is sent as it stands. Without a spec
// it changes only metadata.
func (c *Client) ApplyJSON(ctx context.Context, kind api.Kind, name string, data json.RawMessage, options ...Option) (events.Outcome, error) {
	return c.request(ctx, kind, name, events.Requested, data, options)
}

// Check is a dry run of ApplyJSON.
func (c *Client) Check(ctx context.Context, kind api.Kind, name string, data json.RawMessage) (events.Outcome, error) {
	outcome, _, err := c.Preview(ctx, kind, name, data)
	return outcome, err
}

// Preview is Check, and also gives the resource as it would be stored, with its
// defaults and with digests for its secret text.
func (c *Client) Preview(ctx context.Context, kind api.Kind, name string, data json.RawMessage) (events.Outcome, json.RawMessage, error) {
	if err := c.checkTarget(kind, name); err != nil {
		return events.Outcome{}, nil, err
	}
	answer, err := c.ask(ctx, events.QueryCheck, events.Question{Kind: kind.Token(), Name: name, Request: data})
	if err != nil {
		return events.Outcome{}, nil, err
	}
	if answer.Outcome == nil {
		return events.Outcome{}, nil, errors.New("the answer to a dry run holds no outcome")
	}
	return *answer.Outcome, answer.Object, rejection(*answer.Outcome)
}

// RemoveAnnotation removes one annotation from the resource that has o's uid.
func (c *Client) RemoveAnnotation(ctx context.Context, o api.Object, key string, options ...Option) (events.Outcome, error) {
	meta := o.Head().Metadata
	change := map[string]any{"annotations": map[string]any{key: nil}}
	if meta.UID != "" {
		change["uid"] = meta.UID
	}
	return c.request(ctx, api.KindOf(o), meta.Name, events.Requested, map[string]any{"metadata": change}, options)
}

// Patch changes the fields that patch gives, which is encoded as a JSON merge patch.
// No other change can come between its reading and its writing.
func (c *Client) Patch(ctx context.Context, kind api.Kind, name string, patch any, options ...Option) (events.Outcome, error) {
	return c.request(ctx, kind, name, events.PatchRequested, patch, options)
}

// Act starts, stops or restarts an instance, or acts on a host.
func (c *Client) Act(ctx context.Context, kind api.Kind, name string, action events.ActionRequest, options ...Option) (events.Outcome, error) {
	return c.request(ctx, kind, name, events.ActionRequested, action, options)
}

// Delete requests a deletion, and returns once that is accepted.
func (c *Client) Delete(ctx context.Context, kind api.Kind, name string, how events.DeletionRequest, options ...Option) (events.Outcome, error) {
	return c.request(ctx, kind, name, events.DeletionRequested, how, options)
}

func (c *Client) request(ctx context.Context, kind api.Kind, name string, what events.What, data any, options []Option) (events.Outcome, error) {
	if err := c.checkTarget(kind, name); err != nil {
		return events.Outcome{}, err
	}
	if c.readOnly {
		refusal := events.FieldError{Code: events.CodeForbidden, Message: "these credentials are read-only"}
		return events.Outcome{}, &RejectedError{Kind: kind.Token(), Name: name, Errors: []events.FieldError{refusal}}
	}
	event := draft{header: nats.Header{"Content-Type": {events.ContentType}}}
	var err error
	if event.Event, err = events.New("/metalbus/client", events.Type(kind, what), data); err != nil {
		return events.Outcome{}, err
	}
	// A repeat must have the same body, so it carries no time.
	event.Time = time.Time{}
	for _, option := range options {
		option(&event)
	}
	if event.ID == "" || event.Source == "" {
		return events.Outcome{}, errors.New("a request's id and source cannot be empty")
	}
	ctx, cancel := bounded(ctx)
	defer cancel()
	body, err := json.Marshal(event.Event)
	if err != nil {
		return events.Outcome{}, err
	}
	question := events.Question{Key: events.OutcomeKey(event.Source, event.ID, c.operator)}
	// Another request may have the same id, and so an outcome with the same key.
	if event.chosenID && len(body) <= maxRequest {
		question.Kind, question.Name, question.Request = kind.Token(), name, body
	}
	live, stop, err := c.listen(events.OutcomeSubject(c.tenant, question.Key), 1)
	if err != nil {
		return events.Outcome{}, err
	}
	defer stop()
	if err := c.store(ctx, kind, name, event.header, body); HasCode(err, events.CodeForbidden) {
		return events.Outcome{}, err
	} else if err != nil {
		return events.Outcome{}, fmt.Errorf("%s %s: the request was not acknowledged: %w", kind.Token(), name, err)
	}
	outcome, err := c.awaitOutcome(ctx, question, live)
	if err != nil {
		return outcome, fmt.Errorf("%s %s: %w; the api service will still handle it (source %s, id %s): %w",
			kind.Token(), name, ErrNoOutcome, event.Source, event.ID, err)
	}
	outcome.Kind, outcome.Name = cmp.Or(outcome.Kind, kind.Token()), cmp.Or(outcome.Name, name)
	return outcome, rejection(outcome)
}

// store publishes the request until a stream acknowledges it. It may be stored
// twice, which has the effect of once.
func (c *Client) store(ctx context.Context, kind api.Kind, name string, header nats.Header, body []byte) error {
	subject := events.RequestSubject
	if c.operator {
		subject = events.OperatorSubject
	}
	msg := &nats.Msg{Subject: subject(c.tenant, kind.Token(), name), Header: header, Data: body}
	return c.call(ctx, msg, func(reply []byte) error {
		var ack struct {
			Stream string         `json:"stream"`
			Error  *nats.APIError `json:"error"`
		}
		err := json.Unmarshal(reply, &ack)
		switch {
		case ack.Error != nil && ack.Error.Code >= 500:
			return passingError{ack.Error}
		case ack.Error != nil && ack.Error.Code == http.StatusForbidden:
			return &RejectedError{Kind: kind.Token(), Name: name, Errors: []events.FieldError{{Code: events.CodeForbidden, Message: ack.Error.Description}}}
		case ack.Error != nil:
			return ack.Error
		case err != nil || ack.Stream == "":
			return errors.New("the reply is no stream's acknowledgement")
		}
		return nil
	})
}

// awaitOutcome takes a live outcome as it is, unless the question has the request to hold it against.
func (c *Client) awaitOutcome(ctx context.Context, question events.Question, live <-chan *nats.Msg) (outcome events.Outcome, err error) {
	var event *events.Event
	for event == nil {
		select {
		case <-ctx.Done():
			return outcome, ctx.Err()
		case msg := <-live:
			if question.Request != nil {
				event = c.storedOutcome(ctx, question)
			} else if err := json.Unmarshal(msg.Data, &event); err != nil {
				return outcome, err
			}
		case <-time.After(pollInterval):
			event = c.storedOutcome(ctx, question)
		}
	}
	err = json.Unmarshal(event.Data, &outcome)
	return outcome, err
}

// storedOutcome gives nil if there is none, or no answer.
func (c *Client) storedOutcome(ctx context.Context, question events.Question) *events.Event {
	ctx, cancel := context.WithTimeout(ctx, pollInterval)
	defer cancel()
	answer, _ := c.ask(ctx, events.QueryOutcome, question) // the caller asks again
	return answer.Event
}

func rejection(outcome events.Outcome) error {
	if len(outcome.Errors) == 0 {
		return nil
	}
	return &RejectedError{Kind: outcome.Kind, Name: outcome.Name, Errors: outcome.Errors}
}

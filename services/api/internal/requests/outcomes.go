package requests

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/document"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/quorum"
	"github.com/metalbus/metalbus/internal/store/tenantstreams"
	"github.com/metalbus/metalbus/services/api/internal/envelope"
)

const digestHeader = "Metalbus-Request-Digest"

// digest tells a repeat from another request with the same id. A sender's
// retry may have a new time or trace, another content mode, or its members in
// another order. It is keyed because the body may hold secrets.
func (h *Handler) digest(s Submission, opened envelope.Envelope) string {
	body := s.Body
	if problems := opened.Problems; len(problems) == 0 {
		body = opened.Data
		if data := document.Parse("data", body, &problems); len(problems) == 0 {
			body, _ = json.Marshal(data) // it was JSON a moment ago
		}
	}
	return h.SecretStore.Digest(s.Tenant, fmt.Appendf(nil, "request %q %q %q %s", s.Kind, s.Name, opened.Type, body))
}

func encodeOutcome(outcome events.Outcome, cause eventlog.Cause) ([]byte, error) {
	eventType := events.TypeAccepted
	if len(outcome.Errors) > 0 {
		eventType = events.TypeRejected
	}
	event, err := events.New("/metalbus/"+service.API, eventType, outcome)
	if err != nil {
		return nil, err
	}
	event.CorrelationID, event.TraceParent, event.Auth = outcome.ID, cause.TraceParent, cause.Auth
	if resource.IsName(outcome.Name) {
		event.Subject = outcome.Name
	}
	return json.Marshal(event)
}

func (h *Handler) storeOutcome(ctx context.Context, p *pending) error {
	_, err := h.Log.Append(ctx, &nats.Msg{
		Subject: tenantstreams.OutcomeSubject(p.Tenant, p.Key),
		Header:  nats.Header{"Content-Type": {events.ContentType}, digestHeader: {p.digest}, receiptHeader: {p.Receipt}},
		Data:    p.Event,
	}, 0)
	return err
}

// storedOutcome gives nil if the request has none.
func (h *Handler) storedOutcome(ctx context.Context, tenant, key string) (*jetstream.RawStreamMsg, error) {
	stream, known := h.streams.Load(tenant)
	if !known {
		ctx, cancel := quorum.Bound(ctx)
		defer cancel()
		var err error
		if stream, err = h.JetStream.Stream(ctx, tenantstreams.OutcomeStream(tenant)); err != nil {
			return nil, fmt.Errorf("open the outcomes of tenant %s: %w", tenant, err)
		}
		h.streams.Store(tenant, stream)
	}
	msg, err := quorum.Last(ctx, h.JetStream, stream.(jetstream.Stream), tenantstreams.OutcomeSubject(tenant, key))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read an outcome of tenant %s: %w", tenant, err)
	}
	return msg, nil
}

// Outcome returns the stored outcome with the question's key, or nil. If the
// question has the request too, and the outcome is another's, it gives the
// rejection that the request gets.
func (h *Handler) Outcome(ctx context.Context, tenant string, q events.Question) (*events.Event, error) {
	p := newPending(Submission{Tenant: tenant, Kind: q.Kind, Name: q.Name, Body: q.Request})
	if p.Key = q.Key; q.Request != nil {
		p.digest = h.digest(p.Submission, p.opened)
	}
	data, err := h.recall(ctx, p)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, nil
	}
	if data == nil {
		return nil, err
	}
	var event events.Event
	return &event, json.Unmarshal(data, &event)
}

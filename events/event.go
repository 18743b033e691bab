// Package events holds Metalbus's wire protocol: subjects, event types, the
// CloudEvent envelope, request outcomes and queries.
package events

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/metalbus/metalbus/pkg/api"
)

// ContentType is the Content-Type header of a structured CloudEvent.
const ContentType = "application/cloudevents+json"

// CreateOnlyHeader, on a request's NATS message, has the request rejected with
// CodeConflict if its resource exists.
const CreateOnlyHeader = "Metalbus-Create-Only"

// Event is a CloudEvent 1.0 in its structured JSON form.
type Event struct {
	SpecVersion     string    `json:"specversion"`
	ID              string    `json:"id"`
	Source          string    `json:"source"`
	Type            string    `json:"type"`
	Subject         string    `json:"subject,omitempty"`
	Time            time.Time `json:"time,omitzero"`
	DataContentType string    `json:"datacontenttype,omitempty"`
	// CorrelationID is the id of the request behind the event.
	CorrelationID string `json:"correlationid,omitempty"`
	// TraceParent is that request's W3C trace context.
	TraceParent string `json:"traceparent,omitempty"`
	Auth
	// Summary says in one line, for people, what is new in a progressed event. It is
	// absent if neither the phase nor a condition has changed.
	Summary string `json:"summary,omitempty"`
	// Cursor is opaque. A replay from it starts with the event after this one.
	Cursor string          `json:"cursor,omitempty"`
	Data   json.RawMessage `json:"data,omitempty"`
}

// New returns an event with a new id and data encoded as JSON.
func New(source, eventType string, data any) (Event, error) {
	encoded, err := json.Marshal(data)
	if err != nil {
		return Event{}, fmt.Errorf("encode the data of %s: %w", eventType, err)
	}
	return Event{
		SpecVersion: "1.0", ID: uuid.NewString(), Source: source, Type: eventType,
		Time: time.Now().UTC(), DataContentType: "application/json", Data: encoded,
	}, nil
}

// Kind returns the <kind> of the type io.metalbus.<kind>.<what>.
func (e Event) Kind() string {
	kind, _, _ := strings.Cut(strings.TrimPrefix(e.Type, typePrefix), ".")
	return kind
}

// What returns the <what> of the type io.metalbus.<kind>.<what>.
func (e Event) What() What {
	_, what, _ := strings.Cut(strings.TrimPrefix(e.Type, typePrefix), ".")
	return What(what)
}

// Object decodes the resource that a status event carries.
func (e Event) Object() (api.Object, error) {
	kind, ok := api.LookupKind(e.Kind())
	if !ok {
		return nil, fmt.Errorf("event type %q carries no known kind", e.Type)
	}
	o := kind.New()
	if err := json.Unmarshal(e.Data, o); err != nil {
		return nil, fmt.Errorf("decode the data of %s: %w", e.Type, err)
	}
	return o, nil
}

package eventlog

import (
	"context"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/events"
)

// Cause is the request behind an event. Later events of the resource keep it.
type Cause struct {
	CorrelationID string
	TraceParent   string
	events.Auth
	// Request is "<outcome key>-<receipt>" of the last request that changed the
	// resource, by which api knows a request that it applied before a crash.
	Request string
}

// Onward is the cause for the writes to other resources that follow from c.
func (c Cause) Onward() Cause {
	c.Request = ""
	return c
}

type causeKey struct{}

// WithCause makes writes under ctx name c as their cause.
func WithCause(ctx context.Context, c Cause) context.Context {
	return context.WithValue(ctx, causeKey{}, c)
}

func (l *Log) causeAfter(ctx context.Context, prev *Entry, what events.What) Cause {
	cause, ok := ctx.Value(causeKey{}).(Cause)
	if !ok {
		cause = prev.Cause
	}
	if cause.Request == "" {
		cause.Request = prev.Cause.Request
	}
	switch {
	case what == events.RemediationRequested:
		cause.Auth = events.ServiceAuth(l.service, "remediation")
	case cause.CorrelationID == "" && cause.Cause == "":
		// What nobody asked for is the doing of whichever service writes it.
		cause.Auth = events.ServiceAuth(l.service, "")
	}
	return cause
}

// observations follow from no request. Each names the service that made it, and
// leaves the events after it to whoever asked last.
var observations = []events.What{events.HealthChanged, events.Expiring, events.Vanished, events.DriftFound}

type envelope struct {
	events.Event
	Request string `json:"requestkey,omitempty"`
	// Asked is, on an observation, the type, id and cause of who asked last.
	Asked string `json:"asked,omitempty"`
}

func (l *Log) envelopeOf(event events.Event, cause Cause) envelope {
	event.CorrelationID, event.TraceParent, event.Auth = cause.CorrelationID, cause.TraceParent, cause.Auth
	e := envelope{Event: event, Request: cause.Request}
	if slices.Contains(observations, event.What()) {
		e.Auth, e.Asked = events.ServiceAuth(l.service, ""), cause.AuthType+" "+cause.AuthID+" "+cause.Cause
	}
	return e
}

func (e envelope) cause() Cause {
	cause := Cause{CorrelationID: e.CorrelationID, TraceParent: e.TraceParent, Auth: e.Auth, Request: e.Request}
	if asked := strings.SplitN(e.Asked, " ", 3); len(asked) == 3 {
		cause.Auth = events.Auth{AuthType: asked[0], AuthID: asked[1], Cause: asked[2]}
	}
	return cause
}

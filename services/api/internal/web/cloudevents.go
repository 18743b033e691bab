package web

import (
	"cmp"
	"encoding/json"
	"mime"
	"net/http"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/api/internal/envelope"
	"github.com/metalbus/metalbus/services/api/internal/validate"
)

// request takes a CloudEvent, structured or binary, and answers with its outcome.
func (s *server) request(c *call) error {
	if _, err := c.createOnly(); err != nil {
		return err
	}
	header, err := eventHeader(c.Header)
	if err != nil {
		return err
	}
	body, err := c.body()
	if err != nil {
		return err
	}
	kind, name := cmp.Or(c.route.Kind.Token(), c.PathValue("kind")), c.PathValue("name")
	switch opened := envelope.Open(header, body); {
	case name == "":
		if kind, name, err = addressee(opened); err != nil {
			return err
		}
	case resource.IsName(opened.Subject) && opened.Subject != name: // an event about one resource must not delete another
		return refuse("subject", events.CodeInvalid, "names %s, but the path names %s", opened.Subject, problem.Shown(name))
	}
	v, err := s.submit(c, kind, name, header, body)
	switch {
	case err != nil:
		return err
	case v.event == nil:
		writePending(c, v)
	default:
		target, _ := validate.Aim(c.tenant, kind, name) // it was accepted
		writeBody(c.w, accepted(c, target, v.outcome), events.ContentType, v.event)
	}
	return nil
}

// eventHeader keeps only what belongs to the event: never the token, and
// nothing that JetStream would obey.
func eventHeader(given http.Header) (nats.Header, error) {
	header := nats.Header{}
	for name, values := range given {
		attribute, isAttribute := strings.CutPrefix(strings.ToLower(name), "ce-")
		switch {
		case isAttribute:
			// NATS's binding encodes as HTTP's does, so the value travels on as it came.
			value := strings.Join(values, ",")
			if _, ok := envelope.DecodeHeader(value); !ok {
				return nil, refuse(problem.Field("", attribute), events.CodeMalformed, "%s", envelope.HeaderRule)
			}
			header.Set(name, value)
		case name == "Traceparent", name == "Content-Type" && !isDefaultType(values[0]):
			header.Set(name, values[0])
		}
	}
	return header, nil
}

// isDefaultType is true of what curl and browsers send when they are told no type.
func isDefaultType(contentType string) bool {
	media, _, _ := mime.ParseMediaType(contentType) // the envelope refuses what cannot be read
	return media == "application/x-www-form-urlencoded" || media == "text/plain"
}

// addressee finds the resource of an event whose path does not name it.
func addressee(opened envelope.Envelope) (kind, name string, err error) {
	if len(opened.Problems) > 0 {
		return "", "", badCall(opened.Problems)
	}
	kind = events.Event{Type: opened.Type}.Kind()
	if _, known := api.LookupKind(kind); !known {
		return "", "", refuse("type", events.CodeInvalid, "must be io.metalbus.<kind>.requested or io.metalbus.<kind>.deletion-requested, with a kind such as instance")
	}
	var data struct{ Metadata struct{ Name string } }
	_ = json.Unmarshal(opened.Data, &data) // the data's faults belong in the outcome
	if name = cmp.Or(opened.Subject, data.Metadata.Name); name == "" {
		return "", "", refuse("subject", events.CodeRequired, "name the resource in subject or in data.metadata.name")
	}
	return kind, name, nil
}

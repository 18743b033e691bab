// Package envelope opens a CloudEvent, structured or binary, from headers and a
// body that any transport may have carried.
package envelope

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"maps"
	"mime"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/cloudevents/sdk-go/v2/types"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/document"
	"github.com/metalbus/metalbus/internal/control/problem"
)

const (
	// MaxBytes bounds a request's body.
	MaxBytes = 512 << 10
	// maxScanned is how far an oversized request is searched for its id. It is
	// NATS's default max_payload, which a cluster may have raised to 64 MiB.
	maxScanned = 1 << 20
	// maxAttribute bounds each attribute, since outcomes and events repeat some.
	maxAttribute = 1024
)

// Envelope is as much of a request as could be read.
type Envelope struct {
	ID, Source, Type, Subject string
	// TraceParent is empty unless it is well formed.
	TraceParent string
	// Cause is what the sender gives as its reason, if that is a short line.
	Cause    string
	Data     []byte
	Problems problem.List
}

var traceParent = regexp.MustCompile(`^[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$`)

// CheckSize refuses a body that is over the limit.
func CheckSize(body []byte, problems *problem.List) {
	if len(body) > MaxBytes {
		problems.Add("", events.CodeTooLarge, "the request has %d bytes; the limit is 512 KiB", len(body))
	}
}

// Open reads a request. Header names may have any letter case.
func Open(header map[string][]string, body []byte) Envelope {
	var e Envelope
	CheckSize(body, &e.Problems)
	body = bytes.TrimPrefix(body[:min(len(body), maxScanned)], []byte("\ufeff"))
	plain, attributes := splitHeader(header)
	readable := true
	if len(attributes) == 0 || strings.HasPrefix(strings.ToLower(plain["content-type"]), "application/cloudevents") {
		attributes, readable = e.structured(body)
	} else {
		e.decodeHeaders(attributes)
		e.Data = bytes.TrimSpace(body)
		if contentType := plain["content-type"]; contentType != "" {
			attributes["datacontenttype"] = contentType
		}
	}
	if readable {
		e.check(attributes)
	}
	e.ID, e.Source, e.Type, e.Subject = attributes["id"], attributes["source"], attributes["type"], attributes["subject"]
	e.Cause = Echo(attributes["cause"])
	for _, trace := range []string{plain["traceparent"], attributes["traceparent"]} {
		if traceParent.MatchString(trace) {
			e.TraceParent = trace
		}
	}
	return e
}

// Echo returns an attribute or a subject's token as an outcome may repeat it:
// whole, or not at all if it is no line of text, and so may be a pasted file.
func Echo(text string) string {
	if len(text) > maxAttribute || !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		return ""
	}
	return text
}

func splitHeader(header map[string][]string) (plain, attributes map[string]string) {
	plain, attributes = map[string]string{}, map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(header)) {
		value := strings.Join(header[name], ",")
		if attribute, ok := strings.CutPrefix(strings.ToLower(name), "ce-"); ok {
			attributes[attribute] = value
		} else {
			plain[strings.ToLower(name)] = value
		}
	}
	return plain, attributes
}

// structured keeps the attributes that come before a fault, so that the
// outcome can name the request.
func (e *Envelope) structured(body []byte) (attributes map[string]string, readable bool) {
	attributes = map[string]string{}
	seen := map[string]bool{}
	stoppedAt, ok := eachMember(body, func(name string, value []byte) {
		field, text := problem.Field("", name), ""
		if seen[name] {
			e.Problems.Add(field, events.CodeInvalid, "is given twice")
		}
		if string(value) == "null" {
			return
		}
		seen[name] = true
		switch _, standard := wanted[name]; {
		case name == "data":
			e.Data = value
		case value[0] == '{' || value[0] == '[':
			e.Problems.Add(field, events.CodeInvalid, "is no CloudEvent attribute; the resource goes under data")
		case json.Unmarshal(value, &text) != nil && standard:
			e.Problems.Add(field, events.CodeInvalid, "must be a string")
		case name == "data_base64":
			var err error
			if e.Data, err = base64.StdEncoding.DecodeString(text); err != nil {
				e.Problems.Add(field, events.CodeMalformed, "is not base64")
			}
		default:
			attributes[name] = text
		}
	})
	if !ok {
		e.Problems.Add("", events.CodeMalformed, "the request is no CloudEvent: it has no ce- headers, and is not a JSON object (near byte %d)", stoppedAt)
	}
	if seen["data"] && seen["data_base64"] {
		e.Problems.Add("data_base64", events.CodeInvalid, "cannot be given together with data")
	}
	return attributes, ok
}

// eachMember walks a JSON object by tokens, which no depth of nesting stops.
func eachMember(body []byte, visit func(name string, value []byte)) (stoppedAt int64, ok bool) {
	d := json.NewDecoder(bytes.NewReader(body))
	d.UseNumber()
	if token, err := d.Token(); err != nil || token != json.Delim('{') {
		return 0, false
	}
	for d.More() {
		token, err := d.Token()
		name, isName := token.(string)
		start := d.InputOffset()
		if err != nil || !isName || skipValue(d) != nil {
			return d.InputOffset(), false
		}
		visit(name, bytes.TrimLeft(body[start:d.InputOffset()], ": \t\r\n"))
	}
	_, err := d.Token()
	return d.InputOffset(), err == nil && document.AtEnd(d)
}

func skipValue(d *json.Decoder) error {
	for depth := 0; ; {
		token, err := d.Token()
		switch token {
		case json.Delim('{'), json.Delim('['):
			depth++
		case json.Delim('}'), json.Delim(']'):
			depth--
		}
		if err != nil || depth == 0 {
			return err
		}
	}
}

// wanted says what each standard attribute must be. The SDK's own errors may
// quote the value.
var wanted = map[string]string{
	"specversion":     `"1.0"`,
	"id":              "text that is not blank",
	"source":          `a URI reference such as "my-script"`,
	"type":            "text that is not blank",
	"subject":         "text that is not blank",
	"time":            "an RFC 3339 time",
	"dataschema":      "an absolute URI",
	"datacontenttype": "application/json",
	"data_base64":     "base64",
}

func (e *Envelope) check(attributes map[string]string) {
	for _, name := range []string{"specversion", "id", "source", "type"} {
		if attributes[name] == "" {
			e.Problems.Add(name, events.CodeRequired, "is required in a CloudEvent")
		}
	}
	ce := event.New(event.CloudEventsVersionV1)
	for _, name := range slices.Sorted(maps.Keys(attributes)) {
		field, value := problem.Field("", name), attributes[name]
		_, standard := wanted[name]
		switch {
		case len(value) > maxAttribute:
			e.Problems.Add(field, events.CodeTooLarge, "is longer than %d bytes", maxAttribute)
		case Echo(value) != value:
			e.Problems.Add(field, events.CodeMalformed, "must be one line of UTF-8 text, without control characters")
		case !standard && !event.IsExtensionNameValid(name):
			e.Problems.Add(field, events.CodeInvalid, "is no CloudEvent attribute: their names have only letters and digits")
		case !set(&ce, name, value):
			e.Problems.Add(field, events.CodeInvalid, "must be %s", wanted[name])
		}
	}
	var invalid event.ValidationError
	if errors.As(ce.Validate(), &invalid) {
		for _, name := range slices.Sorted(maps.Keys(invalid)) {
			e.Problems.Add(name, events.CodeInvalid, "must be %s", wanted[name])
		}
	}
}

// set gives ce an attribute, for the SDK to validate.
func set(ce *event.Event, name, value string) (ok bool) {
	switch name {
	case "specversion":
		return value == event.CloudEventsVersionV1
	case "time":
		_, err := types.ParseTime(value)
		return err == nil
	case "datacontenttype":
		media, _, err := mime.ParseMediaType(value)
		return err == nil && (strings.HasSuffix(media, "/json") || strings.HasSuffix(media, "+json"))
	case "id":
		return ce.Context.SetID(value) == nil
	case "source":
		return ce.Context.SetSource(value) == nil
	case "type":
		return ce.Context.SetType(value) == nil
	case "subject":
		return ce.Context.SetSubject(value) == nil
	case "dataschema":
		return ce.Context.SetDataSchema(value) == nil
	}
	return true
}

package client

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
)

var (
	// ErrUnreachable means that NATS or the api service did not answer.
	ErrUnreachable = errors.New("cannot reach Metalbus")
	// ErrNoOutcome means that a request is stored and will be handled, but that
	// its outcome did not come in time. Repeat its source and id to learn it.
	ErrNoOutcome = errors.New("the request is stored, but no outcome came in time")
)

// RejectedError is a request or a query that was refused.
type RejectedError struct {
	// Kind is the kind's token. Kind and Name are empty for a query, and for
	// a name that is refused before it is sent.
	Kind, Name string
	Errors     []events.FieldError
}

// Error gives one line for each field error.
func (e *RejectedError) Error() string {
	prefix := ""
	if e.Name != "" {
		prefix = e.Kind + " " + e.Name + ": "
	}
	lines := make([]string, len(e.Errors))
	for i, fieldError := range e.Errors {
		if fieldError.Field == "name" && fieldError.Code == events.CodeNotFound {
			fieldError.Field = "" // it is a query's, which no manifest has
		}
		lines[i] = fmt.Sprintf("%s%s (%s)", prefix, fieldError, fieldError.Code)
	}
	return strings.Join(lines, "\n")
}

// HasCode reports whether err is a RejectedError with a field error of that code.
func HasCode(err error, code events.Code) bool {
	var rejected *RejectedError
	return errors.As(err, &rejected) &&
		slices.ContainsFunc(rejected.Errors, func(e events.FieldError) bool { return e.Code == code })
}

// FailedError is a resource that will not reach the goal that was waited for.
type FailedError struct {
	Kind, Name      string
	Reason, Message string
}

// Error implements error.
func (e *FailedError) Error() string {
	return fmt.Sprintf("%s %s failed: %s (%s)", e.Kind, e.Name, e.Message, e.Reason)
}

var dnsLabel = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)

// checkLabel keeps dots, blanks and wildcards out of subjects.
func checkLabel(field, value string) error {
	if dnsLabel.MatchString(value) {
		return nil
	}
	return &RejectedError{Errors: []events.FieldError{{
		Field: field, Code: events.CodeInvalid,
		Message: fmt.Sprintf("%.80q is not a DNS label: use up to 63 of a-z, 0-9 and '-', with a letter or digit at each end", value),
	}}}
}

func (c *Client) checkTarget(kind api.Kind, name string) error {
	if _, known := api.LookupKind(kind.Name); !known {
		return fmt.Errorf("%q is no kind of resource", kind.Name)
	}
	return errors.Join(checkLabel("metadata.tenant", c.tenant), checkLabel("metadata.name", name))
}

package events

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
)

// The types of a request's outcome.
const (
	TypeAccepted = typePrefix + "request.accepted"
	TypeRejected = typePrefix + "request.rejected"
)

// Outcome is the data of an accepted or rejected event.
type Outcome struct {
	// ID and Source are the request's.
	ID     string `json:"id"`
	Source string `json:"source"`
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	// Errors is empty if the request was accepted.
	Errors []FieldError `json:"errors"`
	// Warnings are what the sender of an accepted request should know.
	Warnings []FieldError `json:"warnings,omitempty"`
	// Result says what an accepted request did.
	Result Result `json:"result,omitempty"`
	// UID and Generation are the resource's after an accepted request.
	UID        string `json:"uid,omitempty"`
	Generation int64  `json:"generation,omitempty"`
}

// Result is what an accepted request did.
type Result string

// The values of Result.
const (
	ResultCreated   Result = "created"
	ResultUpdated   Result = "updated"
	ResultUnchanged Result = "unchanged"
	ResultDeleting  Result = "deleting"
)

// FieldError is one thing that is wrong with a request or a query.
type FieldError struct {
	// Field is a path such as spec.networkAttachments[1].subnet.
	Field   string `json:"field"`
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

// Error implements error.
func (e FieldError) Error() string {
	if e.Field == "" {
		return e.Message
	}
	return e.Field + ": " + e.Message
}

// Code classifies a FieldError.
type Code string

// The values of Code.
const (
	// CodeMalformed is not JSON, not UTF-8, or no CloudEvent.
	CodeMalformed Code = "Malformed"
	// CodeRequired means that a field is missing.
	CodeRequired Code = "Required"
	// CodeInvalid means that a field has a bad value.
	CodeInvalid Code = "Invalid"
	// CodeUnknownField means that a field is not known. The message names one
	// that is spelled nearly so, or else all that there are.
	CodeUnknownField Code = "UnknownField"
	// CodeImmutable means that the field cannot change, or needs a raised
	// reinstallTrigger.
	CodeImmutable Code = "Immutable"
	// CodeTooLarge is past one of the limits.
	CodeTooLarge Code = "TooLarge"
	// CodeConflict means that a precondition failed, the resource is being deleted
	// or clashes with another, or the request's id was used.
	CodeConflict Code = "Conflict"
	// CodeNotFound means that there is no such resource, tenant or digest.
	CodeNotFound Code = "NotFound"
	// CodeForbidden is for the operator only, against deletionProtection, or an
	// image URL that the operator does not allow.
	CodeForbidden Code = "Forbidden"
	// CodeQuotaExceeded means that the tenant has as many of the kind as it may. Its
	// defaults count, and so does what is still being deleted.
	CodeQuotaExceeded Code = "QuotaExceeded"
	// CodeDeprecated is only ever a warning: the image is deprecated, or there is a newer one.
	CodeDeprecated Code = "Deprecated"
	// CodeCursorExpired means that the events after a cursor are not all kept: list
	// again.
	CodeCursorExpired Code = "CursorExpired"
	// CodeUnavailable means that there is no answer just now: ask again. A stored
	// request is never rejected for a fault of Metalbus; it waits.
	CodeUnavailable Code = "Unavailable"
)

// OutcomeKey is the last token of the subject on which a request's outcome
// appears. operator is whether it was sent to an OperatorSubject.
func OutcomeKey(source, id string, operator bool) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%t %d %s%s", operator, len(source), source, id))
	return hex.EncodeToString(sum[:16])
}

// DeletionRequest is the data of a deletion-requested event. It may be absent.
type DeletionRequest struct {
	Metadata Preconditions `json:"metadata,omitzero"`
	// Force ends the deletion without confirmation from the hardware, and
	// quarantines what could not be confirmed. It is the operator's.
	Force bool `json:"force,omitempty"`
}

// ActionRequest is the data of an action-requested event.
type ActionRequest struct {
	Metadata Preconditions `json:"metadata,omitzero"`
	// Action is start, stop or restart for an instance. For a host it is cordon, uncordon,
	// accept, recover, resume, inspect or retire.
	Action string `json:"action"`
	// Force cuts the power of an instance without waiting for it to shut down.
	Force bool `json:"force,omitempty"`
}

// Preconditions must match the resource, where they are set.
type Preconditions struct {
	UID        string `json:"uid,omitempty"`
	Generation int64  `json:"generation,omitempty"`
}

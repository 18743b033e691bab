package events

import (
	"encoding/json"

	"github.com/metalbus/metalbus/pkg/api"
)

// ProblemContentType is the Content-Type header of a Problem.
const ProblemContentType = "application/problem+json"

// The values of Code that only HTTP gives.
const (
	// CodeUnauthorized means that the bearer token is missing, unknown, expired or
	// revoked. Only over HTTP.
	CodeUnauthorized Code = "Unauthorized"
	// CodeMethodNotAllowed means that the route does not take the method. Only over
	// HTTP.
	CodeMethodNotAllowed Code = "MethodNotAllowed"
	// CodeTooManyRequests is past a limit on calls or streams: try again later. Only
	// over HTTP.
	CodeTooManyRequests Code = "TooManyRequests"
)

// Problem is every error over HTTP, as RFC 9457 has it.
type Problem struct {
	// Type is always about:blank: Code tells problems apart.
	Type   string `json:"type"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	// Detail is Errors as one text.
	Detail string `json:"detail"`
	// Code is that of the first of Errors.
	Code   Code         `json:"code"`
	Errors []FieldError `json:"errors"`
}

// Identity is whom a bearer token stands for.
type Identity struct {
	Tenant   string `json:"tenant"`
	Operator bool   `json:"operator"`
	ReadOnly bool   `json:"readOnly"`
	// Member is the token's, and Role what the token may do.
	Member string   `json:"member"`
	Role   api.Role `json:"role"`
}

// Page is one answer to a list over HTTP.
type Page struct {
	Items []json.RawMessage `json:"items"`
	// Continue is set if there are more pages.
	Continue string `json:"continue,omitempty"`
	// Cursor is where to stream events from to miss no change to the list.
	Cursor string `json:"cursor"`
}

// Pending is a request that is stored and will be handled, but whose outcome
// did not come in time.
type Pending struct {
	Source string `json:"source"`
	ID     string `json:"id"`
	// Key is the OutcomeKey to ask for.
	Key string `json:"key"`
}

// Capacities is the answer to QueryCapacity over HTTP.
type Capacities struct {
	Capacity []Capacity `json:"capacity"`
}

// Findings is the answer to QueryFindings over HTTP.
type Findings struct {
	Findings []Finding `json:"findings"`
	// More is true if some were left out.
	More bool `json:"more"`
}

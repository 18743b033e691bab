package events

import (
	"encoding/json"
	"time"
)

// Query is a question that the api service answers, by request and reply. The
// request is a Question and the reply an Answer.
type Query string

// The values of Query.
const (
	// QueryGet takes Kind and Name, and gives Object and Cursor.
	QueryGet Query = "get"
	// QueryList takes Kind, and gives Items, Cursor and Next.
	QueryList Query = "list"
	// QueryReplay gives the Events after Cursor, oldest first, or all that are
	// kept if there is no cursor. Kind and Name narrow it.
	QueryReplay Query = "replay"
	// QueryOutcome takes Key, and gives the request's outcome as Event.
	QueryOutcome Query = "outcome"
	// QueryCheck takes Kind, Name and Request, and gives as Outcome what would
	// come of the request, and as Object what it would store. It changes nothing.
	QueryCheck Query = "check"
	// QueryFindings is the operator's. It gives the first Findings, the
	// critical ones before the rest, and More if there are others.
	QueryFindings Query = "findings"
	// QueryCapacity gives the Capacity of each host type.
	QueryCapacity Query = "capacity"
)

// Question is the body of a query.
type Question struct {
	Kind string `json:"kind,omitempty"`
	Name string `json:"name,omitempty"`
	// AllTenants widens the operator's list or replay to every tenant.
	AllTenants bool `json:"allTenants,omitempty"`
	// Labels narrows a list to resources that have them all.
	Labels map[string]string `json:"labels,omitempty"`
	Cursor string            `json:"cursor,omitempty"`
	// Page is the Next of the previous answer to the same list.
	Page string `json:"page,omitempty"`
	// Limit is the most items or events to give. An answer may hold fewer.
	Limit int          `json:"limit,omitempty"`
	Audit *AuditFilter `json:"audit,omitempty"`
	// Expect is the hash of an entry that the audit trail must have.
	Expect string       `json:"expect,omitempty"`
	Usage  *UsagePeriod `json:"usage,omitempty"`
	// Key is an OutcomeKey.
	Key string `json:"key,omitempty"`
	// Console is for the queries about a serial console.
	Console *ConsoleCall `json:"console,omitempty"`
	// Request is the data of a requested event, for a check. For an outcome it is
	// the whole structured event, to be told if its id was used for another.
	Request json.RawMessage `json:"request,omitempty"`
}

// Answer is the reply to a query.
type Answer struct {
	// Error is set if the query failed, and then nothing else is.
	Error        *FieldError       `json:"error,omitempty"`
	Object       json.RawMessage   `json:"object,omitempty"`
	Items        []json.RawMessage `json:"items,omitzero"`
	Entries      []AuditEntry      `json:"entries,omitzero"`
	Verification *Verification     `json:"verification,omitempty"`
	Usage        *Usage            `json:"usage,omitempty"`
	// Next is set if there are more pages.
	Next   string  `json:"next,omitempty"`
	Events []Event `json:"events,omitzero"`
	// More is true if a replay from Cursor has more events now, or if findings
	// were left out.
	More bool `json:"more,omitempty"`
	// Cursor is where to replay from to miss nothing after this answer.
	Cursor   string     `json:"cursor,omitempty"`
	Event    *Event     `json:"event,omitempty"`
	Outcome  *Outcome   `json:"outcome,omitempty"`
	Console  *Console   `json:"console,omitempty"`
	Findings []Finding  `json:"findings,omitzero"`
	Logins   []Login    `json:"logins,omitzero"`
	Capacity []Capacity `json:"capacity,omitzero"`
	Quota    *Quota     `json:"quota,omitempty"`
}

// Capacity counts the hosts of one type.
type Capacity struct {
	HostType string `json:"hostType"`
	// Free is how many the asker could get now, within its quota.
	Free int `json:"free"`
	// Reserved is how many of those are reserved for it.
	Reserved int `json:"reserved,omitempty"`
	// LimitedBy names the field of the Tenant's spec that keeps it from more.
	LimitedBy string `json:"limitedBy,omitempty"`
	// Total is told only to the operator.
	Total int `json:"total,omitempty"`
	// NotFree counts the others by their cause, such as "claimed" or "cordoned".
	// It is told only to the operator.
	NotFree map[string]int `json:"notFree,omitempty"`
}

// Finding is something that needs a person.
type Finding struct {
	// Subject says what it is about, such as "VLAN 104 on switch tor-1".
	Subject string `json:"subject"`
	// Reason is one word for programs, such as Quarantined.
	Reason   string   `json:"reason,omitempty"`
	Severity Severity `json:"severity,omitempty"`
	// Since is when it began, or else when it was first seen.
	Since   time.Time `json:"since,omitzero"`
	Problem string    `json:"problem"`
	Advice  string    `json:"advice"`
	// Action is the command that mends it, where there is one.
	Action string `json:"action,omitempty"`
}

// Severity is how soon a finding needs a person.
type Severity string

// The values of Severity.
const (
	// SeverityCritical is for data, isolation or service that is at risk now.
	SeverityCritical Severity = "critical"
	SeverityWarning  Severity = "warning"
)

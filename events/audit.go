package events

import (
	"encoding/json"
	"time"

	"github.com/metalbus/metalbus/pkg/api"
)

// The types of audit entries. A change to a resource has the type <kind>.<what>,
// such as instance.deleting.
const (
	AuditRequestRefused = "request.refused"
	AuditSignedIn       = "access.signed-in"
	AuditAccessIssued   = "access.issued"
	AuditAccessRevoked  = "access.revoked"
	AuditAccessRefused  = "access.refused"
	AuditConsoleOpened  = "console.opened"
	AuditConsoleClosed  = "console.closed"
	AuditKeyRotated     = "key.rotated"

	AuditHostClaimed     = "host.claimed"
	AuditHostWiped       = "host.wiped"
	AuditHostReleased    = "host.released"
	AuditHostQuarantined = "host.quarantined"
	AuditHostRecovered   = "host.recovered"

	AuditUsageStarted    = "usage.started"
	AuditUsageRelabelled = "usage.relabelled"
	AuditUsageStopped    = "usage.stopped"

	AuditCheckpoint = "trail.checkpoint"
	AuditExpired    = "trail.expired"
	AuditRestored   = "trail.restored"
	AuditDamaged    = "trail.damaged"
)

// The queries of the audit trail. Each answer may have a Next, also if it is empty.
const (
	// QueryAudit is an admin's. It takes Audit, and gives Entries.
	QueryAudit Query = "audit"
	// QueryVerify is for the operator's admin. It takes Expect, and its last answer has the Verification.
	QueryVerify Query = "verify"
	// QueryUsage takes Usage, and gives Usage.
	QueryUsage Query = "usage"
)

// AuditEntry is one entry of the audit trail.
type AuditEntry struct {
	// Number rises by exactly one with each entry of the whole trail.
	Number uint64    `json:"number"`
	Time   time.Time `json:"time"`
	Type   string    `json:"type"`
	// Tenant is whose part of the trail the entry is in. TenantUID tells it
	// from another tenant that had the name.
	Tenant    string `json:"tenant"`
	TenantUID string `json:"tenantUID,omitempty"`
	// Kind, Name and UID are the resource's. For a host's custody, that is the instance.
	Kind string `json:"kind,omitempty"`
	Name string `json:"name,omitempty"`
	UID  string `json:"uid,omitempty"`
	Host string `json:"host,omitempty"`
	// AuthID and AuthType say who asked, and Request is the id of the request.
	AuthID   string `json:"authid,omitempty"`
	AuthType string `json:"authtype,omitempty"`
	Request  string `json:"request,omitempty"`
	// Cause is why a service asked by itself, such as expiry.
	Cause string `json:"cause,omitempty"`
	// Service is the one that made the change.
	Service string   `json:"service,omitempty"`
	Message string   `json:"message,omitempty"`
	Changes []Change `json:"changes,omitempty"`
	// Wipe is the evidence of a wipe.
	Wipe  *api.Wipe `json:"wipe,omitempty"`
	Meter *Meter    `json:"meter,omitempty"`
	// Count is set on a summary: it stands for that many entries since Since,
	// and has the details of the last.
	Count int `json:"count,omitempty"`
	// Since is the start of what a summary counts, of usage that stops, or of
	// something that was under way before the trail began.
	Since time.Time `json:"since,omitzero"`
	// Found is true for a change that was not seen to happen, but found afterwards.
	Found bool `json:"found,omitempty"`
	// Carried are, in a checkpoint, the entries that began what is still under way.
	Carried []json.RawMessage `json:"carried,omitempty"`
	// Through is the number of the last entry that has expired.
	Through uint64 `json:"through,omitempty"`
	// Hash is the SHA-256, in hex, of the previous entry's hash and this entry's JSON without it.
	Hash string `json:"hash,omitempty"`
}

// Change is one field that a request changed. Long values are cut short, and
// those that may be secret are not kept.
type Change struct {
	Field string `json:"field"`
	From  string `json:"from,omitempty"`
	To    string `json:"to,omitempty"`
}

// Meter is what a resource counts as, while its clock runs.
type Meter struct {
	HostType string `json:"hostType,omitempty"`
	Address  string `json:"address,omitempty"`
	// Count is the number of hosts that a reservation holds, and otherwise 1.
	Count int `json:"count"`
	// Idle is how many of a reservation's hosts no instance has. ExpiresAt ends its hours.
	Idle      int               `json:"idle,omitempty"`
	ExpiresAt time.Time         `json:"expiresAt,omitzero"`
	Labels    map[string]string `json:"labels,omitempty"`
}

// AuditFilter narrows the trail to the entries that match all that is set.
type AuditFilter struct {
	// Since is included, and Until is not.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// Tenant is for the operator, who otherwise reads every tenant's part.
	Tenant string `json:"tenant,omitempty"`
	// Host with Since also gives the claim that was in force at that time.
	Host   string `json:"host,omitempty"`
	Member string `json:"member,omitempty"`
	Kind   string `json:"kind,omitempty"`
	Name   string `json:"name,omitempty"`
	// Type is an entry's type, or the part before its dot.
	Type string `json:"type,omitempty"`
}

// AuditPage is a part of the trail over HTTP.
type AuditPage struct {
	Entries []AuditEntry `json:"entries"`
	// Continue is set if there may be more, also when this page is empty.
	Continue string `json:"continue,omitempty"`
}

// Verification is what a check of the trail's chain has found.
type Verification struct {
	// First and Last are the numbers of the entries that are kept, and Hash is the last one's.
	First uint64 `json:"first"`
	Last  uint64 `json:"last"`
	Hash  string `json:"hash"`
	// Problems is empty if the trail is whole.
	Problems []string `json:"problems"`
}

// UsagePeriod asks for the usage from From up to, and without, To.
type UsagePeriod struct {
	From time.Time `json:"from"`
	// To is now if it is not set, or is still to come.
	To time.Time `json:"to,omitzero"`
	// Tenant is for the operator, who otherwise gets every tenant's usage.
	Tenant string `json:"tenant,omitempty"`
	// TotalsOnly leaves the lines out.
	TotalsOnly bool `json:"totalsOnly,omitempty"`
}

// Usage is what was used in a period.
type Usage struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	// CompleteFrom is set if the trail begins after From. Of the time before it,
	// only what was still under way then is counted.
	CompleteFrom time.Time `json:"completeFrom,omitzero"`
	// Damaged is true if entries of the period are missing or changed, so that the hours may be wrong.
	Damaged bool         `json:"damaged,omitempty"`
	Totals  []UsageTotal `json:"totals"`
	Lines   []UsageLine  `json:"lines"`
}

// UsageTotal sums up one tenant's lines of one kind and host type.
type UsageTotal struct {
	Tenant    string `json:"tenant"`
	TenantUID string `json:"tenantUID"`
	// Kind is instance, reservation or externalip.
	Kind     string  `json:"kind"`
	HostType string  `json:"hostType,omitempty"`
	Hours    float64 `json:"hours"`
	// IdleHours are those of a reservation's hours in which no instance had the host.
	IdleHours float64 `json:"idleHours,omitempty"`
}

// UsageLine is one unbroken run of a resource's clock, within the period.
type UsageLine struct {
	UsageTotal
	Name    string `json:"name"`
	UID     string `json:"uid"`
	Host    string `json:"host,omitempty"`
	Address string `json:"address,omitempty"`
	// Count multiplies the time from From to To, which gives Hours.
	Count int       `json:"count"`
	From  time.Time `json:"from"`
	To    time.Time `json:"to"`
	// Labels are the resource's at To.
	Labels map[string]string `json:"labels,omitempty"`
}

// Add takes in the next page of a report, which may be nil.
func (u *Usage) Add(page *Usage) {
	if page == nil {
		return
	}
	if u.Totals == nil {
		*u = *page
		return
	}
	u.Totals, u.Lines = append(u.Totals, page.Totals...), append(u.Lines, page.Lines...)
}

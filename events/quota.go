package events

// QueryQuota gives the tenant's Quota.
const QueryQuota Query = "quota"

// Quota is what a tenant may have, and what it has.
type Quota struct {
	// Kinds has an entry for each kind of resource that a tenant can make.
	Kinds []Allowance `json:"kinds"`
	// Hosts has one for each host type that the tenant uses, or has a quota or a reservation of.
	Hosts []Allowance `json:"hosts"`
	// Storage is in bytes, and leaves out history, which makes room.
	Storage Allowance `json:"storage"`
	// Audit is the tenant's part of the audit trail, in bytes.
	Audit Allowance `json:"audit,omitzero"`
}

// Allowance is one limit, and its use.
type Allowance struct {
	// Name is that of the kind or the host type.
	Name string `json:"name,omitempty"`
	// Limit is absent if there is none.
	Limit *int64 `json:"limit,omitempty"`
	Used  int64  `json:"used"`
	// Reserved counts the hosts that reservations hold for the tenant, in use or not.
	Reserved int `json:"reserved,omitempty"`
}

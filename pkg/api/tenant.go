package api

// ConditionAccountCurrent is on a Tenant that is being deleted. It says whether its
// NATS account has the revocations of the observed generation.
const ConditionAccountCurrent = "AccountCurrent"

// Tenant is a customer, with a NATS account of its own.
type Tenant struct {
	Header
	Spec   TenantSpec `json:"spec"`
	Status Status     `json:"status,omitzero"`
}

// Common implements Object.
func (t *Tenant) Common() *Status { return &t.Status }

// TenantSpec is what a tenant may have.
type TenantSpec struct {
	// Quota is the most resources of each kind, by the kind's name. A kind
	// that is not listed has the installation's default.
	Quota map[string]int `json:"quota,omitempty"`
	// HostQuota is the most instances on each type of host. A type that is not
	// listed has no limit of its own.
	HostQuota map[string]int `json:"hostQuota,omitempty"`
	// StorageBytes bounds the tenant's resources, user data and history together.
	// The oldest history makes room. Without it the installation's default holds.
	StorageBytes int64 `json:"storageBytes,omitempty"`
	// AuditBytes bounds the tenant's part of the audit trail. Past it, the tenant
	// can only delete. Without it the installation's default holds.
	AuditBytes int64 `json:"auditBytes,omitempty"`
	// RevokeTrigger revokes all the tenant's credentials when it is raised.
	RevokeTrigger int64 `json:"revokeTrigger,omitempty"`
	// RevokedUsers are the public keys of single revoked credentials. An update
	// adds to them, and a raised RevokeTrigger clears them.
	RevokedUsers []string `json:"revokedUsers,omitempty"`
}

package config

import "github.com/metalbus/metalbus/pkg/api"

// Accounting configures the audit trail.
type Accounting struct {
	// Retention is how long an entry is kept, at least.
	Retention api.Duration `json:"retention"`
	// DefaultAuditBytes is the budget of a Tenant that has no spec.auditBytes.
	DefaultAuditBytes int64 `json:"defaultAuditBytes"`
}

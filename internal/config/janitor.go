package config

import (
	"time"

	"github.com/metalbus/metalbus/pkg/api"
)

// Janitor configures the janitor service.
type Janitor struct {
	// ExpiryWarning is how long before its expiry a resource says so.
	ExpiryWarning api.Duration `json:"expiryWarning"`
	// Expected is how long a step may take before it is overdue, by the reason
	// that it shows. The key "default" stands for all others.
	Expected map[string]api.Duration `json:"expected"`
}

func defaultJanitor() Janitor {
	return Janitor{
		ExpiryWarning: api.Duration(time.Hour),
		Expected: map[string]api.Duration{
			"default":         api.Duration(15 * time.Minute),
			"NoHostAvailable": api.Duration(time.Hour),
			"DeployQueued":    api.Duration(time.Hour),
			"WritingImage":    api.Duration(time.Hour),
			"AwaitingMembers": api.Duration(time.Hour),
			"RepairRequested": api.Duration(time.Hour),
			"DeletingMembers": api.Duration(24 * time.Hour),
			"Wiping":          api.Duration(24 * time.Hour),
		},
	}
}

package config

import "github.com/metalbus/metalbus/pkg/api"

// Janitor configures the janitor service.
type Janitor struct {
	// ExpiryWarning is how long before its expiry a resource says so.
	ExpiryWarning api.Duration `json:"expiryWarning"`
	// Expected is how long a step may take before it is overdue, by the reason
	// that it shows. The key "default" stands for all others.
	Expected map[string]api.Duration `json:"expected"`
}

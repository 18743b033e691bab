package config

import (
	"time"

	"github.com/metalbus/metalbus/pkg/api"
)

// Janitor configures the janitor service.
type Janitor struct {
	// ExpiryWarning is how long before its expiry a resource says so.
	ExpiryWarning api.Duration `json:"expiryWarning"`
}

func defaultJanitor() Janitor {
	return Janitor{ExpiryWarning: api.Duration(time.Hour)}
}

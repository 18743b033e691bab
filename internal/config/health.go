package config

import (
	"time"

	"github.com/metalbus/metalbus/pkg/api"
)

// Health configures the health-watcher service.
type Health struct {
	// Interval is the shortest time from one sweep to the next.
	Interval api.Duration `json:"interval"`
}

func defaultHealth() Health {
	return Health{Interval: api.Duration(5 * time.Second)}
}

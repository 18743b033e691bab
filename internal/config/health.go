package config

import "github.com/metalbus/metalbus/pkg/api"

// Health configures the health-watcher service.
type Health struct {
	// Interval is the shortest time from one sweep to the next.
	Interval api.Duration `json:"interval"`
}

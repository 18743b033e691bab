package config

import (
	"time"

	"github.com/metalbus/metalbus/pkg/api"
)

// Networking configures networking and ip-discovery.
type Networking struct {
	// LeaseDeadline is how long after power-on a missing lease is reported.
	LeaseDeadline api.Duration `json:"leaseDeadline"`
}

func defaultNetworking() Networking {
	return Networking{LeaseDeadline: api.Duration(10 * time.Minute)}
}

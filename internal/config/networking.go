package config

import "github.com/metalbus/metalbus/pkg/api"

// Networking configures networking and ip-discovery.
type Networking struct {
	// LeaseDeadline is how long after power-on a missing lease is reported.
	LeaseDeadline api.Duration `json:"leaseDeadline"`
	// LeasePollInterval is how often a site's own DHCP server is asked for leases.
	LeasePollInterval api.Duration `json:"leasePollInterval"`
	// ResyncInterval is the pause between sweeps that mend drift in the fabric.
	ResyncInterval api.Duration `json:"resyncInterval"`
	// CallTimeout bounds one call to a network manager.
	CallTimeout api.Duration `json:"callTimeout"`
}

package config

import (
	"errors"
	"time"

	"github.com/metalbus/metalbus/pkg/api"
)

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

func defaultNetworking() Networking {
	return Networking{
		LeaseDeadline:     api.Duration(10 * time.Minute),
		LeasePollInterval: api.Duration(2 * time.Second),
		ResyncInterval:    api.Duration(5 * time.Minute),
		CallTimeout:       api.Duration(10 * time.Minute),
	}
}

func (n Networking) validate() error {
	return errors.Join(
		positive("networking.leaseDeadline", n.LeaseDeadline),
		positive("networking.leasePollInterval", n.LeasePollInterval),
		positive("networking.resyncInterval", n.ResyncInterval),
		positive("networking.callTimeout", n.CallTimeout),
	)
}

package config

import (
	"errors"
	"time"

	"github.com/metalbus/metalbus/pkg/api"
)

// Provisioning configures the provisioning service.
type Provisioning struct {
	// MaxDeploys bounds the images that are written at once.
	MaxDeploys int `json:"maxDeploys"`
	// InventoryInterval is the pause between reads of the whole inventory.
	InventoryInterval api.Duration `json:"inventoryInterval"`
	// PollInterval is the longest pause between looks at hosts in transition.
	PollInterval api.Duration `json:"pollInterval"`
	// ForceGrace is how long a forced deletion still tries to end in good order.
	ForceGrace api.Duration `json:"forceGrace"`
	// PowerOffGrace is how long a replacement tries to power off an old host that
	// refuses, before its BMC counts as dead.
	PowerOffGrace api.Duration `json:"powerOffGrace"`
	// Templates are those that tenants may name, beside noop.
	Templates []Template `json:"templates,omitempty"`
}

func defaultProvisioning() Provisioning {
	return Provisioning{
		MaxDeploys:        50,
		InventoryInterval: api.Duration(30 * time.Second),
		PollInterval:      api.Duration(2 * time.Second),
		ForceGrace:        api.Duration(5 * time.Second),
		PowerOffGrace:     api.Duration(10 * time.Second),
	}
}

func (p Provisioning) validate() error {
	return errors.Join(
		positive("provisioning.maxDeploys", p.MaxDeploys),
		positive("provisioning.inventoryInterval", p.InventoryInterval),
		positive("provisioning.pollInterval", p.PollInterval),
		notNegative("provisioning.forceGrace", p.ForceGrace),
		notNegative("provisioning.powerOffGrace", p.PowerOffGrace),
	)
}

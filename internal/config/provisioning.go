package config

import "github.com/metalbus/metalbus/pkg/api"

// Provisioning configures the provisioning service.
type Provisioning struct {
	// MaxDeploys bounds the images that are written at once.
	MaxDeploys int `json:"maxDeploys"`
	// MaxDeploysPerTenant is how many of those one tenant may have.
	MaxDeploysPerTenant int `json:"maxDeploysPerTenant"`
	// MaxWipesPerTenant is how many wipes a tenant may cause in a day, beyond the
	// quota of instances that it was given, before its new instances wait.
	MaxWipesPerTenant int `json:"maxWipesPerTenant"`
	// MaxErases bounds the free hosts of one type that are erased at once for lack
	// of evidence.
	MaxErases int `json:"maxErases"`
	// GatherTimeout is how long a pool with allOrNone keeps the hosts that have
	// come back for it, while no further one does.
	GatherTimeout api.Duration `json:"gatherTimeout"`
	// ShutdownTimeout is how long a system has to shut down before its power is cut.
	ShutdownTimeout api.Duration `json:"shutdownTimeout"`
	// InventoryInterval is the pause between reads of the whole inventory.
	InventoryInterval api.Duration `json:"inventoryInterval"`
	// PollInterval is the longest pause between looks at hosts in transition.
	PollInterval api.Duration `json:"pollInterval"`
	// ForceGrace is how long a forced deletion still tries to end in good order.
	ForceGrace api.Duration `json:"forceGrace"`
	// PowerOffGrace is how long a replacement tries to power off an old host that
	// refuses, before its BMC counts as dead.
	PowerOffGrace api.Duration `json:"powerOffGrace"`
	// SerialConsole keeps each instance's serial output, and lets its tenant type there.
	SerialConsole bool `json:"serialConsole,omitempty"`
	// Rescue says that the back end has a rescue ramdisk which lets in tenants' keys.
	Rescue bool `json:"rescue,omitempty"`
	// Templates are those that tenants may name, beside noop.
	Templates []Template `json:"templates,omitempty"`
}

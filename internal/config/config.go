// Package config is the configuration file of `metalbus serve`.
package config

import (
	"encoding/json"

	"github.com/metalbus/metalbus/pkg/api"
)

// Config is the whole file.
type Config struct {
	NATS NATS `json:"nats"`
	HTTP HTTP `json:"http,omitzero"`
	// Retention is how long deleted resources and request outcomes are kept.
	Retention api.Duration `json:"retention"`
	// Backend drives the hosts.
	Backend Driver `json:"backend"`
	// NetworkManagers are those that a NetworkClass can name.
	NetworkManagers []NetworkManager `json:"networkManagers,omitempty"`
	Kubernetes      Kubernetes       `json:"kubernetes,omitzero"`
	// Jobs runs playbooks for network managers and templates.
	Jobs Jobs `json:"jobs"`

	API          API          `json:"api"`
	Provisioning Provisioning `json:"provisioning"`
	Networking   Networking   `json:"networking"`
	Health       Health       `json:"health"`
	Remediation  Remediation  `json:"remediation"`
	Janitor      Janitor      `json:"janitor"`
	Accounting   Accounting   `json:"accounting"`
}

// Driver picks a driver, and holds the settings that the driver defines.
type Driver struct {
	Driver   string          `json:"driver,omitempty"`
	Settings json.RawMessage `json:"settings,omitempty"`
}

// NetworkManager registers a driver under a name, which is also the default
// for the driver's.
type NetworkManager struct {
	Name string `json:"name"`
	// Role is fabric by default, and Capabilities ipv4.
	Role         string   `json:"role,omitempty"`
	Description  string   `json:"description,omitempty"`
	Capabilities []string `json:"capabilities,omitempty"`
	Driver
}

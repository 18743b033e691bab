// Package daemon runs services in one process, each under its lease, on one
// connection and one view of the event log.
package daemon

import (
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/services/accounting"
	"github.com/metalbus/metalbus/services/api"
	"github.com/metalbus/metalbus/services/healthwatcher"
	"github.com/metalbus/metalbus/services/inventory"
	"github.com/metalbus/metalbus/services/ipdiscovery"
	"github.com/metalbus/metalbus/services/janitor"
	"github.com/metalbus/metalbus/services/networking"
	"github.com/metalbus/metalbus/services/pools"
	"github.com/metalbus/metalbus/services/provisioning"
	"github.com/metalbus/metalbus/services/remediation"
)

// services is one line a service, such as service.API: api.Run.
var services = map[string]service.Func{
	// Requests.
	service.API: api.Run,

	// Hosts.
	service.Inventory:     inventory.Run,
	service.Provisioning:  provisioning.Run,
	service.HealthWatcher: healthwatcher.Run,

	// Networks.
	service.Networking:  networking.Run,
	service.IPDiscovery: ipdiscovery.Run,

	// Upkeep.
	service.Remediation: remediation.Run,
	service.Pools:       pools.Run,
	service.Janitor:     janitor.Run,
	service.Accounting:  accounting.Run,
}

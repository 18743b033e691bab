// Package service is what every service is given to run with.
package service

import (
	"context"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/drivers/jobs"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/identity/member"
	"github.com/metalbus/metalbus/internal/identity/signing"
	"github.com/metalbus/metalbus/internal/store/audit"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/secretstore"
	"github.com/metalbus/metalbus/pkg/api"
)

// The services' names, as commands, leases, event sources and holds spell them.
const (
	API           = "api"
	Inventory     = "inventory"
	Provisioning  = "provisioning"
	Networking    = "networking"
	IPDiscovery   = "ip-discovery"
	HealthWatcher = "health-watcher"
	Remediation   = "remediation"
	Pools         = "pools"
	Janitor       = "janitor"
	Accounting    = "accounting"
)

// Func runs a service until ctx ends, which it also does when the lease is
// lost. It returns once all its work has stopped.
type Func func(ctx context.Context, env Env) error

// Accounts decides who can log in to NATS as a tenant.
type Accounts interface {
	// OpenAccounts lets in the credentials that the roster allows, and ends the
	// connections of all others. It is safe to repeat.
	OpenAccounts(ctx context.Context, roster member.Roster) error
	// Sign returns a user's token.
	Sign(tenant *api.Tenant, m *api.Member, grant signing.Grant) (string, error)
	// WatchLogins reports connections until ctx ends.
	WatchLogins(ctx context.Context, seen func(member.Sighting)) error
}

// Env holds a service's dependencies.
type Env struct {
	Config *config.Config
	Logger *zap.Logger
	// NATS is connected to the services' account.
	NATS        *nats.Conn
	Log         *eventlog.Log
	SecretStore *secretstore.Store
	// Audit records what is no change to a resource. Those are recorded by themselves.
	Audit *audit.Trail
	// CheckLease fails once another replica may have taken over. Call it just
	// before a destructive call.
	CheckLease func() error
	// Hosts is the back end, for inventory, provisioning and health-watcher. Making
	// it has contacted nothing.
	Hosts backend.Driver
	// Managers are the network managers, for api, networking and ip-discovery.
	// Only networking starts them.
	Managers []fabric.Manager
	// Jobs is nil unless a runner is configured and the service launches jobs.
	Jobs *jobs.Tracker
	// CountNetworkCall, if set, is told how each call to a manager ended.
	CountNetworkCall func(error)
	// StoreFindings is for api. It looks at NATS and the disk when it is called,
	// since a store in trouble cannot be relied on to hold a report.
	StoreFindings func(context.Context) []events.Finding
	// Accounts is for api alone, which so is their only writer.
	Accounts Accounts
}

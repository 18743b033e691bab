// Package service is what every service is given to run with.
package service

import (
	"context"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/backend"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/eventlog"
	"github.com/metalbus/metalbus/internal/fabric"
	"github.com/metalbus/metalbus/internal/vault"
)

// The services' names, as commands, leases, event sources and holds spell them.
const (
	API           = "api"
	Provisioning  = "provisioning"
	Networking    = "networking"
	IPDiscovery   = "ip-discovery"
	HealthWatcher = "health-watcher"
	Remediation   = "remediation"
	Pools         = "pools"
	Janitor       = "janitor"
)

// Func runs a service until ctx ends, which it also does when the lease is
// lost. It returns once all its work has stopped.
type Func func(ctx context.Context, env Env) error

// Env holds a service's dependencies.
type Env struct {
	Config *config.Config
	Logger *zap.Logger
	// NATS is connected to the services' account.
	NATS  *nats.Conn
	Log   *eventlog.Log
	Vault *vault.Vault
	// CheckLease fails once another replica may have taken over. Call it just
	// before a destructive call.
	CheckLease func() error
	// Hosts is the back end, for provisioning and health-watcher. Making it has
	// contacted nothing.
	Hosts backend.Driver
	// Managers are the network managers. Only networking starts them.
	Managers []fabric.Manager
	// CountNetworkCall, if set, is told how each call to a manager ended.
	CountNetworkCall func(error)
	// Admit gives a tenant its NATS account. It is safe to repeat.
	Admit func(ctx context.Context, tenant string) error
}

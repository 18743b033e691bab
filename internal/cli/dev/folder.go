package dev

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
	"sigs.k8s.io/yaml"

	"github.com/metalbus/metalbus/internal/cli/install"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/config/urlprefix"
	"github.com/metalbus/metalbus/internal/identity/member"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// ContextFile is the tenant's, in the folder.
const ContextFile = "context.json"

const (
	anyPort      = "127.0.0.1:0"
	configHeader = "# Written by `metalbus dev` at each start, for `metalbus serve SERVICE`. Edits are lost.\n"
	// A killed predecessor's lock can outlive it for a moment.
	lockPatience = 2 * time.Second
)

func (d *Dev) path(name string) string { return filepath.Join(d.Dir, name) }

func (d *Dev) claimFolder(ctx context.Context) error {
	if err := os.MkdirAll(d.Dir, 0o700); err != nil {
		return fmt.Errorf("--dir: %w", err)
	}
	if err := d.refuseInstallation(); err != nil {
		return err
	}
	lock := flock.New(d.path("dev.lock"))
	ctx, cancel := context.WithTimeout(ctx, lockPatience)
	defer cancel()
	if _, err := lock.TryLockContext(ctx, lockPatience/100); errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("another `metalbus dev` is already running in %s; stop it, or choose another --dir", d.Dir)
	} else if err != nil {
		return fmt.Errorf("lock %s: %w", d.Dir, err)
	}
	d.closers = append(d.closers, lock.Close, d.removeContexts)
	return d.removeContexts()
}

// refuseInstallation keeps a simulated rack away from a real configuration and its store.
func (d *Dev) refuseInstallation() error {
	text, err := os.ReadFile(d.path(install.ConfigFile))
	if err == nil && !writtenByDev(text) {
		return fmt.Errorf("%s was not written by `metalbus dev`, which would replace it; choose another --dir", d.path(install.ConfigFile))
	}
	return nil
}

// removeContexts takes away the sign that all is ready.
func (d *Dev) removeContexts() error {
	for _, name := range []string{ContextFile, install.OperatorFile} {
		if err := os.Remove(d.path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (d *Dev) configuration() *config.Config {
	c := config.Default()
	c.NATS.Listen, c.NATS.StoreDir, c.NATS.KeyFile = anyPort, d.path(storeDir), d.path(config.DefaultKeyFile)
	// Clients and services of the last run reconnect if the port is the same.
	if last, err := config.Load(d.path(install.ConfigFile)); err == nil && !last.NATS.Embedded() {
		if port, ok := strings.CutPrefix(last.NATS.URLs[0], "nats://127.0.0.1:"); ok {
			c.NATS.Listen = "127.0.0.1:" + port
		}
	}
	c.Backend, c.NetworkManagers = d.Rack.Backend, []config.NetworkManager{d.Rack.Manager}
	c.HTTP.Listen = anyPort // each process that joins takes a port of its own
	c.API.HTTP.Listen = anyPort
	if last := d.lastHTTP().Listen; strings.HasPrefix(last, "127.0.0.1:") {
		c.API.HTTP.Listen = last
	}
	LiftLimits(c)
	c.Health.Interval = api.Duration(2 * time.Second)
	c.Provisioning.InventoryInterval = api.Duration(2 * time.Second)
	c.Provisioning.MaxDeploysPerTenant = c.Provisioning.MaxDeploys
	// A real Ironic has the simulated machines as fake hardware, with neither.
	c.Provisioning.Rescue, c.Provisioning.SerialConsole = d.opts.IronicURL == "", d.opts.IronicURL == "" && d.opts.Consoles && len(d.Rack.Hosts()) <= mostConsoles
	c.Provisioning.PollInterval = api.Duration(500 * time.Millisecond)
	c.Networking.ResyncInterval = api.Duration(3 * time.Second)
	if d.opts.Configure != nil {
		d.opts.Configure(c)
	}
	return c
}

// LiftLimits lets a tenant do far more than an installation's defaults do.
func LiftLimits(c *config.Config) {
	c.API.DefaultQuota, c.API.DefaultStorageBytes, c.API.RequestBytes = new(1_000_000), 4<<30, 64<<20
	c.API.Requests, c.API.Queries = config.Rate{PerSecond: 500, Burst: 20_000}, config.Rate{PerSecond: 2000, Burst: 20_000}
	c.API.ImagePrefixes, c.Provisioning.MaxWipesPerTenant = []string{urlprefix.Any}, 1_000_000
}

func (d *Dev) writeConfig(context.Context) error {
	text, err := yaml.Marshal(d.Config)
	if err != nil {
		return err
	}
	return renameio.WriteFile(d.path(install.ConfigFile), append([]byte(configHeader), text...), 0o600)
}

func (d *Dev) publish(ctx context.Context) (err error) {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	b := d.Daemon.Bus
	operator := install.Login{URL: b.URL, Tenant: api.Fleet, Sim: d.Rack.URL, ContextFile: d.path(install.OperatorFile)}
	tenant := install.Login{URL: b.URL, Tenant: Tenant, ContextFile: d.path(ContextFile)}
	if d.Operator, err = operator.Credentials(b.Keys, member.Fleet()); err != nil {
		return err
	}
	// The credentials of a tenant that the user has deleted open nothing.
	demo, exists := eventlog.Get[*api.Tenant](d.Daemon.Log, api.Fleet, Tenant)
	if !exists {
		demo = &api.Tenant{Header: api.Header{Metadata: api.Metadata{Name: Tenant}}}
	}
	if d.Tenant, err = tenant.Credentials(b.Keys, demo); err != nil {
		return err
	}
	d.Operator.Simulated, d.Tenant.Simulated = true, true
	if err := d.signIn(ctx, &d.Operator, &d.Tenant); err != nil {
		return fmt.Errorf("make the tokens: %w", err)
	}
	if d.opts.Announce != nil {
		d.opts.Announce(d)
	}
	return errors.Join(operator.Publish(d.Operator), tenant.Publish(d.Tenant))
}

// mostConsoles is the largest rack that has serial consoles. Each takes three of this
// process's files, so a larger rack in full use could leave none for the store.
const mostConsoles = 1000

// Package dev runs a whole installation in one process and one folder: NATS,
// the services and a simulated rack.
package dev

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"sync"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/metalbus/metalbus/internal/bus"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/daemon"
	"github.com/metalbus/metalbus/internal/sim"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/client"
)

// Tenant is the tenant that a new folder is given.
const Tenant = "demo"

// Options configure Start.
type Options struct {
	Dir string
	// Hosts is the rack's size. Zero is as before, or sim's default.
	Hosts int
	// Spares is how many more servers the rack has, which are not enrolled.
	Spares  int
	Instant bool
	// Packets needs a process that netns.Isolate has returned to.
	Packets bool
	// Switch is bridge, ovs, or empty for bridge.
	Switch    string
	IronicURL string
	// Consoles keeps a connection to each instance's serial console.
	Consoles bool
	// Without names the services that are left to other processes.
	Without []string
	// Logger may be nil.
	Logger *zap.Logger
	// Announce, if set, is called when all is ready, just before the context
	// files tell others so.
	Announce func(*Dev)
	// Configure, if set, may change the configuration.
	Configure func(*config.Config)
	daemon.Hooks
}

// Validate names the flag of a bad option.
func (o Options) Validate() error {
	if o.Dir == "" {
		return errors.New("--dir: must not be empty")
	}
	if o.Spares < 0 {
		return errors.New("--spare: must not be negative")
	}
	if !slices.Contains([]string{"", "bridge", "ovs"}, o.Switch) {
		return fmt.Errorf("--switch: %q is unknown (there are: bridge, ovs)", o.Switch)
	}
	if o.IronicURL != "" {
		u, err := url.Parse(o.IronicURL)
		if err != nil || u.Host == "" || u.User != nil || u.Scheme != "http" && u.Scheme != "https" {
			return errors.New("--ironic: must look like http://127.0.0.1:6385, without credentials")
		}
	}
	if err := daemon.CheckNames(o.Without); err != nil {
		return fmt.Errorf("--without: %w", err)
	}
	return nil
}

// Dev is a running installation.
type Dev struct {
	// Dir is absolute.
	Dir    string
	Rack   *sim.Rack
	Daemon *daemon.Daemon
	// Config lets another process join.
	Config *config.Config
	// Tenant and Operator are what the context files hold.
	Tenant, Operator client.Context

	opts    Options
	own     *config.Config
	life    context.Context
	stop    context.CancelFunc
	running *errgroup.Group
	closers []func() error
	wait    func() error
}

// Start returns once all is ready and the context files are written. It all
// runs until ctx ends or Close is called.
func Start(ctx context.Context, opts Options) (*Dev, error) {
	if err := opts.Validate(); err != nil {
		return nil, err
	}
	if opts.Logger == nil {
		opts.Logger = zap.NewNop()
	}
	dir, err := filepath.Abs(opts.Dir)
	if err != nil {
		return nil, err
	}
	d := &Dev{Dir: dir, opts: opts}
	ctx, d.stop = context.WithCancel(ctx)
	d.running, d.life = errgroup.WithContext(ctx)
	d.wait = sync.OnceValue(d.shutDown)
	for _, step := range []func(context.Context) error{
		d.claimFolder, d.startRack, d.openDaemon, d.serveAPI, d.writeConfig, d.startServices, d.setUp, d.awaitReady, d.publish,
	} {
		if err := step(d.life); err != nil {
			// A service's failure is the cause of whatever it interrupted.
			return nil, cmp.Or(d.Close(), err)
		}
	}
	return d, nil
}

// Context ends when the installation begins to stop.
func (d *Dev) Context() context.Context { return d.life }

// Wait returns once everything has stopped, with the failure that stopped it, if any.
func (d *Dev) Wait() error { return d.wait() }

// Close stops everything, and then is like Wait.
func (d *Dev) Close() error {
	d.stop()
	return d.Wait()
}

func (d *Dev) shutDown() error {
	<-d.life.Done()
	err := d.running.Wait()
	for _, closer := range slices.Backward(d.closers) {
		err = errors.Join(err, closer())
	}
	return err
}

func (d *Dev) runs(name string) bool { return !slices.Contains(d.opts.Without, name) }

func (d *Dev) ownServices() []string {
	return slices.DeleteFunc(daemon.Services(), func(name string) bool { return !d.runs(name) })
}

func (d *Dev) startRack(ctx context.Context) (err error) {
	// The rack must outlast the services, so only its start may be interrupted.
	rack, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, stop)()
	d.Rack, err = sim.Start(rack, sim.Options{
		Dir: filepath.Join(d.Dir, "rack"), Hosts: d.opts.Hosts, Spares: d.opts.Spares, Instant: d.opts.Instant,
		Packets: d.opts.Packets, Switch: d.opts.Switch, IronicURL: d.opts.IronicURL, Logger: d.opts.Logger.Named("rack"),
	})
	if err != nil {
		stop()
		return fmt.Errorf("start the simulated rack: %w", err)
	}
	d.closers = append(d.closers, func() error { defer stop(); return d.Rack.Close() })
	return nil
}

func (d *Dev) openDaemon(ctx context.Context) (err error) {
	own := d.configuration()
	opts := daemon.Options{Config: own, Logger: d.opts.Logger, Hooks: d.opts.Hooks}
	if d.Daemon, err = daemon.Open(ctx, opts); errors.Is(err, bus.ErrCannotListen) {
		own.NATS.Listen = anyPort
		d.Daemon, err = daemon.Open(ctx, opts)
	}
	if err != nil {
		return err
	}
	d.closers = append(d.closers, func() error { d.Daemon.Close(); return nil })
	joining := *own
	joining.NATS.URLs, joining.NATS.Listen, joining.NATS.StoreDir = []string{d.Daemon.Bus.URL}, "", ""
	joining.API.HTTP.Listen = anyPort
	d.own, d.Config = own, &joining
	return nil
}

func (d *Dev) startServices(ctx context.Context) error {
	d.running.Go(func() error { return d.Daemon.Run(ctx, d.ownServices()) })
	return nil
}

// setUp makes a new folder's resources. Only api can, so it runs for that long
// even if it is left out; after that, requests are stored without it.
func (d *Dev) setUp(ctx context.Context) error {
	return records.Once(ctx, d.Daemon.Log, "dev", func() error {
		if d.runs(service.API) {
			return d.createResources(ctx)
		}
		ctx, done := context.WithCancel(ctx)
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error { return d.Daemon.Run(ctx, []string{service.API}) })
		group.Go(func() error { defer done(); return d.createResources(ctx) })
		return group.Wait()
	})
}

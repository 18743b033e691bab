package daemon

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/metalbus/metalbus/internal/bus"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

// NeedsBackend reports whether a service gets Env.Hosts. The others can run
// without the back end's credentials.
func NeedsBackend(name string) bool {
	return name == service.Inventory || name == service.Provisioning || name == service.HealthWatcher
}

// Services lists every service's name.
func Services() []string { return slices.Sorted(maps.Keys(services)) }

// CheckNames refuses a name that is no service's, or that is given twice.
func CheckNames(names []string) error {
	for i, name := range names {
		if services[name] == nil {
			return fmt.Errorf("there is no service %q (there are: %s)", name, strings.Join(Services(), ", "))
		}
		if slices.Contains(names[:i], name) {
			return fmt.Errorf("the service %s is named twice", name)
		}
	}
	return nil
}

func checkStart(c *config.Config, names []string) error {
	if err := errors.Join(CheckNames(names), c.Validate()); err != nil {
		return err
	}
	for _, name := range names {
		if err := buildDrivers(name, c.NetworkManagers, &service.Env{Config: c, Logger: zap.NewNop()}); err != nil {
			return err
		}
	}
	return nil
}

func buildDrivers(name string, managers []config.NetworkManager, env *service.Env) (err error) {
	if NeedsBackend(name) {
		if env.Hosts, err = drivers.Backend(env.Config.Backend, env.Logger); err != nil {
			return err
		}
	}
	if NeedsManagers(name) {
		if env.Managers, err = drivers.Managers(managers, env.Logger); err != nil {
			return err
		}
	}
	return buildJobs(name, env)
}

// Run runs the named services, each whenever this process holds its lease. It
// returns once all have stopped, which they do when ctx ends or one fails.
func (d *Daemon) Run(ctx context.Context, names []string) error {
	if err := CheckNames(names); err != nil {
		return err
	}
	follower, err := d.followerFor(names)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	if follower != nil {
		group.Go(func() error { follower.Run(ctx); return nil })
	}
	for _, name := range names {
		d.metrics.SetLease(name, false)
		group.Go(func() error {
			err := d.leases.Run(ctx, name, func(ctx context.Context, check func() error) error {
				d.metrics.SetLease(name, true)
				defer d.metrics.SetLease(name, false)
				return d.withManagers(ctx, follower, name, func(ctx context.Context, managers []config.NetworkManager) error {
					for {
						if err := d.runTerm(ctx, name, managers, check); !errors.Is(err, errInDoubt) {
							return err
						}
					}
				})
			})
			if err != nil {
				return fmt.Errorf("service %s: %w", name, err)
			}
			return nil
		})
	}
	group.Go(func() error {
		select {
		case <-ctx.Done():
			return nil
		case <-d.healthy.Done():
			return context.Cause(d.healthy)
		}
	})
	if d.opts.Config.NATS.Embedded() || slices.Contains(names, service.API) {
		group.Go(func() error { return d.mark.FollowRequests(ctx, d.Log, d.Bus.JS) })
	}
	err = group.Wait()
	if slices.Contains(names, service.Networking) {
		err = errors.Join(err, fabric.EndWithProcess(slices.Collect(maps.Values(d.managersRun))))
	}
	return err
}

// Started is closed once the named service has first had its lease in this process.
func (d *Daemon) Started(name string) <-chan struct{} { return d.started[name] }

// runTerm starts the service again if NATS failed it. Each start has drivers
// of its own, so none acts on what it knew before another replica worked.
func (d *Daemon) runTerm(ctx context.Context, name string, managers []config.NetworkManager, checkLease func() error) error {
	logger := d.opts.Logger.With(zap.String("service", name))
	return bus.Patiently(ctx, logger, "NATS", func() error {
		// A standby's view may lack the last writes of its predecessor.
		if err := d.Log.Sync(ctx); err != nil {
			return err
		}
		env := service.Env{
			Config: d.opts.Config, Logger: logger, NATS: d.Bus.Conn, Log: d.Log.As(name), SecretStore: d.secretStore,
			Audit: d.Audit, CheckLease: checkLease, Accounts: d.Bus, StoreFindings: d.storeFindings,
		}
		if err := buildDrivers(name, managers, &env); err != nil {
			return err
		}
		if name == service.Networking {
			for _, m := range env.Managers {
				d.managersRun[m.Name] = m
			}
		}
		if d.opts.Adapt != nil {
			d.opts.Adapt(name, &env)
		}
		select {
		case <-d.started[name]:
		default:
			close(d.started[name])
		}
		run, stop := context.WithCancel(d.metrics.Observe(ctx, name))
		defer stop()
		if err := d.measure(run, name, &env); err != nil {
			return err
		}
		if name == service.API {
			stop, err := d.serveStore(run)
			if err != nil {
				return err
			}
			defer stop()
		}
		err := runUnlessInDoubt(run, name, env)
		if err == nil && ctx.Err() == nil {
			return errors.New("it stopped unasked")
		}
		return err
	})
}

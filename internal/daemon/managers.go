package daemon

import (
	"context"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers"
	"github.com/metalbus/metalbus/internal/drivers/jobs"
	"github.com/metalbus/metalbus/internal/kube/discovery"
	"github.com/metalbus/metalbus/internal/kube/kubeclient"
)

// NeedsManagers reports whether a service gets Env.Managers. The others can run
// without their credentials, and without rights in Kubernetes.
func NeedsManagers(name string) bool {
	return name == service.API || name == service.Networking || name == service.IPDiscovery
}

// followerFor returns nil if the configuration file has all that the services need.
func (d *Daemon) followerFor(names []string) (*discovery.Follower, error) {
	c := d.opts.Config
	if !c.Kubernetes.DiscoverManagers || !slices.ContainsFunc(names, NeedsManagers) {
		return nil, nil
	}
	client, err := kubeclient.New(kubeclient.Settings{KubeconfigFile: c.Kubernetes.KubeconfigFile, Namespace: c.Kubernetes.Namespace})
	if err != nil {
		return nil, fmt.Errorf("kubernetes.discoverManagers: %w", err)
	}
	return discovery.New(discovery.Options{
		Client: client, Configured: c.NetworkManagers, Logger: d.opts.Logger,
		Check: func(m config.NetworkManager) error { return checkManager(c, m) },
	}), nil
}

// checkManager refuses what would end a service at its next start. It builds no
// job runner, whose token api lacks.
func checkManager(c *config.Config, m config.NetworkManager) error {
	built, err := drivers.Managers([]config.NetworkManager{m}, zap.NewNop())
	if err == nil && c.Jobs.Driver.Driver == "" && len(drivers.JobActions(built[0])) > 0 {
		return jobs.ErrNoRunner
	}
	return err
}

// withManagers runs a service's work, and starts it anew when the managers
// change. The lease is kept meanwhile.
func (d *Daemon) withManagers(ctx context.Context, follower *discovery.Follower, name string, work func(context.Context, []config.NetworkManager) error) error {
	if follower == nil || !NeedsManagers(name) {
		return work(ctx, d.opts.Config.NetworkManagers)
	}
	return follower.With(ctx, work)
}

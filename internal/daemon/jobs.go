package daemon

import (
	"slices"

	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers"
	"github.com/metalbus/metalbus/internal/drivers/jobs"
)

// NeedsJobs reports whether a service gets Env.Jobs. The others can run without
// the runner's token.
func NeedsJobs(name string) bool {
	return slices.Contains([]string{service.Provisioning, service.Networking, service.IPDiscovery}, name)
}

func buildJobs(name string, env *service.Env) (err error) {
	if NeedsJobs(name) {
		env.Jobs, err = drivers.Jobs(jobs.Options{Config: env.Config.Jobs, Log: env.Log, CheckLease: env.CheckLease}, env.Managers, env.Logger)
	}
	return err
}

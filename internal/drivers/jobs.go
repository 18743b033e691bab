package drivers

import (
	"fmt"

	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/drivers/jobs"
	"github.com/metalbus/metalbus/internal/drivers/jobs/ansible"
	"github.com/metalbus/metalbus/internal/drivers/jobs/awx"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

var runners = registry[jobs.Runner]{
	"ansible": with[jobs.Runner](ansible.New),
	"awx":     with[jobs.Runner](awx.New),
}

// Jobs builds the runner that opts.Config names, and hands its tracker to the
// managers that use one. It gives nil if none is named, and contacts nothing.
func Jobs(opts jobs.Options, managers []fabric.Manager, logger *zap.Logger) (tracker *jobs.Tracker, err error) {
	if c := opts.Config.Driver; c.Driver != "" || c.Settings != nil {
		if opts.Runner, err = runners.build("jobs", c, logger); err != nil {
			return nil, err
		}
		if tracker, err = jobs.New(opts); err != nil {
			return nil, err
		}
	}
	for _, m := range managers {
		if user, ok := m.Driver.(jobs.User); ok {
			if err := user.UseJobs(m.Name, tracker); err != nil {
				return nil, fmt.Errorf("network manager %q: %w", m.Name, err)
			}
		}
	}
	return tracker, nil
}

// JobActions is empty for a manager that runs no jobs.
func JobActions(m fabric.Manager) []string {
	if user, ok := m.Driver.(jobs.User); ok {
		return user.Actions()
	}
	return nil
}

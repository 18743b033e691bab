package doctor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/drivers"
	"github.com/metalbus/metalbus/internal/fabric"
	"github.com/metalbus/metalbus/internal/jobs"
)

const patience = time.Minute

// examiner is a back end that knows what can be wrong with it.
type examiner interface {
	Examine(ctx context.Context) []events.Finding
}

// Backend checks the system that drives the hosts.
func Backend(ctx context.Context, c *config.Config) []events.Finding {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	driver, err := drivers.Backend(c.Backend, zap.NewNop())
	if err != nil {
		return failed("the back end", err, "mend the configuration")
	}
	if e, ok := driver.(examiner); ok {
		return e.Examine(ctx)
	}
	if _, err := driver.List(ctx); err != nil {
		return failed("the back end", err, "check that it runs, and backend.settings")
	}
	return nil
}

// Managers checks that each network manager reaches its equipment. It starts none.
func Managers(ctx context.Context, c *config.Config) []events.Finding {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	managers, err := drivers.Managers(c.NetworkManagers, zap.NewNop())
	if err != nil {
		return failed("the network managers", err, "mend the configuration")
	}
	tracker, err := drivers.Jobs(jobs.Options{Config: c.Jobs}, managers, zap.NewNop())
	if err != nil {
		return failed("the job runner", err, "mend the configuration")
	}
	var all findings
	all.addIf(len(managers) == 0, "the fabric", "no network manager is configured, so no instance can be attached", "add one to networkManagers")
	for _, m := range managers {
		if actions := drivers.JobActions(m); len(actions) > 0 {
			all = append(all, examineTemplates(ctx, m, tracker, actions)...)
		} else {
			all = append(all, examineManager(ctx, m)...)
		}
	}
	return all
}

// examineTemplates is for a manager that could ask its equipment only by launching a job.
func examineTemplates(ctx context.Context, m fabric.Manager, tracker *jobs.Tracker, actions []string) (all findings) {
	subject := "network manager " + m.Name
	for _, action := range actions {
		template := tracker.Template(action)
		err := tracker.Check(ctx, template)
		if _, named := errors.AsType[*jobs.Failure](err); named {
			all = append(all, failed(subject, fmt.Errorf("job template %q: %w", template, err), "mend it in the runner, or name another in jobs.templates")...)
		} else if err != nil {
			return append(all, failed(subject, err, "check that the job runner answers, and jobs.settings")...)
		}
	}
	return all
}

func examineManager(ctx context.Context, m fabric.Manager) (all findings) {
	subject := "network manager " + m.Name
	if reader, ok := m.Driver.(fabric.LeaseReader); ok {
		if _, err := reader.Leases(ctx); err != nil {
			all = failed(subject, err, "check the controller or DHCP server that it asks, and its settings, on the machine that runs ip-discovery")
		}
	}
	segments, ok := m.Driver.(fabric.Segments)
	if !ok {
		return all
	}
	first, last := segments.SegmentRange()
	if last == 0 {
		return all
	}
	used, err := segments.SegmentsInUse(ctx)
	if err != nil {
		return append(all, failed(subject, err, "check the switch and its address in the manager's settings, on the machine that runs networking")...)
	}
	free := first
	for used[free] {
		free++
	}
	all.addIf(free > last, subject, fmt.Sprintf("every VLAN from %d to %d is in use, so no subnet can be made", first, last), "widen the range, or delete subnets")
	return all
}

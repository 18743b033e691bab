package networking

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers/jobs"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/store/records"
)

// The managers are examined apart from the sweep, which one that hangs holds up.
const (
	examineInterval = time.Minute
	examinePatience = 30 * time.Second
)

// examine publishes what is wrong with the managers. It changes nothing, and launches no job.
func (s *networking) examine(ctx context.Context) (time.Duration, error) {
	start := time.Now()
	var all []records.Finding
	if len(s.Managers) == 0 {
		all = append(all, records.Finding{
			Subject: "the fabric", Reason: "NoManager", Severity: events.SeverityWarning,
			Problem: "no network manager is configured, so no instance can be attached", Advice: "add one to networkManagers",
		})
	}
	for i := range s.Managers {
		for _, f := range s.examineManager(ctx, &s.Managers[i]) {
			if f.Subject != "" {
				f.Subject += " of "
			}
			f.Subject += "network manager " + s.Managers[i].Name
			all = append(all, f)
		}
	}
	pause := min(examineInterval, time.Duration(s.Config.Networking.ResyncInterval))
	return max(pause, min(9*time.Since(start), 5*examineInterval)), records.Publish(ctx, s.Log, service.Networking+".managers", all)
}

func (s *networking) examineManager(ctx context.Context, m *fabric.Manager) (all []records.Finding) {
	ctx, cancel := context.WithTimeout(ctx, examinePatience)
	defer cancel()
	var first, last int
	segments, ok := m.Driver.(fabric.Segments)
	if ok {
		first, last = segments.SegmentRange()
	}
	var inUse map[int]bool
	var err error
	auditor, audits := m.Driver.(fabric.Auditor)
	switch user, ok := m.Driver.(jobs.User); {
	case ok && len(user.Actions()) > 0:
		if all = s.examineTemplates(ctx, user.Actions()); all == nil {
			failure, _ := s.unaudited.Load(m)
			err, _ = failure.(error)
		}
	case last > 0:
		inUse, err = segments.SegmentsInUse(ctx)
	case audits:
		_, err = auditor.Audit(ctx)
	}
	if examiner, ok := m.Driver.(fabric.Examiner); ok {
		found, failure := examiner.Examine(ctx)
		all, err = append(all, found...), cmp.Or(err, failure)
	}
	if err != nil {
		return append(all, records.Finding{
			Reason: "ManagerUnreachable", Severity: events.SeverityCritical,
			Problem: "it does not answer, so ports cannot be moved and drift goes unseen: " + err.Error(),
			Advice:  "check the switch or controller, and its address in the manager's settings, from the machine that runs networking",
		})
	}
	if last > 0 && !s.hasFreeSegment(m, first, last, inUse) {
		all = append(all, records.Finding{
			Reason: "NoSegmentFree", Severity: events.SeverityWarning,
			Problem: fmt.Sprintf("every VLAN from %d to %d is in use, so no subnet can be made", first, last), Advice: "widen the range, or delete subnets",
		})
	}
	return all
}

func (s *networking) hasFreeSegment(m *fabric.Manager, first, last int, inUse map[int]bool) bool {
	numbers := segmentsOf(m)
	for n := first; n <= last; n++ {
		if _, claimed := s.book.Get(numbers.UID, strconv.Itoa(n)); !claimed && !inUse[n] {
			return true
		}
	}
	return false
}

func (s *networking) examineTemplates(ctx context.Context, actions []string) (all []records.Finding) {
	for _, action := range actions {
		template := s.Jobs.Template(action)
		err := s.Jobs.Check(ctx, template)
		if _, named := errors.AsType[*jobs.Failure](err); named {
			all = append(all, records.Finding{
				Reason: "TemplateUnusable", Severity: events.SeverityWarning,
				Problem: fmt.Sprintf("job template %q: %v", template, err), Advice: "mend it in the runner, or name another in jobs.templates",
			})
		} else if err != nil {
			return append(all, records.Finding{
				Reason: "JobRunnerError", Severity: events.SeverityCritical,
				Problem: "its job runner does not answer: " + err.Error(), Advice: "check the runner, and jobs.settings",
			})
		}
	}
	return all
}

package findings

import (
	"strings"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// ofHardware gives what the comparison with the host's last inspection has found.
func ofHardware(h *api.Host) (all []events.Finding) {
	if resource.IsSet(h.Spec.Retired) {
		return nil
	}
	check, again := resource.HardwareCheckOf(h), "`"+hostCommand("inspect", h)+"`"
	if len(check.Changes) > 0 {
		all = append(all, events.Finding{
			Subject: subject(h), Reason: "HardwareChanged", Severity: events.SeverityWarning, Since: check.Since,
			Problem: "its hardware has changed, so it gets no new instance: " + strings.Join(check.Changes, "; "),
			Advice:  "put the parts back and run " + again + ", or accept the host as it is now", Action: hostCommand("accept", h),
		})
	}
	if len(check.Miscabled) > 0 {
		all = append(all, events.Finding{
			Subject: subject(h), Reason: "Miscabled", Severity: events.SeverityCritical, Since: check.Since,
			Problem: "its cables are not where they are said to be, which can join two tenants' networks: " + strings.Join(check.Miscabled, "; "),
			Advice: "correct spec.ports, or move the cables and run " + again + "; if both name the same switch port, `" +
				hostCommand("accept", h) + "` says so",
		})
	}
	if n := check.Unreadable; n != nil {
		f := ofNotice(n)
		f.Subject, f.Advice = subject(h), "mend that, and run "+again
		all = append(all, *f)
	}
	return all
}

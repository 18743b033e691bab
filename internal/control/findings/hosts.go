package findings

import (
	"fmt"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

func inUse(h *api.Host) bool { return h.Status.Owner != nil && !resource.Recovering(h) }

func hostCommand(verb string, h *api.Host) string {
	return "metalbus host " + verb + " " + h.Metadata.Name
}

// forInstance makes a finding critical if the host has an instance, and names that.
func forInstance(h *api.Host, f *events.Finding) *events.Finding {
	if inUse(h) {
		f.Severity = events.SeverityCritical
		f.Problem += fmt.Sprintf("; instance %s/%s holds it", h.Status.Owner.Tenant, h.Status.Owner.Name)
	}
	return f
}

func ofNotice(n *api.Notice) *events.Finding {
	return &events.Finding{Reason: n.Reason, Severity: events.SeverityWarning, Since: n.Since, Problem: n.Message}
}

// unavailable is silent on what the operator has arranged: maintenance, or a
// free node that someone else uses.
func unavailable(h *api.Host) *events.Finding {
	n := h.Status.Unavailable
	if n == nil {
		return nil
	}
	f, recovery := ofNotice(n), "`"+hostCommand("recover", h)+"`"
	switch n.Reason {
	case resource.ReasonDisputed:
		f.Problem = "disputed since a restore, and left as it is: " + n.Message
		f.Advice, f.Action = "bring its instance's spec up to date, or delete an instance that is gone with --force; then resume it", hostCommand("resume", h)
	case resource.ReasonMissing:
		f.Problem = "it has vanished from the back end, or from the configured filter, and is left as it is"
		f.Advice = "check the filter, restore the back end's database, or enrol the node under its old id " + h.Status.ExternalID +
			"; to give the host up, move any instance on it with `metalbus replace`, and then " + recovery + " drops the record"
	case resource.ReasonTaken:
		if h.Status.Owner == nil && h.Status.Quarantine == nil {
			return nil
		}
		f.Advice = "find out who took it; once it is free in the back end and its instance has moved with `metalbus replace`, " + recovery + " wipes it"
	case resource.ReasonDuplicate:
		f.Problem, f.Advice = "duplicate: "+n.Message, "remove this node from the back end, or give up the other host first"
	case resource.ReasonBMCLost:
		f.Advice = "check the BMC's power, network and credentials"
	case resource.ReasonAltered:
		f.Advice = "undo that in the back end, or have the tenant reinstall or replace the instance"
	case resource.ReasonUnusable:
		f.Problem, f.Advice = "no instance is given a host "+n.Message, "mend that in the back end, or take the node out of the configured filter"
	default:
		return nil
	}
	return forInstance(h, f)
}

func unwired(h *api.Host) *events.Finding {
	if c := h.Status.Condition(api.ConditionWired); c.Status == api.False {
		return forInstance(h, ofCondition(c, "its ports cannot be set: "+c.Message, "mend the switch or the network manager; this is retried"))
	}
	return nil
}

// powerless has the back end's own words, which its instance does not show to its tenant.
func powerless(h *api.Host) *events.Finding {
	n := h.Status.LastError
	if n == nil || n.Reason != "PowerFailed" || !inUse(h) {
		return nil
	}
	f := ofNotice(n)
	f.Problem = fmt.Sprintf("its power cannot be switched for instance %s/%s: %s", h.Status.Owner.Tenant, h.Status.Owner.Name, n.Message)
	f.Advice = "check the BMC, and reset it if it does not obey; the switch is retried"
	return f
}

func blockedRecovery(h *api.Host) *events.Finding {
	if c := h.Status.Condition(api.ConditionRecovered); resource.Recovering(h) && c.Status == api.False && remedies[c.Reason] != "" {
		return ofCondition(c, "its recovery is blocked: "+c.Message, remedies[c.Reason])
	}
	return nil
}

func quarantined(h *api.Host) *events.Finding {
	n := h.Status.Quarantine
	if n == nil || h.Status.Owner != nil {
		return nil
	}
	f := ofNotice(n)
	f.Problem, f.Advice, f.Action = "quarantined: "+n.Message, "mend the cause; then a recovery wipes and frees it", hostCommand("recover", h)
	if n.Reason == resource.ReasonOrphaned {
		f.Problem = "orphaned, and " + f.Problem
		// Only the operator knows whose it is, so no command is offered: the one at hand would erase it.
		f.Advice, f.Action = "a tenant's system may still run on it: restore the event log, adopt it with `metalbus host adopt`, or save its data and wipe it with `metalbus host recover`", ""
	}
	return f
}

func unhealthy(h *api.Host) *events.Finding {
	c := h.Status.Condition(api.ConditionHealthy)
	if c.Status != api.False || resource.Unavailable(h, resource.ReasonMissing) {
		return nil
	}
	f := forInstance(h, ofCondition(c, c.Message, "read the BMC's event log, and mend the hardware"))
	if d := h.Status.Diagnosis; d != nil && d.Error != "" {
		f.Problem += "; not all of its parts could be read: " + d.Error
	}
	if h.Status.Health != "Critical" {
		f.Severity = events.SeverityWarning
	}
	return f
}

func quarantineBrake(fleet []*api.Host) []events.Finding {
	since, braked := resource.QuarantineBrakedSince(fleet)
	if !braked {
		return nil
	}
	return []events.Finding{{
		Subject: "the fleet", Reason: "QuarantineBraked", Severity: events.SeverityCritical, Since: since,
		Problem: "failed deploys have quarantined so many hosts that others that fail now stay in use",
		Advice:  "look for a cause that they share, such as the ramdisk or the provisioning network; then recover them, or cordon those that stay out",
	}}
}

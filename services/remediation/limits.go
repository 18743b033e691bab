package remediation

import (
	"fmt"
	"slices"
	"time"

	"github.com/metalbus/metalbus/internal/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// keep is whyNot's reason where the condition already says the right thing.
const keep = "-"

const reasonNoSpare = "NoSpareHost"

var refusals = map[string]string{
	"UnknownStrategy":   "this release does not know the policy's strategy",
	"HostInMaintenance": "the operator has the host in maintenance",
	"Halted":            "a halted instance is never powered on",
	"Protected":         "spec.deletionProtection forbids a replacement, which loses the disks",
	"ReplaceNotAllowed": "a replacement loses the disks, and needs spec.allowReplace",
}

// refusal is why the strategy may not be used on the instance at all.
func refusal(i *api.Instance, strategy api.Strategy) string {
	switch {
	case !slices.Contains(mildestFirst, strategy):
		return "UnknownStrategy"
	case strategy == api.StrategyNotify:
		return ""
	case i.Status.Condition(api.ConditionHostManageable).Reason == "Maintenance":
		return "HostInMaintenance"
	case strategy == api.StrategyReboot && i.Spec.RunStrategy == api.RunHalted:
		return "Halted"
	case strategy == api.StrategyReplace && resource.IsSet(i.Spec.DeletionProtection):
		return "Protected"
	case strategy == api.StrategyReplace && !i.Spec.AllowReplace:
		return "ReplaceNotAllowed"
	}
	return ""
}

// whyNot says why no repair starts now, and until when, if time alone ends
// that. An empty reason lets one start.
func (s situation) whyNot(i *api.Instance, r *api.Remediation, problem *fault) (reason, message string, until time.Time) {
	spec := s.policy.Spec
	attempts := r.Attempts
	if r.Strategy != spec.Strategy {
		attempts = 0
	}
	if reason := refusal(i, spec.Strategy); reason != "" {
		return reason, refusals[reason], until
	}
	confirmed, due := s.confirms(r, attempts, problem)
	spare := i.Status.Condition(api.ConditionSpareReserved)
	switch install := i.Status.Install; {
	case spec.Strategy == api.StrategyNotify && attempts > 0:
		return keep, "", until
	case attempts >= max(spec.RetryLimit, 1):
		return "RetryLimitReached", fmt.Sprintf("still unhealthy after %d attempts (%s): retryLimit is spent, and nothing more is tried", attempts, spec.Strategy), until
	case spec.Strategy != api.StrategyNotify && (install == nil || install.State != api.InstallWritten || i.Status.Leaving != ""):
		return "NotRunning", "no repair starts before the image is written", until
	case !confirmed:
		return "Confirming", "the fault has to last for the policy's timeout, and show in a later sweep", due
	case s.tally.braked():
		return "TooManyUnhealthy", "more instances are unhealthy than the policy's maxUnhealthy allows, so no repair starts", until
	case spare.Status != "":
		// Provisioning has yet to take back its answer to the last request.
		return keep, "", until
	case r.State == api.RemediationNoSpare && spec.Strategy == api.StrategyReplace && !s.freed.After(r.Since) &&
		i.Status.Condition(api.ConditionRemediated).Reason == reasonNoSpare:
		return keep, "", until
	case spec.Strategy != api.StrategyNotify && !s.slotFree:
		return "Queued", "as many repairs are running as may run at once", until
	case s.stale && problem.Type == api.ConditionHealthy:
		return "Confirming", "the fault has to show in a new sweep; check that health-watcher runs", until
	}
	return "", "", until
}

// confirms reports whether the fault has lasted, and when time alone may make
// that so. Changes arrive one by one: only a sweep that began after the fault
// fell due shows that it still holds, and how many others there are.
func (s situation) confirms(r *api.Remediation, attempts int, problem *fault) (confirmed bool, due time.Time) {
	if problem.Type != api.ConditionHealthy {
		due = problem.due.Add(s.settle)
		return !s.now.Before(due), due
	}
	afterLastRepair := attempts == 0 || s.swept.After(r.Since)
	return s.swept.After(problem.due) && s.swept.After(problem.LastUpdateTime) && afterLastRepair, time.Time{}
}

package remediation

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// keep is whyNot's reason where the condition already says the right thing.
const keep = "-"

const (
	reasonConfirming       = "Confirming"
	reasonTooManyUnhealthy = "TooManyUnhealthy"
)

func hostLost(i *api.Instance) bool { return resource.HostLost(i.Status.HostUnavailable) }

// reinstallFailed is true if the old system was kept because the spec's image could not be installed.
func reinstallFailed(i *api.Instance) bool {
	return i.Status.Install != nil && i.Status.Install.Outdated && len(i.Status.Attempts.Failures) > 0
}

// refusal is why the strategy may not be used on the instance at all.
func refusal(i *api.Instance, strategy api.Strategy) (reason, message string) {
	switch {
	case !slices.Contains(mildestFirst, strategy):
		return "UnknownStrategy", "this release does not know the policy's strategy"
	case strategy == api.StrategyNotify:
	case i.Status.HostUnavailable == resource.ReasonMaintenance:
		return "HostInMaintenance", "the operator has the host in maintenance"
	case resource.InRescue(i):
		return "InRescue", "the tenant is mending the instance from a rescue system"
	case strategy == api.StrategyReboot && i.Spec.RunStrategy == api.RunHalted:
		return resource.ReasonHalted, "a halted instance is never powered on"
	case strategy == api.StrategyReboot && hostLost(i):
		return "HostLost", "a host that may no longer hold the instance's system is never powered on"
	case strategy == api.StrategyReplace && resource.IsSet(i.Spec.DeletionProtection):
		return "Protected", "spec.deletionProtection forbids a replacement, which loses the disks"
	case strategy == api.StrategyReplace && !i.Spec.AllowReplace:
		return "ReplaceNotAllowed", "a replacement loses the disks, and needs spec.allowReplace"
	case strategy == api.StrategyReplace && reinstallFailed(i):
		return "ReinstallFailed", "another host would get the image that could not be installed: reinstall with one that works"
	}
	return "", ""
}

// whyNot says why no repair starts now, and until when, if time alone ends
// that. An empty reason lets one start.
func (s situation) whyNot(i *api.Instance, r *api.Remediation, problem *fault) (reason, message string, until time.Time) {
	spec := s.policy.Spec
	attempts := r.Attempts
	if r.Strategy != spec.Strategy {
		attempts = 0
	}
	if reason, message := refusal(i, spec.Strategy); reason != "" {
		return reason, message, until
	}
	due := problem.due
	if attempts > 0 {
		due = latest(due, r.Since)
	}
	confirmed, confirmedAt := s.confirms(problem, due)
	// Recoveries arrive one by one, so the brake comes off while some that are over still show.
	watched, watchedAt := s.confirms(problem, s.watched)
	spare := i.Status.Condition(api.ConditionSpareReserved)
	switch install := i.Status.Install; {
	case spec.Strategy == api.StrategyNotify && attempts > 0:
		return keep, "", until
	case attempts >= max(spec.RetryLimit, 1):
		return "RetryLimitReached", fmt.Sprintf("still unhealthy after %s (%s): retryLimit is spent, and nothing more is tried", english.Plural(attempts, "attempt", ""), spec.Strategy), until
	case spec.Strategy != api.StrategyNotify && (install == nil || install.State != api.InstallWritten || i.Status.Leaving != ""):
		return "NotRunning", "no repair starts before the image is written", until
	case spec.Strategy != api.StrategyNotify && i.Status.PowerFault == api.PowerFaultBackend:
		return resource.ReasonBackendError, "no repair starts while the back end fails, which says nothing of the host", until
	case s.tally.braked():
		return reasonTooManyUnhealthy, "more instances are unhealthy than the policy's maxUnhealthy allows, so no repair starts", until
	case !confirmed:
		return reasonConfirming, "the fault has to last for the policy's timeout, and show in a later sweep", confirmedAt
	case spare.Status != "":
		// Provisioning has yet to take back its answer to the last request.
		return keep, "", until
	case r.State == api.RemediationNoSpare && spec.Strategy == api.StrategyReplace && !s.freed.After(r.Since):
		return keep, "", until
	case spec.Strategy != api.StrategyNotify && !s.slotFree:
		return "Queued", "as many repairs are running as may run at once", until
	case s.stale && problem.Type == api.ConditionHealthy:
		return reasonConfirming, "the fault has to show in a new sweep; check that health-watcher runs", until
	case !watched:
		return reasonConfirming, "the fault has to last for the policy's timeout, and show in a later sweep", watchedAt
	}
	return "", "", until
}

// confirms reports whether the fault has outlasted due, and when time alone may
// make that so. Changes arrive one by one: only a sweep that began after due
// shows that the fault still holds, and how many others there are.
func (s situation) confirms(problem *fault, due time.Time) (confirmed bool, at time.Time) {
	if problem.Type == api.ConditionHealthy {
		return s.swept.After(latest(due, problem.LastUpdateTime)), time.Time{}
	}
	due = due.Add(s.settle)
	return !s.now.Before(due), due
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

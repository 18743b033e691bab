package resource

import (
	"slices"

	"github.com/metalbus/metalbus/pkg/api"
)

// ReasonHalted is the reason of Ready on an instance that is off as asked.
const ReasonHalted = "Halted"

// HostLost reports whether a host that is unavailable for that reason may no
// longer hold its instance's system.
func HostLost(reason string) bool {
	return reason == ReasonAltered || reason == ReasonMissing || reason == ReasonTaken
}

// Phase computes o's phase from the rest of it, and from the phase that it had.
func Phase(o api.Object) api.Phase {
	if Deleted(o) {
		return api.PhaseDeleted
	}
	if host, ok := o.(*api.Host); ok {
		return hostPhase(host)
	}
	status := o.Common()
	instance, _ := o.(*api.Instance)
	switch {
	case Deleting(o):
		return api.PhaseDeleting
	case status.IsTrue(api.ConditionFailed):
		return api.PhaseFailed
	case status.IsTrue(api.ConditionReady):
		return api.PhaseReady
	case instance == nil || instance.Status.Host == nil:
		return api.PhasePending
	case declared(status.Phase):
		return status.Phase
	case !hasBeenAtGoal(instance):
		return api.PhaseProvisioning
	case instance.Spec.RunStrategy == api.RunHalted || !instance.Status.ShutdownSince.IsZero():
		return api.PhaseStopping
	}
	return api.PhaseStarting
}

// declared is true of the phases that a step names when it reports on Ready. They
// stand until the next such report.
func declared(phase api.Phase) bool {
	return phase == api.PhaseStopped || phase == api.PhaseRescue || phase == api.PhaseUnavailable
}

// hasBeenAtGoal is true from an install's first Ready or Stopped until the next install.
func hasBeenAtGoal(i *api.Instance) bool {
	since := []api.Phase{api.PhaseReady, api.PhaseStopping, api.PhaseStarting}
	install := i.Status.Install
	return slices.Contains(since, i.Status.Phase) && install != nil && install.State == api.InstallWritten && i.Status.Leaving == ""
}

// AtGoal reports whether the instance is running or halted, as its spec asks.
func AtGoal(i *api.Instance) bool {
	return i.Status.Phase == api.PhaseReady || i.Status.Phase == api.PhaseStopped
}

func hostPhase(h *api.Host) api.Phase {
	switch s := &h.Status; {
	case Deleting(h):
		return api.PhaseDeleting
	case s.Stage == api.StageRetired:
		return api.PhaseRetired
	case s.Stage == api.StageRemoving:
		return api.PhaseRetiring
	case Recovering(h) && s.Wipe == "" && InspectionDue(h):
		return api.PhaseInspecting
	case Recovering(h) && s.Stage == "" && !IsSet(h.Spec.Retired):
		return api.PhaseRecovering
	case InProgress(s.Maintenance) && (s.Quarantine == nil || s.Owner != nil):
		return api.PhaseMaintenance
	case s.Owner != nil && s.Wipe != "":
		return api.PhaseWiping
	case s.Owner != nil && !Recovering(h):
		return api.PhaseClaimed
	case s.Quarantine != nil && s.Owner == nil:
		return api.PhaseQuarantined
	case s.Unavailable != nil:
		return api.PhaseUnavailable
	case IsSet(h.Spec.Retired):
		return api.PhaseRetiring
	case Enrolling(h):
		return api.PhaseEnrolling
	case InspectionDue(h), HardwareUnchecked(h):
		return api.PhaseInspecting
	case HardwareHeld(h):
		return api.PhaseUnavailable
	}
	return api.PhaseAvailable
}

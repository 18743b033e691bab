package resource

import "github.com/metalbus/metalbus/pkg/api"

// Adopting is true of an instance whose adoption has not succeeded. It holds no
// system, so nothing is ever erased for it.
func Adopting(i *api.Instance) bool { return i.Spec.Adopt != nil && i.Status.AdoptedAt.IsZero() }

// RunsAdopted reports whether the root disk holds the system that was adopted.
func RunsAdopted(i *api.Instance) bool {
	return i.Spec.Adopt != nil && i.Status.Install != nil && i.Status.Install.Serial == 1
}

// NeedsNoAddress is true of an adopted instance for which nobody has yet asked
// anything that would move its ports. Once false it stays so.
func NeedsNoAddress(i *api.Instance) bool {
	adopt := i.Spec.Adopt
	return adopt != nil && !adopt.Attach && i.Spec.ReinstallTrigger == 0 && i.Spec.ReplaceTrigger == 0 && i.Status.Attempts.Serial <= 1
}

// PortsKept reports whether the instance's ports are confirmed to be left as they were found.
func PortsKept(i *api.Instance) bool {
	return i.Status.Wiring != nil && i.Status.Wiring.Mode == api.WiringKept
}

// Unadoptable says why the host cannot be adopted, as far as its record tells. It
// names no other instance, since the tenant may read it.
func Unadoptable(h *api.Host) string {
	switch s := &h.Status; {
	case s.Owner != nil:
		return "Metalbus has it in use"
	case IsSet(h.Spec.Retired) || Leaving(h):
		return "it is retired"
	case s.ExternalID == "" || s.Stage != "" && s.Stage != api.StageToAdopt:
		return "its enrolment has not ended"
	case Disputed(h):
		return "it is disputed since a restore: `metalbus host resume` comes first"
	case HasMaintenance(h):
		return "it has a maintenance: `metalbus host restore` comes first"
	case h.Spec.RecoverTrigger > s.RecoverTrigger:
		return "its recovery has been asked for"
	case s.Quarantine != nil && s.Quarantine.Reason != ReasonOrphaned:
		return "it is quarantined with the reason " + s.Quarantine.Reason
	case Unavailable(h, ReasonMissing), Unavailable(h, ReasonDuplicate):
		return "it is unavailable with the reason " + s.Unavailable.Reason
	case s.Quarantine == nil && s.Unavailable == nil && s.Stage != api.StageToAdopt:
		return "it was free when the back end was last read, so there is nothing to adopt"
	}
	return ""
}

package resource

import (
	"time"

	"github.com/metalbus/metalbus/pkg/api"
)

// ReasonHandedBack is why a host is quarantined that its tenant has had replaced.
const ReasonHandedBack = "HandedBack"

// UntilMaintenance is how long it is until the maintenance in the host's spec is due.
func UntilMaintenance(h *api.Host) time.Duration {
	if at := h.Spec.Maintenance.StartsAt; at != nil {
		return time.Until(*at)
	}
	return 0
}

// InMaintenance is true from when a maintenance is due until its end is carried
// out. No new work starts on the host meanwhile.
func InMaintenance(h *api.Host) bool {
	return h.Spec.Maintenance != nil && UntilMaintenance(h) <= 0 || Begun(h.Status.Maintenance)
}

// HasMaintenance is true of a host whose maintenance is announced, or not yet over.
func HasMaintenance(h *api.Host) bool {
	return h.Spec.Maintenance != nil || h.Status.Maintenance != nil
}

// UnderMaintenance reports whether the instance is kept off for its host's maintenance.
func UnderMaintenance(i *api.Instance) bool { return Begun(i.Status.Maintenance) }

// Begun is true of a maintenance that is more than announced.
func Begun(m *api.MaintenanceStatus) bool { return m != nil && m.State != api.MaintenanceScheduled }

// InProgress is true of a maintenance in which the host is left alone.
func InProgress(m *api.MaintenanceStatus) bool {
	return m != nil && m.State == api.MaintenanceInProgress
}

// ReplaceAsked reports whether the tenant wants the instance off its present host.
func ReplaceAsked(i *api.Instance) bool {
	return i.Status.Host != nil && i.Spec.ReplaceTrigger > i.Status.ReplaceTrigger
}

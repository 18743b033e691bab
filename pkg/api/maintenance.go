package api

import "time"

// ConditionMaintenance is on a host, and on its instance, from when the operator
// announces a maintenance until the host is restored. It is true once the host
// can be worked on.
const ConditionMaintenance = "Maintenance"

// The phases of a host that is out of use for a while.
const (
	// PhaseMaintenance is a host that Metalbus leaves alone until it is restored.
	PhaseMaintenance Phase = "Maintenance"
	// PhaseRecovering is a host that is being wiped with no instance on it.
	PhaseRecovering Phase = "Recovering"
)

// MaintenanceStatus is a host's maintenance, as the host or its instance sees it.
type MaintenanceStatus struct {
	// Reason is the operator's.
	Reason string `json:"reason,omitempty"`
	// StartsAt is absent if the maintenance was to start at once.
	StartsAt time.Time        `json:"startsAt,omitzero"`
	State    MaintenanceState `json:"state"`
}

// MaintenanceState is how far a maintenance has come.
type MaintenanceState string

// The values of MaintenanceState.
const (
	// MaintenanceScheduled has yet to start.
	MaintenanceScheduled MaintenanceState = "Scheduled"
	// MaintenanceStarting waits for a shutdown, or for work that has begun.
	MaintenanceStarting MaintenanceState = "Starting"
	// MaintenanceInProgress leaves the host alone.
	MaintenanceInProgress MaintenanceState = "InProgress"
)

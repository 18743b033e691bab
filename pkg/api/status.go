package api

import "time"

// Status is the part of a resource's status that all kinds share.
type Status struct {
	// Phase is a summary, computed from the rest of the resource.
	Phase Phase `json:"phase,omitempty"`
	// ObservedGeneration is the generation that Phase speaks of.
	ObservedGeneration int64       `json:"observedGeneration,omitempty"`
	Conditions         []Condition `json:"conditions,omitempty"`
	// HeldBy lists the services that have something to undo before a deletion
	// can end.
	HeldBy []string `json:"heldBy,omitempty"`
	// Jobs are the last 10 that ran for the resource, oldest first. The service
	// that launches one writes it.
	Jobs []Job `json:"jobs,omitempty"`
	// Expiry is present with the condition Expiring.
	Expiry *Expiry `json:"expiry,omitempty"`
}

// Expiry is the warning that was given before a resource expires.
type Expiry struct {
	// ExpiresAt is the spec's expiresAt that was warned of.
	ExpiresAt time.Time `json:"expiresAt"`
	// DeleteAt is when the resource is deleted. It is later than ExpiresAt if the
	// resource could not be extended then.
	DeleteAt time.Time `json:"deleteAt"`
}

// Phase is where a resource is in its life.
type Phase string

// The phases of an instance, which can be Unavailable too. Other kinds, except
// Host, use all but Provisioning, Starting, Stopping and Stopped.
const (
	PhasePending      Phase = "Pending"
	PhaseProvisioning Phase = "Provisioning"
	PhaseReady        Phase = "Ready"
	PhaseStarting     Phase = "Starting"
	PhaseStopping     Phase = "Stopping"
	PhaseStopped      Phase = "Stopped"
	PhaseFailed       Phase = "Failed"
	PhaseDeleting     Phase = "Deleting"
	PhaseDeleted      Phase = "Deleted"
)

// The phases of a host. One that has left the back end ends as Deleted.
const (
	PhaseEnrolling   Phase = "Enrolling"
	PhaseInspecting  Phase = "Inspecting"
	PhaseAvailable   Phase = "Available"
	PhaseClaimed     Phase = "Claimed"
	PhaseWiping      Phase = "Wiping"
	PhaseQuarantined Phase = "Quarantined"
	PhaseUnavailable Phase = "Unavailable"
	PhaseRetiring    Phase = "Retiring"
	PhaseRetired     Phase = "Retired"
)

// Condition is one fact about a resource, and why it holds.
type Condition struct {
	// Type names the fact, such as Ready.
	Type   string          `json:"type"`
	Status ConditionStatus `json:"status"`
	// Reason is one word for why, which programs can match.
	Reason string `json:"reason"`
	// Message says why, for people.
	Message string `json:"message"`
	// LastTransitionTime is when Status last changed.
	LastTransitionTime time.Time `json:"lastTransitionTime"`
	// LastUpdateTime is when Status or Reason last changed.
	LastUpdateTime time.Time `json:"lastUpdateTime,omitzero"`
}

// ConditionStatus says whether a condition holds.
type ConditionStatus string

// The values of ConditionStatus.
const (
	True    ConditionStatus = "True"
	False   ConditionStatus = "False"
	Unknown ConditionStatus = "Unknown"
)

// Condition types that any kind may have.
const (
	// ConditionReady is true at the resource's goal. Until then it says what
	// the resource waits for.
	ConditionReady = "Ready"
	// ConditionFailed is present when nothing more happens without a change.
	ConditionFailed = "Failed"
	// ConditionOverdue is present while a step takes longer than expected.
	ConditionOverdue = "Overdue"
	// ConditionExpiring is present shortly before spec.expiresAt.
	ConditionExpiring = "Expiring"
	// ConditionOwnedResourcesDeleted is present, and false, while something that
	// was made for the resource cannot be deleted with it.
	ConditionOwnedResourcesDeleted = "OwnedResourcesDeleted"
)

// Condition returns the condition of that type. One that is absent has an
// empty Status.
func (s *Status) Condition(conditionType string) Condition {
	for _, c := range s.Conditions {
		if c.Type == conditionType {
			return c
		}
	}
	return Condition{Type: conditionType}
}

// IsTrue reports whether the condition of that type is present and true.
func (s *Status) IsTrue(conditionType string) bool {
	return s.Condition(conditionType).Status == True
}

package api

import "time"

// InstancePool keeps a number of like instances running.
type InstancePool struct {
	Header
	Spec   InstancePoolSpec   `json:"spec"`
	Status InstancePoolStatus `json:"status,omitzero"`
}

// Common implements Object.
func (p *InstancePool) Common() *Status { return &p.Status.Status }

// InstancePoolSpec says how many members a pool has, and what they are.
type InstancePoolSpec struct {
	// HostSets give the number of members on each type of host.
	HostSets []HostSet `json:"hostSets"`
	// Instance is the spec of new members. Each takes its hostType from its
	// host set.
	Instance InstanceSpec `json:"instance"`
	// AllOrNone gives hosts to the waiting members only when there is one for each.
	AllOrNone bool `json:"allOrNone,omitempty"`
	// Placement decides among the hosts that are given from now on. It moves no member.
	Placement Placement `json:"placement,omitzero"`
	// Rollout reinstalls outdated members. An update that omits it keeps it.
	Rollout Rollout `json:"rollout,omitzero"`
	// ExpiresAt is when the pool is deleted. An update that omits it keeps it.
	ExpiresAt *time.Time `json:"expiresAt,omitempty"`
}

// HostSet is a number of members on one type of host.
type HostSet struct {
	// HostType is the class of host that these members run on.
	HostType string `json:"hostType"`
	// Replicas is how many there are. It may be 0.
	Replicas int `json:"replicas"`
}

// Placement names labels of hosts. A host that lacks one of them is not used.
type Placement struct {
	// Together is a label of which all members' hosts have one value, whichever that is.
	Together string `json:"together,omitempty"`
	// Spread is a label over whose values the members go as evenly as the free hosts allow.
	Spread string `json:"spread,omitempty"`
}

// Rollout asks for the pool's outdated members to be reinstalled.
type Rollout struct {
	// Trigger starts a rollout when it is raised, which erases those members' root disks.
	Trigger int64 `json:"trigger,omitempty"`
	// MaxUnavailable is how many members may be down at once: a number, or a
	// percentage, which is rounded down to no less than 1. Without it that is 1.
	MaxUnavailable *CountOrPercent `json:"maxUnavailable,omitempty"`
	// Target stands for what members were to have when the trigger was raised, so
	// that a later edit is not rolled out. Metalbus sets it.
	Target string `json:"target,omitempty"`
}

// RolloutStatus is how the latest rollout stands.
type RolloutStatus struct {
	// Trigger is the last one that was taken up.
	Trigger int64        `json:"trigger"`
	State   RolloutState `json:"state"`
	// Generation is the pool's when the rollout came to that state.
	Generation int64 `json:"generation"`
	// Message says why it stopped.
	Message string `json:"message,omitempty"`
}

// RolloutState is how far a rollout has come.
type RolloutState string

// The values of RolloutState.
const (
	RolloutRunning RolloutState = "Running"
	RolloutDone    RolloutState = "Done"
	// RolloutFailed stopped at a member that did not come back.
	RolloutFailed RolloutState = "Failed"
	// RolloutSuperseded stopped because what members are to have was changed again.
	RolloutSuperseded RolloutState = "Superseded"
)

// InstancePoolStatus counts a pool's members.
type InstancePoolStatus struct {
	Status
	// Wanted is the sum of the replicas.
	Wanted int `json:"wanted"`
	// Ready counts the members that are ready, or stopped as asked.
	Ready int `json:"ready"`
	// Waiting is how many are lacking.
	Waiting int `json:"waiting"`
	// Outdated counts the members that a rollout would give another image, template, keys or data.
	Outdated int `json:"outdated,omitempty"`
	// Unhealthy counts the members whose hardware reports a fault.
	Unhealthy int `json:"unhealthy,omitempty"`
	// Rollout is absent until the first.
	Rollout *RolloutStatus `json:"rollout,omitempty"`
	// Failures counts the rounds of failed members since the pool was last
	// whole or edited. It sets the back-off.
	Failures int `json:"failures,omitempty"`
	// ReplaceAt is when the members that have failed are replaced.
	ReplaceAt time.Time `json:"replaceAt,omitzero"`
}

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

// InstancePoolStatus counts a pool's members.
type InstancePoolStatus struct {
	Status
	// Wanted is the sum of the replicas.
	Wanted int `json:"wanted"`
	// Ready counts the members that are ready, or stopped as asked.
	Ready int `json:"ready"`
	// Waiting is how many are lacking.
	Waiting int `json:"waiting"`
	// Failures counts the rounds of failed members since the pool was last
	// whole or edited. It sets the back-off.
	Failures int `json:"failures,omitempty"`
	// ReplaceAt is when the members that have failed are replaced.
	ReplaceAt time.Time `json:"replaceAt,omitzero"`
}

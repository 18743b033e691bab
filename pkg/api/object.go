// Package api holds Metalbus's resource types, as they appear in manifests,
// requests and events.
package api

import "time"

// Version is the apiVersion of every resource.
const Version = "metalbus.io/v1"

// Fleet is the reserved tenant that holds the operator's kinds.
const Fleet = "fleet"

// Object is a pointer to any resource.
type Object interface {
	// Head returns the resource's apiVersion, kind and metadata.
	Head() *Header
	// Common returns the part of the status that all kinds share.
	Common() *Status
}

// Header opens every resource.
type Header struct {
	APIVersion string   `json:"apiVersion,omitempty"`
	Kind       string   `json:"kind,omitempty"`
	Metadata   Metadata `json:"metadata,omitzero"`
}

// Head implements Object.
func (h *Header) Head() *Header { return h }

// Metadata identifies a resource.
type Metadata struct {
	// Name is a DNS label, unique among the tenant's resources of this kind.
	Name string `json:"name,omitempty"`
	// Tenant owns the resource. It is fleet for the operator's kinds.
	Tenant string `json:"tenant,omitempty"`
	// Labels are replaced by an update.
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations are merged by an update.
	Annotations map[string]string `json:"annotations,omitempty"`
	// UID is never used again. In a request it is a precondition.
	UID string `json:"uid,omitempty"`
	// Generation rises when the spec changes or deletion is requested. In a
	// request it is a precondition.
	Generation int64 `json:"generation,omitempty"`
	// Revision rises by exactly one with each event of this uid.
	Revision int64 `json:"revision,omitempty"`
	// CreatedAt is when the resource was made.
	CreatedAt time.Time `json:"createdAt,omitzero"`
	// Owner is set on what Metalbus made for another resource. It is deleted
	// with that resource.
	Owner *OwnerRef `json:"owner,omitempty"`
	// Deletion is set once deletion has been requested.
	Deletion *Deletion `json:"deletion,omitempty"`
}

// OwnerRef names a resource of the same tenant.
type OwnerRef struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	UID  string `json:"uid"`
	// Index is a member's number in its pool, from 1. A member that takes another's place takes its number.
	Index int `json:"index,omitempty"`
}

// Deletion records how far a deletion has come.
type Deletion struct {
	RequestedAt time.Time `json:"requestedAt"`
	// ForcedAt is when the operator allowed the deletion to end without
	// confirmation from the hardware.
	ForcedAt time.Time `json:"forcedAt,omitzero"`
	// FinishedAt is set in the resource's last event.
	FinishedAt time.Time `json:"finishedAt,omitzero"`
}

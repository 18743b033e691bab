package api

import "time"

// Reservation holds hosts for one tenant, so that no other gets them. That tenant can read it.
type Reservation struct {
	Header
	Spec   ReservationSpec   `json:"spec"`
	Status ReservationStatus `json:"status,omitzero"`
}

// Common implements Object.
func (r *Reservation) Common() *Status { return &r.Status.Status }

// ReservationSpec says which hosts are held, for whom and when.
type ReservationSpec struct {
	// Tenant gets the hosts. It cannot change.
	Tenant string `json:"tenant"`
	// HostType is the class of the hosts. It cannot change.
	HostType string `json:"hostType"`
	// Count is how many hosts are held, with those that the tenant already uses.
	// Without it, all that match hostSelector are.
	Count int `json:"count,omitempty"`
	// HostSelector lists labels that the hosts must have.
	HostSelector map[string]string `json:"hostSelector,omitempty"`
	// StartsAt is when it begins to take hosts. Without it that is at once.
	StartsAt *time.Time `json:"startsAt,omitempty"`
	// ExpiresAt is when the reservation is deleted. Instances on its hosts run
	// on. An update that omits it keeps it.
	ExpiresAt *time.Time `json:"expiresAt,omitempty"`
}

// ReservationStatus counts a reservation's hosts.
type ReservationStatus struct {
	Status
	// Wanted is the count, or else how many hosts match. It is 0 before the start.
	Wanted int `json:"wanted"`
	// Held counts the working hosts that are reserved now, in use or not.
	Held int `json:"held"`
	// InUse counts those of them that the tenant's instances have.
	InUse int `json:"inUse"`
}

package resource

import "github.com/metalbus/metalbus/pkg/api"

// What keeps a host that is otherwise free from some tenants.
const (
	ObstacleReserved = "reserved"
	ObstacleKept     = "kept for a waiting pool"
)

// ReasonReservationShort is why a reservation is not ready.
const ReasonReservationShort = "ReservationShort"

// ReservedFor gives the tenant that the host is reserved for, or "".
func ReservedFor(h *api.Host) string {
	if h.Status.Reservation == nil {
		return ""
	}
	return h.Status.Reservation.Tenant
}

// Withheld says why a new instance of the tenant would not get the host even if it had no Obstacle.
func Withheld(h *api.Host, tenant string) string {
	switch {
	case h.Status.Reservation != nil && ReservedFor(h) != tenant:
		return ObstacleReserved
	case h.Status.KeptFor != nil:
		return ObstacleKept
	}
	return ""
}

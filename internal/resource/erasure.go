package resource

import "github.com/metalbus/metalbus/pkg/api"

// ObstacleUnerased passes by itself: provisioning erases such a host.
const ObstacleUnerased = "awaiting an erase"

// Suffices reports whether a host may pass to another tenant on this evidence.
func Suffices(e api.Erasure, unprovenAccepted bool) bool {
	if e.Unproven {
		return unprovenAccepted
	}
	return len(e.Steps) > 0
}

// LacksErasure is true of a host that has been used, and has too little
// evidence of a wipe since.
func LacksErasure(h *api.Host, unprovenAccepted bool) bool {
	if h.Status.LastWipe == nil {
		return h.Status.Used
	}
	return !Suffices(h.Status.LastWipe.Erasure, unprovenAccepted)
}

package resource

import (
	"cmp"
	"strings"

	"github.com/metalbus/metalbus/pkg/api"
)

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

// Evidence says in words what is known of the host's last wipe, if anything.
func Evidence(h *api.Host) string {
	return EvidenceOf(cmp.Or(h.Status.LastWipe, &api.Wipe{}).Erasure)
}

// EvidenceOf says in words what a wipe is known to have done.
func EvidenceOf(wipe api.Erasure) string {
	var parts []string
	if len(wipe.Steps) > 0 {
		parts = append(parts, "steps: "+strings.Join(wipe.Steps, ", "))
	}
	if len(wipe.Disks) > 0 {
		parts = append(parts, "disks: "+strings.Join(wipe.Disks, ", "))
	}
	if wipe.Unproven {
		parts = append(parts, "a full erase is not proven, which the operator has accepted")
	}
	return strings.Join(parts, "; ")
}

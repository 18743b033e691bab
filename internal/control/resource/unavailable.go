package resource

import "github.com/metalbus/metalbus/pkg/api"

// Why a host is unavailable.
const (
	// ReasonDisputed is for a restored record that may be out of date. Neither
	// the host nor its ports are changed until the operator resumes it.
	ReasonDisputed    = "Disputed"
	ReasonMaintenance = "Maintenance"
	ReasonBMCLost     = "BMCUnreachable"
	ReasonMissing     = "Missing"
	ReasonTaken       = "TakenByAnother"
	ReasonDuplicate   = "Duplicate"
	// ReasonAltered is for a host in use that was undeployed or rescued in the back end.
	ReasonAltered = "Altered"
	// ReasonUnusable is for a free host on which no instance could work. Its
	// message is fit to follow a count of hosts.
	ReasonUnusable = "Unusable"
)

// ReasonOrphaned is why a host is quarantined whose claim no instance knows of.
const ReasonOrphaned = "Orphaned"

// Unavailable reports whether the host is unavailable for that reason.
func Unavailable(h *api.Host, reason string) bool {
	return h.Status.Unavailable != nil && h.Status.Unavailable.Reason == reason
}

// Disputed reports whether the host is unavailable for ReasonDisputed.
func Disputed(h *api.Host) bool { return Unavailable(h, ReasonDisputed) }

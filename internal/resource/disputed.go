package resource

import "github.com/metalbus/metalbus/pkg/api"

// ReasonDisputed is why a host is unavailable whose restored record may be out
// of date. Neither the host nor its ports are changed until the operator resumes it.
const ReasonDisputed = "Disputed"

// Disputed reports whether the host is unavailable for ReasonDisputed.
func Disputed(h *api.Host) bool {
	return h.Status.Unavailable != nil && h.Status.Unavailable.Reason == ReasonDisputed
}

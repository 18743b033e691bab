package resource

import "github.com/metalbus/metalbus/pkg/api"

// Why a deploy has put a host in quarantine.
const (
	ReasonDeployFailed = "DeployFailed"
	ReasonNoCallback   = "NoCallback"
)

// ReasonBackendError is the reason of a step that the back end itself has
// failed. It is no evidence against the host.
const ReasonBackendError = "BackendError"

// QuarantineBraked is true once failed deploys have taken out a tenth of the
// fleet, and at least two hosts: so many faults are likely to have one cause
// elsewhere. A cordon says that the operator knows of a host, which then does not count.
func QuarantineBraked(fleet []*api.Host) bool {
	out := 0
	for _, h := range fleet {
		if q := h.Status.Quarantine; q != nil && (q.Reason == ReasonDeployFailed || q.Reason == ReasonNoCallback) && !IsSet(h.Spec.Cordoned) {
			out++
		}
	}
	return out >= max(2, len(fleet)/10)
}

package resource

import (
	"slices"
	"time"

	"github.com/metalbus/metalbus/pkg/api"
)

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
	_, braked := QuarantineBrakedSince(fleet)
	return braked
}

// QuarantineBrakedSince gives the time of the quarantine that put the brake on, too.
func QuarantineBrakedSince(fleet []*api.Host) (since time.Time, braked bool) {
	var times []time.Time
	for _, h := range fleet {
		if q := h.Status.Quarantine; q != nil && (q.Reason == ReasonDeployFailed || q.Reason == ReasonNoCallback) && !IsSet(h.Spec.Cordoned) {
			times = append(times, q.Since)
		}
	}
	limit := max(2, len(fleet)/10)
	if len(times) < limit {
		return time.Time{}, false
	}
	slices.SortFunc(times, time.Time.Compare)
	return times[limit-1], true
}

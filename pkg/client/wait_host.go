package client

import "github.com/metalbus/metalbus/pkg/api"

// hostReached is true once an enrolment or a retirement is over, or has got as far as
// it can without an adoption. Any other change to a host takes effect at once.
func (g Goal) hostReached(h *api.Host) (bool, error) {
	s := &h.Status
	var last api.Inspection
	if s.Inspection != nil {
		last = *s.Inspection
	}
	retiring := h.Spec.Retired != nil && *h.Spec.Retired
	enrolling := s.Stage != api.StageToAdopt && (s.Stage != "" || s.ExternalID == "" && h.Spec.Enrol != "")
	quarantined := s.Quarantine != nil && s.Owner == nil && h.Spec.RecoverTrigger <= s.RecoverTrigger
	inspected := s.Condition(api.ConditionInspected)
	switch {
	case h.Metadata.Generation < g.Generation, s.Stage != api.StageRetired && !maintainedAsAsked(h):
		return false, nil
	case s.Stage == api.StageRetired, !g.Inspection && h.Spec.Maintenance != nil, !retiring && !enrolling && !g.Inspection:
		return true, nil
	case s.ExternalID == "" && s.Enrolment != nil && s.Enrolment.Found && s.ObservedGeneration >= h.Metadata.Generation:
		known := s.Condition(api.ConditionEnrolled)
		return false, g.failed(known.Reason, known.Message)
	case quarantined:
		return false, g.failed(s.Quarantine.Reason, s.Quarantine.Message)
	case !g.Inspection || h.Spec.InspectTrigger > last.Trigger:
		return false, nil
	case inspected.Status == api.False:
		return false, g.failed(inspected.Reason, inspected.Message)
	}
	return s.Phase != api.PhaseInspecting && (s.Owner == nil || s.Owner.UID != h.Metadata.UID), nil
}

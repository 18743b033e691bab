package action

import (
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

func raiseInspectTrigger(host *api.Host) (map[string]any, error) {
	if resource.Leaving(host) {
		return nil, refusal("it has left the back end, so there is nothing to inspect")
	}
	return map[string]any{"inspectTrigger": max(host.Spec.InspectTrigger, resource.InspectionOf(host).Trigger) + 1}, nil
}

// retire also asks for the recovery of a quarantined host, unless a system may still be in service on it.
func retire(host *api.Host) (map[string]any, error) {
	fields, s := map[string]any{"retired": true}, &host.Status
	if resource.Leaving(host) {
		return fields, nil
	}
	if s.Stage == api.StageRegistering || s.Stage == api.StageVerifying {
		return nil, refusal("it has not joined the fleet: `metalbus delete host %s` withdraws it, and erases nothing", host.Metadata.Name)
	}
	if resource.AwaitsAdoption(host) && s.Owner == nil {
		return nil, refusal("it awaits adoption, and may run a system: `metalbus host recover %s` erases it, and then it can be retired", host.Metadata.Name)
	}
	q := s.Quarantine
	if q != nil && s.Owner == nil && q.Reason != resource.ReasonOrphaned && q.Reason != resource.ReasonDuplicate && !resource.Disputed(host) && !resource.HasMaintenance(host) {
		fields["recoverTrigger"] = max(host.Spec.RecoverTrigger, s.RecoverTrigger) + 1
	}
	return fields, nil
}

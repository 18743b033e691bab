package provisioning

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

const reasonInspecting = "Inspecting"

// noInspectionNow leaves a quarantined host's inspection until after its wipe, since
// it may hold a deploy. One that is being enrolled holds none.
func noInspectionNow(h *api.Host) bool {
	s := &h.Status
	wipeFirst := s.Quarantine != nil && (s.Stage != api.StageToErase || resource.IsSet(h.Spec.Retired))
	return !resource.InspectionDue(h) || s.Wipe != "" || wipeFirst || s.Quarantine == nil && notToBeErasedYet(h)
}

// noBlindInspection is false of a new server whose cables nobody has stated. Its ports
// cannot be moved until an inspection has heard the switches, so it boots where it was plugged in.
func noBlindInspection(h *api.Host) bool {
	uncabled := slices.ContainsFunc(h.Status.Interfaces, func(port api.Interface) bool { return port.Provisioning && port.SwitchPort == "" })
	return noInspectionNow(h) || !uncabled || h.Status.Stage != api.StageToErase || resource.InspectionOf(h).Serial > 0
}

func (p *provisioner) inspectWired(ctx context.Context, h *api.Host, stamp api.Owner) reconcile.Result {
	if !offTenantNetworks(h) {
		return awaitProvisioningNetwork()
	}
	return p.inspect(ctx, h, stamp)
}

func (p *provisioner) inspect(ctx context.Context, h *api.Host, stamp api.Owner) reconcile.Result {
	var found *backend.Inspected
	id, last := h.Status.ExternalID, resource.InspectionOf(h)
	_, err := p.act(h, id, "inspect", func() (_ bool, err error) {
		found, err = p.Hosts.Inspect(ctx, id, stamp, 1+last.Serial+h.Status.RecoverTrigger)
		return found != nil, err
	})
	failure, failed := errors.AsType[*backend.Failure](err)
	answered := api.Inspection{Trigger: h.Spec.InspectTrigger, Serial: last.Serial, FinishedAt: last.FinishedAt}
	report := func(status api.ConditionStatus, reason, message string) {
		h.Status.Inspection = &answered
		resource.SetCondition(h, api.Condition{Type: api.ConditionInspected, Status: status, Reason: reason, Message: message})
	}
	switch {
	case failed:
		// A found host on which none has ever worked is not kept waiting for one.
		answered.Due = last.Serial > 0 || h.Status.Stage == api.StageToErase
		report(api.False, resource.ReasonInspectionFailed, failure.Detail)
		return recoveryFailed(h, resource.ReasonInspectionFailed, "its inspection failed: ", failure)
	case errors.Is(err, backend.ErrCannotInspect):
		report(api.False, "NotSupported", err.Error())
		return reconcile.Again()
	case err != nil:
		return p.blocked(h, id, "inspect the host", err)
	case found == nil:
		return reconcile.Waiting(reasonInspecting, "the host is being inspected")
	}
	answered.Serial, answered.FinishedAt = last.Serial+1, resource.Now()
	report(api.True, "Inspected", "the back end has inspected the host")
	checkEvidence(&h.Status, found.Disks)
	return reconcile.Again().As(events.Inspected)
}

// checkEvidence holds the last wipe against the disks that are there. A wipe names
// those of the inspection before it, and one that was away meanwhile was not erased.
func checkEvidence(s *api.HostStatus, present []string) {
	if s.LastWipe == nil || len(s.LastWipe.Disks) == 0 || len(present) == 0 {
		return
	}
	if slices.ContainsFunc(present, lackedBy(s.LastWipe.Disks)) {
		s.LastWipe, s.Used = nil, true
	} else {
		s.LastWipe.Disks = slices.DeleteFunc(s.LastWipe.Disks, lackedBy(present))
	}
}

// lackedBy goes by a disk's serial number where it has one, since /dev/sda is another in each boot.
func lackedBy(disks []string) func(string) bool {
	id := func(disk string) string { return disk[strings.Index(disk, "(")+1:] }
	return func(disk string) bool {
		return !slices.ContainsFunc(disks, func(other string) bool { return id(other) == id(disk) })
	}
}

// inspectAfterUse asks for an inspection of a host that a tenant or a fault may have
// changed. That needs an earlier one to compare with.
func inspectAfterUse(h *api.Host) {
	recovered := h.Status.Quarantine != nil && h.Status.Stage == "" && !resource.IsSet(h.Spec.Retired)
	if resource.InspectionOf(h).Serial > 0 && (!resource.Recovering(h) || recovered) {
		resource.AskInspection(h)
	}
}

package provisioning

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

type hostStep = reconcile.Step[*api.Host]

// hostCare returns the function that picks the steps for a host itself. While
// a host is being recovered it is its own owner.
func (p *provisioner) hostCare() func(*api.Host) []hostStep {
	resume := hostStep{Name: "resume", Condition: api.ConditionResumed, Done: noResumeAsked, Run: p.resume}
	disputed := []hostStep{{Name: "refuse recovery", Condition: api.ConditionRecovered, Done: noRecoveryAsked, Run: refuseRecovery}, resume}
	watch := []hostStep{
		resume,
		{Name: "check owner", Done: p.ownerNamesHost, Run: p.checkOwner},
		{Name: "take up recovery", Condition: api.ConditionRecovered, Done: noRecoveryToTakeUp, Run: takeUpRecovery},
	}
	// A recovery takes a host that no instance holds through the same confirmations
	// as a deletion: one that is quarantined, or to which the eraser has given a chore.
	recovery := []hostStep{
		p.recoveryStep("stop stray host", notStray, p.stopStray),
		p.recoveryStep("inspect uncabled host", noBlindInspection, p.inspect),
		p.recoveryStep("detach host", detachAsked, p.askDetach),
		p.recoveryStep("inspect host", noInspectionNow, p.inspectWired),
		p.recoveryStep("begin wipe", p.noWipeToBegin, beginOwnWipe),
		p.recoveryStep("wipe host", noWipeRunning, p.wipeToRecover),
		p.recoveryStep("release host", nil, p.releaseRecovered),
	}
	return func(h *api.Host) []hostStep {
		switch {
		case resource.Disputed(h):
			return disputed
		case resource.Recovering(h):
			return recovery
		}
		return watch
	}
}

func names(i *api.Instance, h *api.Host) bool {
	return ownedBy(h, i) && slices.Contains(namedHosts(i), h.Metadata.Name)
}

func (p *provisioner) ownerNamesHost(h *api.Host) bool {
	if h.Status.Owner == nil {
		return true
	}
	i, ok := eventlog.Follow[*api.Instance](p.hosts.Reader(h), h.Status.Owner.Tenant, h.Status.Owner.Name)
	return ok && names(i, h)
}

// checkOwner quarantines a host whose claim no instance knows of. An instance
// names a host before the claim and until after it, so this takes a write that
// landed long after its timeout, or a damaged store.
func (p *provisioner) checkOwner(ctx context.Context, h *api.Host) reconcile.Result {
	owner := h.Status.Owner
	i, err := eventlog.Fetch[*api.Instance](ctx, p.Log, owner.Tenant, owner.Name)
	if err != nil && !errors.Is(err, eventlog.ErrNotFound) {
		return reconcile.Error(err)
	}
	if err == nil && names(i, h) {
		return reconcile.Next()
	}
	h.Status.Quarantine = notice(resource.ReasonOrphaned, fmt.Sprintf("it is claimed for instance %s/%s, which has no record of that", owner.Tenant, owner.Name))
	return reconcile.Next().As(free(h))
}

func noRecoveryAsked(h *api.Host) bool { return h.Spec.RecoverTrigger <= h.Status.RecoverTrigger }

// noRecoveryToTakeUp lets one wait for the end of a maintenance, and for a new host's corrected address to reach the back end.
func noRecoveryToTakeUp(h *api.Host) bool {
	uncorrected := h.Status.Stage == api.StageToErase && !resource.ErasesToEnrol(h) && h.Status.Unavailable == nil
	return noRecoveryAsked(h) || resource.HasMaintenance(h) || uncorrected
}

func takeUpRecovery(_ context.Context, h *api.Host) reconcile.Result {
	h.Status.RecoverTrigger = h.Spec.RecoverTrigger
	if h.Status.Phase == api.PhaseUnavailable && resource.Unavailable(h, resource.ReasonMissing) && offTenantNetworks(h) {
		return reconcile.Next().As(remove(h))
	}
	if h.Status.Stage == api.StageToAdopt && h.Status.Owner == nil && h.Status.Quarantine == nil {
		return forgoAdoption(h)
	}
	if h.Status.Phase != api.PhaseQuarantined {
		return reconcile.Waiting("NotQuarantined", "the host is %s, and only a quarantined one is recovered", h.Status.Phase)
	}
	beginRecovery(h)
	return reconcile.Waiting("Recovering", "the host will be wiped").After(0)
}

// forgoAdoption hands a host to the eraser. One that the back end had already is
// again treated as any that was found there.
func forgoAdoption(h *api.Host) reconcile.Result {
	if h.Status.Stage = api.StageToErase; h.Status.Enrolment.Found {
		h.Status.Stage = ""
	}
	return reconcile.Done("NotAdopted", "the host no longer awaits adoption")
}

func beginRecovery(h *api.Host) {
	self := resource.OwnerOf(h)
	h.Status.Owner = &self
	if lastErrorIs(h, reasonPowerFailed) {
		h.Status.LastError = nil // the operator may have mended that since
	}
	if askedByRecovery(h) {
		h.Status.Wiring.Owner.UID = "" // that was an earlier one
	}
}

// askedByRecovery reports whether the last hand-over is the recovery's own. Any
// other proves nothing: the host may have been attached in a log that is lost.
func askedByRecovery(h *api.Host) bool {
	return h.Status.Wiring != nil && h.Status.Wiring.Owner == resource.OwnerOf(h)
}

// recoveryStep runs with the stamp that the back end shows just then.
func (p *provisioner) recoveryStep(name string, done func(*api.Host) bool, run func(context.Context, *api.Host, api.Owner) reconcile.Result) hostStep {
	return hostStep{Name: name, Condition: api.ConditionRecovered, Done: done, Run: func(ctx context.Context, h *api.Host) reconcile.Result {
		stamp, err := p.stampToRecover(ctx, h)
		if err != nil {
			return p.recoveryRefused(h, err)
		}
		return run(ctx, h, stamp)
	}}
}

func (p *provisioner) recoveryRefused(h *api.Host, err error) reconcile.Result {
	switch {
	case errors.Is(err, backend.ErrNotFound) && h.Status.Quarantine != nil:
		return dropVanished(h)
	case !isGone(err):
		return p.blocked(h, h.Status.ExternalID, "recover the host", err)
	case h.Status.Quarantine == nil:
		h.Status.Unavailable = cmp.Or(h.Status.Unavailable, notice(reasonNotFree, "the back end refused a claim: "+err.Error()))
	}
	return reconcile.Waiting(reasonTaken, "the host is not free in the back end, so it is left alone").As(free(h))
}

func wipeConfirmed(h *api.Host) bool { return h.Status.Wipe == api.WipeConfirmed }

func noWipeRunning(h *api.Host) bool { return h.Status.Wipe != api.WipeRunning }

// noWipeToBegin looks for a cause in the very record that the wipe would be saved
// against. A host that was only to be inspected has none, nor one whose retirement is called off.
func (p *provisioner) noWipeToBegin(h *api.Host) bool {
	if h.Status.Wipe != "" {
		return wipeConfirmed(h) || offTenantNetworks(h)
	}
	due := asksErase(h) || resource.LacksErasure(h, p.Hosts.AcceptsUnprovenWipe())
	return h.Status.Quarantine == nil && (!due || notToBeErasedYet(h))
}

func awaitProvisioningNetwork() reconcile.Result {
	return reconcile.Waiting("Detaching", "the ports are being moved to the provisioning network")
}

func detachAsked(h *api.Host) bool {
	return wipeConfirmed(h) || modeOf(h) == api.WiringProvisioning && askedByRecovery(h)
}

func (p *provisioner) askDetach(ctx context.Context, h *api.Host, stamp api.Owner) reconcile.Result {
	if wait, err := p.powerHost(ctx, h, h.Status.ExternalID, stamp, api.PowerOff); err != nil {
		return wait
	}
	forceWiring(h, api.WiringProvisioning, nil)
	return reconcile.Again()
}

func beginOwnWipe(_ context.Context, h *api.Host, _ api.Owner) reconcile.Result {
	if beginWipe(h) != nil {
		return awaitProvisioningNetwork()
	}
	return reconcile.Next()
}

func (p *provisioner) wipeToRecover(ctx context.Context, h *api.Host, stamp api.Owner) reconcile.Result {
	erased, err := p.erase(ctx, h, h.Status.ExternalID, stamp, firstWipe+h.Status.RecoverTrigger)
	if erased != nil && !resource.Suffices(*erased, p.Hosts.AcceptsUnprovenWipe()) {
		// Freed like this, the host would be erased again, for ever.
		err = &backend.Failure{Cause: "the wipe left no evidence", Detail: "the back end names no step that erased the disks"}
	}
	var failure *backend.Failure
	switch {
	case errors.As(err, &failure):
		return recoveryFailed(h, reasonWipeFailed, "the wipe of a recovery failed: ", failure)
	case err != nil:
		return p.blocked(h, h.Status.ExternalID, "wipe the host", err)
	case erased == nil:
		return reconcile.Waiting("Wiping", "the host is being wiped")
	}
	if last := h.Status.LastWipe; last != nil && len(erased.Steps) == 0 && h.Status.Quarantine == nil && !h.Status.Used {
		erased = &last.Erasure // a back end that cannot wipe a free host has left it as the last wipe did
	}
	return reconcile.Next().As(confirmWipe(h, *erased))
}

func (p *provisioner) releaseRecovered(ctx context.Context, h *api.Host, stamp api.Owner) reconcile.Result {
	if err := p.Hosts.Release(ctx, h.Status.ExternalID, stamp); err != nil {
		return p.recoveryRefused(h, err)
	}
	h.Status.Quarantine, h.Status.LastError, h.Status.Unavailable = nil, nil, nil
	if !wipeConfirmed(h) {
		return reconcile.Done("Released", "the host is free, and needed no wipe").As(free(h))
	}
	h.Status.Stage = ""
	return reconcile.Done("Wiped", "the host is wiped and free%s", evidenceText(h)).As(free(h))
}

func recoveryFailed(h *api.Host, reason, lead string, failure *backend.Failure) reconcile.Result {
	h.Status.LastError = notice(reason, failure.Detail)
	h.Status.Quarantine = notice(reason, lead+failure.Detail)
	forceWiring(h, api.WiringIsolated, nil)
	if failure.Stray {
		return reconcile.Again()
	}
	return reconcile.Waiting(reason, "%s", failure.Cause).As(free(h))
}

// notStray is false once recoveryFailed has isolated a host whose agent never called back.
func notStray(h *api.Host) bool {
	return modeOf(h) != api.WiringIsolated || !askedByRecovery(h) || h.Status.Quarantine == nil
}

func (p *provisioner) stopStray(ctx context.Context, h *api.Host, stamp api.Owner) reconcile.Result {
	wait, err := p.powerHost(ctx, h, h.Status.ExternalID, stamp, api.PowerOff)
	if err != nil && !p.cannotPowerOff(h, err) {
		return wait
	}
	return reconcile.Waiting(h.Status.Quarantine.Reason, "the host's agent never reported; check that it can boot from the network").As(free(h))
}

// dropVanished ends the record of a host that the back end has lost, once it is
// on no tenant's network: nothing could take it off afterwards.
func dropVanished(h *api.Host) reconcile.Result {
	if modeOf(h) != api.WiringProvisioning {
		askWiring(h, api.WiringIsolated, nil)
	}
	if !resource.Echoed(h) {
		return reconcile.Waiting("Detaching", "the ports are being isolated")
	}
	h.Status.Owner = nil
	return reconcile.Next().As(remove(h))
}

// stampToRecover returns the stamp that the host carries, and claims a host
// that has none. Only the operator's request wipes under an instance's stamp.
func (p *provisioner) stampToRecover(ctx context.Context, h *api.Host) (api.Owner, error) {
	self := resource.OwnerOf(h)
	found, err := p.Hosts.Get(ctx, h.Status.ExternalID)
	switch {
	case err != nil:
		return self, err
	case found.Foreign, found.Stamp != nil && *found.Stamp != self && h.Status.Quarantine == nil:
		return self, backend.ErrNotOurs
	case found.Stamp != nil:
		return *found.Stamp, nil
	case h.Status.Wipe == api.WipeConfirmed:
		return self, nil
	}
	return self, p.Hosts.Claim(ctx, h.Status.ExternalID, self)
}

func remove(h *api.Host) events.What {
	now := resource.Now()
	h.Metadata.Deletion = &api.Deletion{RequestedAt: now, FinishedAt: now}
	return events.Removed
}

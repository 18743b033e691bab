package provisioning

import (
	"context"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

func rescueStands(i *api.Instance) bool {
	return wantsRescue(i) && noRestartAsked(i) && i.Status.Power != api.PowerOff && i.Status.ShutdownSince.IsZero()
}

func (p *provisioner) rescueGoesOn(i *api.Instance) bool {
	return rescueStands(i) && (i.Status.Rescue.State == api.RescueBooting || p.surveyor.power(i.Status.Host.ExternalID) != api.PowerOff)
}

// interruptRescue reads the host afresh if only the inventory, which may be behind, says that it is off.
func (p *provisioner) interruptRescue(ctx context.Context, i *api.Instance) reconcile.Result {
	if id := i.Status.Host.ExternalID; rescueStands(i) {
		found, err := p.Hosts.Get(ctx, id)
		if err != nil {
			return p.blocked(i, id, "read the host's power", err)
		}
		if found.Power != api.PowerOff {
			p.surveyor.confirmPower(id, found.Power)
			return reconcile.Next()
		}
	}
	i.Status.Rescue.State = api.RescueOff
	return reconcile.Waiting("PoweringOff", "the host is being powered off").After(0)
}

func (p *provisioner) isOff(i *api.Instance) bool {
	return i.Status.Power == api.PowerOff && i.Status.ShutdownSince.IsZero() && i.Status.PowerFault == "" &&
		p.surveyor.power(i.Status.Host.ExternalID) != api.PowerOn
}

func (p *provisioner) powerOffInRescue(ctx context.Context, i *api.Instance) reconcile.Result {
	result, _ := p.powerOff(ctx, i)
	return result
}

func (p *provisioner) noRescueAtLarge(i *api.Instance) bool {
	h := p.ownHost(i)
	return h == nil || modeOf(h) != api.WiringProvisioning || i.Status.PowerFault != api.PowerFaultHost
}

// cutOffRescue isolates a host that will not go off. Its firmware may have started
// the tenant's system in place of the ramdisk.
func (p *provisioner) cutOffRescue(ctx context.Context, i *api.Instance) reconcile.Result {
	result, _ := p.rewire(ctx, i, api.WiringProvisioning, api.WiringIsolated)
	return result
}

func noRescueToRepeat(i *api.Instance) bool {
	return i.Status.Rescue.Failure == "" || wantsRescue(i) && noRestartAsked(i)
}

func forgetRescueFailure(_ context.Context, i *api.Instance) reconcile.Result {
	i.Status.Rescue.Failure = ""
	return reconcile.Again()
}

func reportRescueFailure(_ context.Context, i *api.Instance) reconcile.Result {
	return reconcile.Stalled(reasonRescueFailed, "%s. The host is off and its disks are untouched: restart the instance to try again, or set spec.rescue to false", i.Status.Rescue.Failure)
}

// dropLostRescue lets a tenant who has ended the rescue reinstall or replace a host that someone else has changed.
func dropLostRescue(ctx context.Context, i *api.Instance) reconcile.Result {
	if resource.IsSet(i.Spec.Rescue) || noReinstallAsked(i) && !resource.ReplaceAsked(i) {
		return awaitLostHost(ctx, i)
	}
	i.Status.Rescue = nil
	return reconcile.Again()
}

// prepareUnrescue records the intent. From here the back end may power the host on.
func prepareUnrescue(_ context.Context, i *api.Instance) reconcile.Result {
	i.Status.Rescue.State, i.Status.Power = api.RescueEnding, ""
	resource.RemoveCondition(i, api.ConditionPowerSynced)
	return unrescuing().After(0)
}

func (p *provisioner) unrescue(ctx context.Context, i *api.Instance) reconcile.Result {
	if !p.consoles.Awaited(i) {
		return reconcile.Pause()
	}
	id := i.Status.Host.ExternalID
	done, err := p.act(i, id, "unrescue", func() (bool, error) { return backend.RescuerOf(p.Hosts).Unrescue(ctx, id, resource.OwnerOf(i)) })
	if err != nil {
		return p.blocked(i, id, "end the rescue", err)
	}
	if !done {
		return unrescuing()
	}
	if err := p.noteRescueError(ctx, i, ""); err != nil {
		return reconcile.Error(err)
	}
	i.Status.Rescue = nil
	return reconcile.Again()
}

package provisioning

import (
	"context"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// maintenanceOf is what the instance's status should say. It always begins with an
// announcement, and only the instance itself says that it is at rest.
func (p *provisioner) maintenanceOf(i *api.Instance) *api.MaintenanceStatus {
	h := p.ownHost(i)
	if h == nil || h.Status.Maintenance == nil {
		return nil
	}
	m := *h.Status.Maintenance
	switch {
	case i.Status.Maintenance == nil || !resource.Begun(&m):
		m.State = api.MaintenanceScheduled
	case resource.UnderMaintenance(i):
		m.State = i.Status.Maintenance.State
	default:
		m.State = api.MaintenanceStarting
	}
	return &m
}

func (p *provisioner) maintenanceReported(i *api.Instance) bool {
	was, now := i.Status.Maintenance, p.maintenanceOf(i)
	return was == nil && now == nil || samePlan(was, now) && was.State == now.State
}

func (p *provisioner) reportMaintenance(_ context.Context, i *api.Instance) reconcile.Result {
	m := p.maintenanceOf(i)
	if i.Status.Maintenance = m; m == nil {
		resource.RemoveCondition(i, api.ConditionMaintenance)
		return reconcile.Again().As(events.MaintenanceEnded)
	}
	showMaintenance(i)
	if !resource.Begun(m) {
		return reconcile.Again().As(events.MaintenanceScheduled)
	}
	return reconcile.Again()
}

func showMaintenance(i *api.Instance) {
	m := i.Status.Maintenance
	c := api.Condition{Type: api.ConditionMaintenance, Status: api.False, Reason: reasonScheduled, Message: scheduleText(m)}
	switch m.State {
	case api.MaintenanceStarting:
		c.Reason, c.Message = reasonShuttingDown, "the host is being shut down for maintenance: "+m.Reason
	case api.MaintenanceInProgress:
		c.Status, c.Reason, c.Message = api.True, string(m.State), "the host is in maintenance: "+m.Reason
	}
	resource.SetCondition(i, c)
}

// heldForMaintenance lets an instance go on that had begun to leave its host, and
// one that moves to another, which needs nothing of this one. The end of a rescue
// is seen out too, since the back end starts the host for it.
func heldForMaintenance(i *api.Instance) bool {
	if resource.InProgress(i.Status.Maintenance) {
		return i.Status.Leaving != api.LeavingReplaced
	}
	return resource.UnderMaintenance(i) && !leaving(i) && (i.Status.Rescue == nil || i.Status.Rescue.State != api.RescueEnding)
}

func restsForMaintenance(i *api.Instance) bool { return resource.InProgress(i.Status.Maintenance) }

func noImageBeingWritten(i *api.Instance) bool { return !installIs(i, api.InstallWriting) }

// shutDownForMaintenance is the last that is done to the host, so a technician may switch it on.
func (p *provisioner) shutDownForMaintenance(ctx context.Context, i *api.Instance) reconcile.Result {
	p.deploys.release(i)
	if wait, err := p.power(ctx, i, api.PowerOff); err != nil {
		return wait
	}
	recordPower(i, api.PowerOff)
	// Its system must not start on the provisioning network then. A template's job needs the host to stay there.
	if h := p.ownHost(i); h != nil && modeOf(h) != api.WiringAttached && modeOf(h) != api.WiringKept && (!isImaged(i) || templateApplied(i)) {
		if wait, isolated := p.rewire(ctx, i, modeOf(h), api.WiringIsolated); !isolated {
			return wait
		}
	}
	resource.SetCondition(i, api.Condition{Type: api.ConditionPowerSynced, Status: api.True, Reason: "PoweredOff", Message: "the host is off for maintenance"})
	i.Status.Maintenance.State = api.MaintenanceInProgress
	showMaintenance(i)
	return awaitRestore(ctx, i).As(events.MaintenanceStarted)
}

func awaitRestore(_ context.Context, i *api.Instance) reconcile.Result {
	return reconcile.Waiting(resource.ReasonMaintenance, "the host is in maintenance, and whatever is asked of it waits until the operator restores it: %s",
		i.Status.Maintenance.Reason).In(api.PhaseUnavailable)
}

package provisioning

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

func leaveUnconfirmed(i *api.Instance) reconcile.Result {
	i.Status.Leaving = api.LeavingUnconfirmed
	return reconcile.Again()
}

func fullName(i *api.Instance) string { return i.Metadata.Tenant + "/" + i.Metadata.Name }

// cutOff isolates a host that may be running anything on the provisioning
// network, and powers it off. Neither waits for the other.
func (p *provisioner) cutOff(ctx context.Context, i *api.Instance) (wait reconcile.Result, done bool) {
	h := p.ownHost(i)
	if h == nil {
		return reconcile.Error(errHostLost), false
	}
	wiring, isolated := p.rewire(ctx, i, modeOf(h), api.WiringIsolated)
	if wait, off := p.powerOffIfPossible(ctx, i); !off {
		return wait, false
	}
	return wiring, isolated
}

// powerOffIfPossible lets an instance leave a host that cannot be powered off.
func (p *provisioner) powerOffIfPossible(ctx context.Context, i *api.Instance) (wait reconcile.Result, goOn bool) {
	wait, err := p.power(ctx, i, api.PowerOff)
	if err == nil {
		return recordOff(i)
	}
	return wait, leaving(i) && p.cannotPowerOff(i, err)
}

// isolate takes a replaced host off every network before its addresses move
// on. It is powered off first, where that can be done at all.
func (p *provisioner) isolate(ctx context.Context, i *api.Instance) reconcile.Result {
	if i.Status.Leaving == api.LeavingStray {
		result, _ := p.cutOff(ctx, i)
		return result
	}
	h := p.ownHost(i)
	if h == nil || offTenantNetworks(h) {
		return reconcile.Next()
	}
	if modeOf(h) != api.WiringIsolated && i.Status.Leaving == api.LeavingReplaced {
		if wait, goOn := p.powerOffIfPossible(ctx, i); !goOn {
			return wait
		}
	}
	result, _ := p.rewire(ctx, i, modeOf(h), api.WiringIsolated)
	return result
}

// cannotPowerOff reports whether it is no use to wait. A BMC that answers and
// does not obey is as dead as one that is silent. A back end that fails says
// nothing of the BMC.
func (p *provisioner) cannotPowerOff(waiter api.Object, err error) bool {
	if reason := lastingReason(err); reason != "" {
		return reason != resource.ReasonMaintenance
	}
	since := p.powerFailingSince(waiter)
	return errors.Is(err, backend.ErrPower) && !since.IsZero() && time.Since(since) >= time.Duration(p.Config.Provisioning.PowerOffGrace)
}

func (p *provisioner) quarantineHost(ctx context.Context, i *api.Instance) reconcile.Result {
	id := i.Status.Host.ExternalID
	if err := p.Hosts.SetAside(ctx, id, resource.OwnerOf(i)); err != nil && !isGone(err) {
		return p.blocked(i, id, "set the host aside", err)
	}
	_, err := p.updateOwnHost(ctx, i, i.Status.Host, func(h *api.Host) (events.What, error) {
		switch name, q := fullName(i), h.Status.Quarantine; {
		case i.Status.Leaving == api.LeavingReplaced && resource.ReplaceAsked(i):
			return quarantine(h, resource.ReasonHandedBack, fmt.Sprintf("instance %s has handed it back as faulty; its disks are not wiped", name)), nil
		case i.Status.Leaving == api.LeavingReplaced:
			return quarantine(h, reasonReplaced, fmt.Sprintf("instance %s was moved off it as unhealthy; its disks are not wiped", name)), nil
		case q != nil && (q.Reason == reasonWipeFailed || q.Reason == resource.ReasonNoCallback):
			return quarantine(h, q.Reason, q.Message), nil
		}
		h.Status.Unavailable = cmp.Or(h.Status.Unavailable, notice(reasonTaken, takenText))
		return quarantine(h, reasonUnconfirmed, fmt.Sprintf("it was taken from instance %s in the back end, so no wipe is confirmed", fullName(i))), nil
	})
	if err != nil {
		return reconcile.Error(err)
	}
	return reconcile.Next()
}

// graceLeft is how much longer a forced deletion tries to end in good order.
func (p *provisioner) graceLeft(i *api.Instance) time.Duration {
	return time.Until(i.Metadata.Deletion.ForcedAt.Add(time.Duration(p.Config.Provisioning.ForceGrace)))
}

func notForced(i *api.Instance) bool { return !resource.Forced(i) }

func (p *provisioner) awaitForce(_ context.Context, i *api.Instance) reconcile.Result {
	return reconcile.Next().After(p.graceLeft(i))
}

// abandon ends a forced deletion's claims with no call that could block.
func (p *provisioner) abandon(ctx context.Context, i *api.Instance) reconcile.Result {
	waited := i.Status.Condition(api.ConditionReady).Message
	for _, ref := range []*api.HostRef{i.Status.Host, i.Status.NextHost} {
		if ref == nil {
			continue
		}
		_, err := p.updateOwnHost(ctx, i, ref, func(h *api.Host) (events.What, error) {
			return quarantine(h, reasonUnconfirmed,
				fmt.Sprintf("the deletion of instance %s was forced at: %s", fullName(i), waited)), nil
		})
		if err != nil && !errors.Is(err, errHostLost) {
			return reconcile.Error(err)
		}
	}
	i.Status.NextHost = nil
	return reconcile.Next()
}

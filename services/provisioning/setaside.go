package provisioning

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/backend"
	"github.com/metalbus/metalbus/internal/reconcile"
	"github.com/metalbus/metalbus/internal/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

func leaveUnconfirmed(i *api.Instance) reconcile.Result {
	i.Status.Leaving = api.LeavingUnconfirmed
	return reconcile.Again()
}

// isolate takes a replaced host off every network before its addresses move
// on. It is powered off first, where that can be done at all.
func (p *provisioner) isolate(ctx context.Context, i *api.Instance) reconcile.Result {
	h := p.ownHost(i)
	if h == nil || offTenantNetworks(h) {
		return reconcile.Next()
	}
	if modeOf(h) != api.WiringIsolated && i.Status.Leaving == api.LeavingReplaced {
		wait, err := p.power(ctx, i, api.PowerOff)
		if err == nil {
			if wait, off := recordOff(i); !off {
				return wait
			}
		} else if !p.cannotPowerOff(i, err) {
			return wait
		}
	}
	result, _ := p.rewire(ctx, i, modeOf(h), api.WiringIsolated)
	return result
}

// cannotPowerOff reports whether it is no use to wait. A BMC that answers and
// does not obey is as dead as one that is silent.
func (p *provisioner) cannotPowerOff(i *api.Instance, err error) bool {
	if reason := lastingReason(err); reason != "" {
		return reason != reasonMaintenance
	}
	c := i.Status.Condition(api.ConditionReady)
	return c.Reason == reasonPowerFailed && time.Since(c.LastUpdateTime) >= time.Duration(p.Config.Provisioning.PowerOffGrace)
}

func (p *provisioner) quarantineHost(ctx context.Context, i *api.Instance) reconcile.Result {
	id := i.Status.Host.ExternalID
	if err := p.Hosts.SetAside(ctx, id, resource.OwnerOf(i)); err != nil && !isAny(err, backend.ErrNotFound, backend.ErrNotOurs) {
		return p.blocked(i, id, "set the host aside", err)
	}
	_, err := p.updateOwnHost(ctx, i, i.Status.Host, func(h *api.Host) (events.What, error) {
		name := i.Metadata.Tenant + "/" + i.Metadata.Name
		switch {
		case i.Status.Leaving == api.LeavingReplaced:
			return quarantine(h, reasonReplaced, fmt.Sprintf("instance %s was moved off it as unhealthy; its disks are not wiped", name)), nil
		case h.Status.LastError != nil && h.Status.LastError.Reason == reasonWipeFailed:
			return quarantine(h, reasonWipeFailed, fmt.Sprintf("the wipe after instance %s failed: %s", name, h.Status.LastError.Message)), nil
		}
		h.Status.Unavailable = cmp.Or(h.Status.Unavailable, notice(reasonTaken, takenText))
		return quarantine(h, reasonUnconfirmed, fmt.Sprintf("it was taken from instance %s in the back end, so no wipe is confirmed", name)), nil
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

func (p *provisioner) awaitForce(_ context.Context, i *api.Instance) reconcile.Result {
	if !resource.Forced(i) {
		return reconcile.Next()
	}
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
				fmt.Sprintf("the deletion of instance %s/%s was forced at: %s", i.Metadata.Tenant, i.Metadata.Name, waited)), nil
		})
		if err != nil && !errors.Is(err, errHostLost) {
			return reconcile.Error(err)
		}
	}
	i.Status.NextHost = nil
	return reconcile.Next()
}

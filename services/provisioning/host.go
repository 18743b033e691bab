package provisioning

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// Why a host is unavailable or quarantined, beside the reasons in package resource.
const (
	reasonTaken       = resource.ReasonTaken
	reasonNotFree     = "NotFree"
	reasonWipeFailed  = "WipeFailed"
	reasonReplaced    = "Replaced"
	reasonUnconfirmed = "Unconfirmed"
)

// What a host's last error can be, beside the reasons for a quarantine.
const (
	reasonImageFailed  = "ImageFailed"
	reasonPowerFailed  = "PowerFailed"
	reasonClaimRefused = "ClaimRefused"
)

// tenantText says what an unavailable host means for its instance.
var tenantText = map[string]string{
	resource.ReasonDisputed:    "Metalbus was restored from a backup, and leaves the host as it is until the operator has looked at it",
	resource.ReasonMaintenance: "the operator has the host in maintenance",
	resource.ReasonBMCLost:     "the host's BMC does not answer",
	resource.ReasonMissing:     "the host has vanished from the back end",
	reasonTaken:                "the back end no longer shows the host as this instance's",
	resource.ReasonAltered:     "the host was changed in the back end, and may no longer hold this instance's system: ask the operator, or reinstall or replace the instance",
}

func notice(reason, message string) *api.Notice {
	return &api.Notice{Reason: reason, Message: message, Since: resource.Now()}
}

func ownedBy(h *api.Host, i *api.Instance) bool {
	return h.Status.Owner != nil && h.Status.Owner.UID == i.Metadata.UID
}

// ownHost returns the host that the instance has claimed, from the view, or nil.
func (p *provisioner) ownHost(i *api.Instance) *api.Host {
	if i.Status.Host != nil {
		if h, ok := eventlog.Follow[*api.Host](p.instances.Reader(i), api.Fleet, i.Status.Host.Name); ok && ownedBy(h, i) {
			return h
		}
	}
	return nil
}

func (p *provisioner) holdsNoHost(i *api.Instance) bool { return p.ownHost(i) == nil }

// updateHost changes a host in an event that names the instance's request.
func (p *provisioner) updateHost(ctx context.Context, i *api.Instance, ref *api.HostRef, change func(*api.Host) (events.What, error)) (*api.Host, error) {
	cause := p.Log.Peek(resource.KeyOf(i)).Cause
	ctx = eventlog.WithCause(ctx, cause.Onward())
	host, err := eventlog.Update(ctx, p.asOwner, api.Fleet, ref.Name, func(h *api.Host) (events.What, error) {
		if h.Status.ExternalID != ref.ExternalID {
			return "", errHostLost
		}
		return change(h)
	})
	if errors.Is(err, eventlog.ErrNotFound) {
		err = errHostLost
	}
	return host, err
}

// updateOwnHost is updateHost for a host that must be the instance's.
func (p *provisioner) updateOwnHost(ctx context.Context, i *api.Instance, ref *api.HostRef, change func(*api.Host) (events.What, error)) (*api.Host, error) {
	return p.updateHost(ctx, i, ref, func(h *api.Host) (events.What, error) {
		if !ownedBy(h, i) {
			return "", errHostLost
		}
		return change(h)
	})
}

func lastErrorIs(h *api.Host, reason string) bool {
	return h.Status.LastError != nil && h.Status.LastError.Reason == reason
}

// noteError shows the operator the back end's text for a fault that is retried,
// and takes it back when cause is nil. The waiter is h itself, or its instance.
func (p *provisioner) noteError(ctx context.Context, waiter api.Object, h *api.Host, reason string, cause error) error {
	if h == nil || lastErrorIs(h, reason) == (cause != nil) {
		return nil
	}
	note := func(h *api.Host) (events.What, error) {
		if cause != nil {
			h.Status.LastError = notice(reason, cause.Error())
		} else if lastErrorIs(h, reason) {
			h.Status.LastError = nil
		}
		return events.Progressed, nil
	}
	i, isInstance := waiter.(*api.Instance)
	if !isInstance {
		_, err := note(h)
		return err
	}
	_, err := p.updateOwnHost(ctx, i, &api.HostRef{Name: h.Metadata.Name, ExternalID: h.Status.ExternalID}, note)
	return err
}

// free ends a claim.
func free(h *api.Host) events.What {
	h.Status.Owner, h.Status.Wipe, h.Status.Adopting = nil, "", false
	if resource.Unavailable(h, resource.ReasonAltered) {
		h.Status.Unavailable = nil // that was said of the owner's system
	}
	if h.Status.Quarantine != nil {
		return events.Quarantined
	}
	return events.Released
}

// quarantine ends a claim on a host that may hold a tenant's system. Such a
// host could start it, so its ports are isolated, unless it is someone else's
// now and is on no tenant's network.
func quarantine(h *api.Host, reason, message string) events.What {
	if !resource.Unavailable(h, reasonTaken) || !offTenantNetworks(h) {
		askWiring(h, api.WiringIsolated, nil)
	}
	h.Status.Quarantine = notice(reason, message)
	return free(h)
}

// hostUnavailable is why Metalbus cannot act on the instance's host, if it cannot.
func (p *provisioner) hostUnavailable(i *api.Instance) string {
	if h := p.ownHost(i); h != nil && h.Status.Unavailable != nil {
		return h.Status.Unavailable.Reason
	}
	if resource.UnderMaintenance(i) {
		return resource.ReasonMaintenance
	}
	return ""
}

func (p *provisioner) hostReported(i *api.Instance) bool {
	why := p.hostUnavailable(i)
	shown := i.Status.Condition(api.ConditionHostManageable).Status != ""
	return why == i.Status.HostUnavailable && shown == (why != "")
}

func (p *provisioner) reportHost(_ context.Context, i *api.Instance) reconcile.Result {
	why := p.hostUnavailable(i)
	if i.Status.HostUnavailable = why; why == "" {
		resource.RemoveCondition(i, api.ConditionHostManageable)
	} else {
		resource.SetCondition(i, api.Condition{Type: api.ConditionHostManageable, Status: api.False, Reason: why, Message: tenantText[why]})
	}
	return reconcile.Next()
}

func hostNotLost(i *api.Instance) bool { return !resource.HostLost(i.Status.HostUnavailable) }

// awaitLostHost keeps every step off a host that may hold something else by now.
func awaitLostHost(_ context.Context, i *api.Instance) reconcile.Result {
	i.Status.Power, i.Status.PowerFault = "", api.PowerFaultHost
	return awaitHost(i.Status.HostUnavailable, tenantText[i.Status.HostUnavailable])
}

// awaitHost waits for a host that cannot be acted on. why is as in status.hostUnavailable.
func awaitHost(why, message string) reconcile.Result {
	wait := reconcile.Waiting(why, "%s", message)
	if resource.HostLost(why) {
		return wait.In(api.PhaseUnavailable)
	}
	return wait
}

// blocked says why the back end did not do what a step asked, for the resource
// that waits on it.
func (p *provisioner) blocked(waiter api.Object, hostID, doing string, err error) reconcile.Result {
	if errors.Is(err, backend.ErrBusy) {
		p.watcher.await(hostID, waiter, "")
		return reconcile.Pause()
	}
	p.deploys.releaseUnused(waiter)
	if reason := lastingReason(err); reason != "" {
		return awaitHost(reason, "cannot "+doing+": "+cmp.Or(consentText(err), tenantText[reason])).
			After(time.Duration(p.Config.Provisioning.InventoryInterval))
	}
	return reconcile.Retry(err, resource.ReasonBackendError, "cannot %s: the back end failed, and is asked again", doing)
}

// lastingReason names a refusal that only the operator can end.
func lastingReason(err error) string {
	switch {
	case errors.Is(err, backend.ErrBMCLost):
		return resource.ReasonBMCLost
	case errors.Is(err, backend.ErrMaintenance):
		return resource.ReasonMaintenance
	case errors.Is(err, backend.ErrNotFound):
		return resource.ReasonMissing
	case errors.Is(err, backend.ErrNotOurs):
		return reasonTaken
	case consentText(err) != "":
		return reasonConsent
	}
	return ""
}

// act makes a call that changes hardware. It returns whether the goal is
// confirmed, and otherwise arranges for the waiter to be woken. Until then a
// step that other events wake does not repeat the same action.
func (p *provisioner) act(waiter api.Object, hostID, action string, call func() (bool, error)) (bool, error) {
	if p.watcher.noNews(hostID, waiter, action) {
		return false, nil
	}
	if err := p.CheckLease(); err != nil {
		return false, err
	}
	done, err := call()
	if !done && err == nil {
		p.watcher.await(hostID, waiter, action)
	}
	return done && err == nil, err
}

// isGone is true if the back end will never again do anything for the host's owner.
func isGone(err error) bool {
	return errors.Is(err, backend.ErrNotOurs) || errors.Is(err, backend.ErrNotFound)
}

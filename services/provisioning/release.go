package provisioning

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// firstWipe is the attempt that an owner makes. Recoveries number theirs higher.
const firstWipe = 1

const actionWipe = "wipe"

const untilErased = "the host is kept from other tenants until the operator has erased it"

var errStillWired = errors.New("the host is not confirmed on the provisioning network")

func leaving(i *api.Instance) bool { return resource.Deleting(i) || i.Status.Leaving != "" }

func (p *provisioner) hasNoMadeAddress(i *api.Instance) bool {
	r := p.instances.Reader(i)
	return len(p.madeAttachments.Follow(r, i.Metadata.UID))+len(p.madeAddresses.Follow(r, i.Metadata.UID)) == 0
}

func awaitMadeAddress(context.Context, *api.Instance) reconcile.Result {
	return reconcile.Waiting("RemovingExternalAddress", "the automatic external address is being removed")
}

func (p *provisioner) mayBeUsed(i *api.Instance) bool {
	h := p.ownHost(i)
	return h == nil || h.Status.Wipe != "" || i.Status.Leaving != "" || i.Status.Install == nil || i.Status.Install.Reinstall || installBegun(i)
}

// spareUnused saves a host the wipe if the back end agrees that nothing was begun on it.
func (p *provisioner) spareUnused(ctx context.Context, i *api.Instance) reconcile.Result {
	found, err := p.Hosts.Get(ctx, i.Status.Host.ExternalID)
	if err != nil || !found.Idle || found.Serial != 0 || otherStamp(&found, resource.OwnerOf(i)) != "" {
		return reconcile.Next()
	}
	i.Status.Leaving = api.LeavingUntouched
	return reconcile.Again()
}

// A wipe begins only after the detach is confirmed.
func (p *provisioner) nothingToDetach(i *api.Instance) bool {
	h := p.ownHost(i)
	return h == nil || h.Status.Wipe != "" && offTenantNetworks(h)
}

func (p *provisioner) detach(ctx context.Context, i *api.Instance) reconcile.Result {
	result, _ := p.move(ctx, i, api.WiringProvisioning)
	return result
}

// wipe ends with status.install gone, which says that the host holds nothing.
func (p *provisioner) wipe(ctx context.Context, i *api.Instance) reconcile.Result {
	if i.Status.Install == nil {
		return reconcile.Next()
	}
	wiping := reconcile.Waiting("Wiping", "%s is being wiped", i.Status.Host.Name)
	if p.watcher.noNews(i.Status.Host.ExternalID, i, actionWipe) {
		return wiping
	}
	h, err := p.updateOwnHost(ctx, i, i.Status.Host, func(h *api.Host) (events.What, error) { return events.Progressed, beginWipe(h) })
	if err != nil {
		return reconcile.Error(err)
	}
	if h.Status.Wipe != api.WipeConfirmed {
		id := h.Status.ExternalID
		erased, err := p.erase(ctx, i, id, resource.OwnerOf(i), firstWipe)
		var failure *backend.Failure
		switch {
		case errors.As(err, &failure):
			return p.wipeFailed(ctx, i, failure)
		case isGone(err):
			return leaveUnconfirmed(i)
		case err != nil:
			return p.blocked(i, id, "wipe the host", err)
		case erased == nil:
			return wiping
		}
		if h, err = p.updateOwnHost(ctx, i, i.Status.Host, func(h *api.Host) (events.What, error) { return confirmWipe(h, *erased), nil }); err != nil {
			return reconcile.Error(err)
		}
	}
	if i.Status.Install = nil; h.Status.LastWipe != nil {
		i.Status.LastWipe = new(h.Status.LastWipe.Erasure)
	}
	resource.SetCondition(i, api.Condition{Type: api.ConditionProvisioned, Status: api.False, Reason: "Wiped", Message: "the host has been wiped" + evidenceText(h)})
	return reconcile.Next().As(events.Wiped)
}

// erase gives the evidence of a wipe once that is done.
func (p *provisioner) erase(ctx context.Context, waiter api.Object, id string, stamp api.Owner, attempt int64) (*api.Erasure, error) {
	if done, err := p.act(waiter, id, actionWipe, func() (bool, error) { return p.Hosts.Wipe(ctx, id, stamp, attempt) }); !done {
		return nil, err
	}
	found, err := p.Hosts.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	return cmp.Or(found.Erased, &api.Erasure{}), nil
}

// evidenceText continues a sentence that says that the host is wiped.
func evidenceText(h *api.Host) string {
	return strings.TrimSuffix("; "+resource.Evidence(h), "; ")
}

// beginWipe is decided under compare-and-set on the host, so no request to
// attach can slip in between the check and the wipe.
func beginWipe(h *api.Host) error {
	if !offTenantNetworks(h) {
		return errStillWired
	}
	if h.Status.Wipe == "" {
		h.Status.Wipe = api.WipeRunning
	}
	return nil
}

func confirmWipe(h *api.Host, erased api.Erasure) events.What {
	if h.Status.Wipe != api.WipeConfirmed {
		h.Status.Wipe, h.Status.Used = api.WipeConfirmed, false
		h.Status.LastWipe = &api.Wipe{Owner: *h.Status.Owner, FinishedAt: resource.Now(), Final: resource.IsSet(h.Spec.Retired), Erasure: erased}
		inspectAfterUse(h)
	}
	return events.Wiped
}

func (p *provisioner) wipeFailed(ctx context.Context, i *api.Instance, failure *backend.Failure) reconcile.Result {
	_, err := p.updateOwnHost(ctx, i, i.Status.Host, func(h *api.Host) (events.What, error) {
		h.Status.LastError = notice(reasonWipeFailed, failure.Detail)
		h.Status.Quarantine = notice(reasonWipeFailed, fmt.Sprintf("the wipe after instance %s failed: %s", fullName(i), failure.Detail))
		return events.Progressed, nil
	})
	if err != nil {
		return reconcile.Error(err)
	}
	resource.SetCondition(i, api.Condition{
		Type: api.ConditionProvisioned, Status: api.False, Reason: reasonWipeFailed,
		Message: fmt.Sprintf("the wipe failed, so data may be left on %s: %s; %s", i.Status.Host.Name, failure.Cause, untilErased),
	})
	if failure.Stray {
		i.Status.Leaving = api.LeavingStray
		return reconcile.Again()
	}
	return leaveUnconfirmed(i)
}

func (p *provisioner) release(ctx context.Context, i *api.Instance) reconcile.Result {
	id := i.Status.Host.ExternalID
	if err := p.Hosts.Release(ctx, id, resource.OwnerOf(i)); err != nil && !isGone(err) {
		return p.blocked(i, id, "release the host", err)
	}
	_, err := p.updateOwnHost(ctx, i, i.Status.Host, func(h *api.Host) (events.What, error) {
		if h.Status.Wipe != api.WipeConfirmed && i.Status.Leaving != api.LeavingUntouched {
			return "", errors.New("the wipe is not confirmed")
		}
		return free(h), nil
	})
	if err != nil {
		return reconcile.Error(err)
	}
	return reconcile.Next()
}

// moveOn forgets a host that the instance no longer holds.
func (p *provisioner) moveOn(ctx context.Context, i *api.Instance) reconcile.Result {
	status := &i.Status
	if status.Host != nil {
		h, err := eventlog.Fetch[*api.Host](ctx, p.Log, api.Fleet, status.Host.Name)
		if err != nil && !errors.Is(err, eventlog.ErrNotFound) {
			return reconcile.Error(err)
		}
		if err == nil && ownedBy(h, i) {
			return reconcile.Again() // the view was behind, and is not now
		}
		gone := api.Condition{Status: api.False, Reason: "HostLeft", Message: "the instance has left " + status.Host.Name}
		for _, gone.Type = range []string{api.ConditionHostAssigned, api.ConditionPowerSynced} {
			if status.IsTrue(gone.Type) {
				resource.SetCondition(i, gone)
			}
		}
		// A wipe would have made the condition false, and ended the install.
		abandoned := resource.Forced(i) && status.Install != nil && status.Leaving != api.LeavingUntouched
		if gone.Type = api.ConditionProvisioned; status.IsTrue(gone.Type) || abandoned {
			gone.Message += ", whose disks were not erased; " + untilErased
			resource.SetCondition(i, gone)
		}
	}
	if status.Leaving == api.LeavingReplaced && status.Remediation != nil {
		status.RepairDone = status.Remediation.Serial
	}
	status.Host, status.Install, status.Leaving, status.Power, status.ShutdownSince = nil, nil, "", "", time.Time{}
	status.HostUnavailable, status.PowerFault, status.Rescue = "", "", nil
	resource.RemoveCondition(i, api.ConditionReinstalled)
	resource.RemoveCondition(i, api.ConditionSpareReserved)
	resource.RemoveCondition(i, api.ConditionHostManageable)
	if !resource.Deleting(i) {
		return reconcile.Again()
	}
	if !resource.Held(i, service.Provisioning) {
		return reconcile.Pause()
	}
	if err := p.consoles.Forget(ctx, i); err != nil {
		return reconcile.Error(err)
	}
	resource.LetGo(i, service.Provisioning)
	return reconcile.Waiting("Deleting", "the instance holds no host any more")
}

package provisioning

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
)

const reasonAdoptionFailed = "AdoptionFailed"

// adoption returns the function that picks the steps of an instance until it has
// adopted its host. None of them switches power, moves a port or erases.
func (p *provisioner) adoption() func(*api.Instance) []step {
	letGo := step{Name: "let go of host", Done: hasNoNextHost, Run: p.abandonAdoption}
	adopt := []step{
		{Name: "name host to adopt", Condition: api.ConditionHostAssigned, Done: func(i *api.Instance) bool { return !hasNoNextHost(i) }, Run: p.nameAdopted},
		{Name: "claim host to adopt", Run: p.claimAdopted},
		{Name: "adopt host", Condition: api.ConditionHostAssigned, Run: p.adoptHost},
	}
	failed := []step{letGo, {Name: "report failure", Condition: api.ConditionHostAssigned, Run: reportFailedAdoption}}
	deleted := []step{letGo, {Name: "move on", Run: p.moveOn}}
	return func(i *api.Instance) []step {
		switch {
		case resource.Deleting(i):
			return deleted
		case len(i.Status.Attempts.Failures) > 0:
			return failed
		}
		return adopt
	}
}

// failAdoption is final. An adoption that went on waiting could take whatever the host holds later.
func failAdoption(i *api.Instance, cause string) reconcile.Result {
	i.Status.Attempts.Failures = []api.DeployFailure{{Host: i.Spec.Adopt.Host, Cause: cause, Generation: i.Metadata.Generation, Final: true}}
	return reconcile.Again()
}

func reportFailedAdoption(_ context.Context, i *api.Instance) reconcile.Result {
	failure := i.Status.Attempts.Failures[0]
	return reconcile.Stalled(reasonAdoptionFailed, "%s cannot be adopted, as %s; it is left as it is, also when this instance is deleted", failure.Host, failure.Cause)
}

func (p *provisioner) nameAdopted(ctx context.Context, i *api.Instance) reconcile.Result {
	h, err := eventlog.Fetch[*api.Host](ctx, p.Log, api.Fleet, i.Spec.Adopt.Host)
	if errors.Is(err, eventlog.ErrNotFound) {
		return failAdoption(i, "it does not exist")
	}
	if err != nil {
		return reconcile.Error(err)
	}
	resource.Hold(i, service.Provisioning)
	i.Status.NextHost = &api.HostRef{Name: h.Metadata.Name, ExternalID: h.Status.ExternalID}
	i.Status.Attempts.Serial = backend.AdoptedSerial
	return reconcile.Again()
}

func (p *provisioner) claimAdopted(ctx context.Context, i *api.Instance) reconcile.Result {
	if restore := records.Restores(p.Log).Get(records.RestoreKey); restore != nil && restore.ChosenAt.After(i.Metadata.CreatedAt) {
		return failAdoption(i, "the store was restored after that was asked for")
	}
	var why string
	taken, unlock := p.lockSharedNetwork(i)
	_, err := p.updateHost(ctx, i, i.Status.NextHost, func(h *api.Host) (events.What, error) {
		if why = ""; ownedBy(h, i) {
			return events.Progressed, nil
		}
		if why = whyNotAdopt(h, i, taken); why != "" {
			return "", errHostLost
		}
		h.Status.Owner, h.Status.Adopting = new(resource.OwnerOf(i)), true
		h.Status.Used, h.Status.LastWipe = true, nil
		return events.Claimed, nil
	})
	unlock()
	switch {
	case errors.Is(err, errHostLost):
		return failAdoption(i, cmp.Or(why, "its record has changed"))
	case err != nil:
		return reconcile.Error(err)
	}
	return reconcile.Next()
}

func whyNotAdopt(h *api.Host, i *api.Instance, sharedNetworkTaken bool) string {
	_, problem := demandOf(i).linksOn(h, false)
	switch why := resource.Unadoptable(h); {
	case why != "" || !i.Spec.Adopt.Attach:
		return why
	case problem != "":
		return "it is a host " + problem
	case sharedNetworkTaken:
		return "its network isolates nothing, and another tenant has a host there"
	}
	return ""
}

// adoptHost stamps the host. Its event is the point from which the host is the
// instance's like any other, and a deletion erases it.
func (p *provisioner) adoptHost(ctx context.Context, i *api.Instance) reconcile.Result {
	id, owner, power := i.Status.NextHost.ExternalID, resource.OwnerOf(i), wantedPower(i)
	found, err := p.Hosts.Get(ctx, id)
	if err == nil && otherStamp(&found, owner) != "" {
		if why := powerMismatch(found, power); why != "" {
			return failAdoption(i, why)
		}
	}
	var done bool
	if err == nil {
		done, err = p.act(i, id, "adopt", func() (bool, error) { return backend.Adopt(ctx, p.Hosts, id, owner) })
	}
	if failure, failed := errors.AsType[*backend.Failure](err); failed {
		return p.adoptionRefused(ctx, i, failure)
	}
	switch reason := lastingReason(err); {
	case reason != "":
		return failAdoption(i, cmp.Or(tenantText[reason], consentText(err)))
	case err != nil:
		return p.blocked(i, id, "adopt the host", err)
	case !done:
		return reconcile.Waiting("Adopting", "the back end is taking the host over").Brief()
	}
	status := &i.Status
	status.Host, status.NextHost, status.AdoptedAt, status.Power = status.NextHost, nil, resource.Now(), power
	// Outdated, since no part of the spec is on the disk.
	status.Install = &api.Install{Serial: backend.AdoptedSerial, State: api.InstallWritten, Outdated: true}
	status.RestartTrigger, status.ForceOffTrigger = i.Spec.RestartTrigger, i.Spec.ForceOffTrigger
	for _, conditionType := range []string{api.ConditionHostAssigned, api.ConditionProvisioned, api.ConditionPowerSynced} {
		resource.SetCondition(i, api.Condition{Type: conditionType, Status: api.True, Reason: "Adopted", Message: "host " + status.Host.Name + " is taken as it was found"})
	}
	return reconcile.Again().As(events.Adopted)
}

// powerMismatch says why the instance's first steps would switch the power.
func powerMismatch(found backend.Host, want api.Power) string {
	switch {
	case want == api.PowerOff && found.Power == api.PowerOn:
		return "it is running, and spec.runStrategy would shut it down"
	case want == api.PowerOn && found.Power != api.PowerOn:
		return fmt.Sprintf("its power is %s, and spec.runStrategy would start it (--stopped adopts a host that is off)", cmp.Or(word(found.Power), "unknown"))
	}
	return ""
}

// adoptionRefused gives the operator the back end's text.
func (p *provisioner) adoptionRefused(ctx context.Context, i *api.Instance, failure *backend.Failure) reconcile.Result {
	_, err := p.updateOwnHost(ctx, i, i.Status.NextHost, func(h *api.Host) (events.What, error) {
		h.Status.LastError = notice(reasonAdoptionFailed, failure.Detail)
		return events.Progressed, nil
	})
	if err != nil {
		return reconcile.Error(err)
	}
	return failAdoption(i, failure.Cause)
}

// abandonAdoption ends the claim, and never leaves the host free. If the node has
// got the stamp, the inventory finds it orphaned.
func (p *provisioner) abandonAdoption(ctx context.Context, i *api.Instance) reconcile.Result {
	_, err := p.updateOwnHost(ctx, i, i.Status.NextHost, func(h *api.Host) (events.What, error) {
		if h.Status.Quarantine == nil && !resource.Disputed(h) && !resource.Unavailable(h, reasonTaken) {
			h.Status.Unavailable = notice(reasonTaken, takenText)
		}
		return free(h), nil
	})
	if err != nil && !errors.Is(err, errHostLost) {
		return reconcile.Error(err)
	}
	i.Status.NextHost = nil
	return reconcile.Again()
}

func (p *provisioner) hostAwaitsTakeOver(i *api.Instance) bool {
	h := p.ownHost(i)
	return h != nil && h.Status.Adopting
}

// takeOver lifts what kept the host out of use. The same event tells networking
// to keep off its ports, which would else belong on the provisioning network.
func (p *provisioner) takeOver(ctx context.Context, i *api.Instance) reconcile.Result {
	_, err := p.updateOwnHost(ctx, i, i.Status.Host, func(h *api.Host) (events.What, error) {
		if h.Status.Adopting {
			h.Status.Adopting, h.Status.Quarantine, h.Status.Unavailable, h.Status.LastError = false, nil, nil, nil
			forceWiring(h, api.WiringKept, nil)
		}
		return events.Adopted, nil
	})
	if err != nil {
		return reconcile.Error(err)
	}
	return reconcile.Pause() // the host's event wakes the instance
}

package provisioning

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

var errHostLost = errors.New("the host is not this instance's")

func hasHost(i *api.Instance) bool       { return i.Status.Host != nil }
func hasNoNextHost(i *api.Instance) bool { return i.Status.NextHost == nil }

func (p *provisioner) claimHost(ctx context.Context, i *api.Instance) reconcile.Result {
	if givenUp(i) {
		return stall(i)
	}
	_, result := p.claimNext(ctx, i)
	return result
}

// assignHost follows a claim that has succeeded. Its event also carries what would
// else take two more: the host's good health, and the start of the install.
func (p *provisioner) assignHost(ctx context.Context, i *api.Instance) reconcile.Result {
	status := &i.Status
	attachFirst, _ := p.attachesFirst(i)
	needs := p.demandFor(i)
	p.instances.Reader(i).Forget() // the prerequisites need wake it no more
	status.Host, status.NextHost, status.LastWipe = status.NextHost, nil, nil
	h := p.ownHost(i)
	if h == nil {
		return reconcile.Error(errHostLost)
	}
	install, _ := needs.linksOn(h, attachFirst)
	status.Attempts.Serial++
	status.Install = &install
	install.Serial, install.State = status.Attempts.Serial, api.InstallPlanned
	install.RootDevice = p.rootDevice(i, h)
	status.Attempts.Failures, status.Attempts.ReinstallTrigger = failuresOf(i), i.Spec.ReinstallTrigger
	status.ReplaceTrigger = i.Spec.ReplaceTrigger
	resource.RemoveCondition(i, api.ConditionReplaced)
	resource.SetCondition(i, api.Condition{Type: api.ConditionHostAssigned, Status: api.True, Reason: "Claimed", Message: "host " + h.Metadata.Name})
	if health := h.Status.Condition(api.ConditionHealthy); health.Status == api.True && status.Condition(health.Type).Status == "" {
		resource.SetCondition(i, health)
	}
	if writesImage(i) && !attachFirst && offTenantNetworks(h) && p.missingConsent(i) == "" {
		if _, err := p.deployment(ctx, i); err == nil {
			return p.beginWriting(i).As(events.HostAssigned)
		}
	}
	return reconcile.Next().As(events.HostAssigned)
}

// claimNext names a host, claims it in the log and stamps it in the back end,
// in that order. It returns the host, or how the step ends for now.
func (p *provisioner) claimNext(ctx context.Context, i *api.Instance) (*api.Host, reconcile.Result) {
	if i.Status.NextHost == nil {
		return nil, p.nameNext(i)
	}
	owner, needs := resource.OwnerOf(i), p.demandFor(i)
	taken, unlock := p.lockSharedNetwork(i)
	host, err := p.updateHost(ctx, i, i.Status.NextHost, func(h *api.Host) (events.What, error) {
		if !ownedBy(h, i) && (taken || cmp.Or(needs.mismatch(h), p.obstacle(h)) != "") {
			return "", errHostLost
		}
		h.Status.Owner = &owner
		return events.Claimed, nil
	})
	unlock()
	if errors.Is(err, errHostLost) {
		i.Status.NextHost = nil
		return nil, reconcile.Again()
	}
	if err != nil {
		return nil, reconcile.Error(err)
	}
	if byInterfaces(needs, host) != "" {
		return nil, p.dropNextHost(ctx, i)
	}
	if err := p.Hosts.Claim(ctx, host.Status.ExternalID, owner); err != nil {
		return nil, p.claimFailed(ctx, i, host, err)
	}
	if err := p.noteError(ctx, i, host, reasonClaimRefused, nil); err != nil {
		return nil, reconcile.Error(err)
	}
	return host, reconcile.Next()
}

// claimFailed gives up a host that the back end shows and goes on refusing. If
// it shows none, another host would do no better.
func (p *provisioner) claimFailed(ctx context.Context, i *api.Instance, h *api.Host, refusal error) reconcile.Result {
	id, notFree := h.Status.ExternalID, notice(reasonNotFree, "the back end refused a claim: "+refusal.Error())
	if lastingReason(refusal) != "" {
		return p.unclaimNext(ctx, i, notFree)
	}
	if _, err := p.Hosts.Get(ctx, id); err == nil && !errors.Is(refusal, backend.ErrBusy) {
		if lastErrorIs(h, reasonClaimRefused) && time.Since(h.Status.LastError.Since) >= time.Duration(p.Config.Provisioning.PollInterval) {
			return p.unclaimNext(ctx, i, notFree)
		}
		if err := p.noteError(ctx, i, h, reasonClaimRefused, refusal); err != nil {
			return reconcile.Error(err)
		}
	}
	return p.blocked(i, id, "claim the host", refusal)
}

// nameNext takes up the scheduler's offer, or says why there is none.
func (p *provisioner) nameNext(i *api.Instance) reconcile.Result {
	if wait, lacking := p.awaitPrerequisites(i); lacking {
		p.scheduler.stepAside(i)
		return wait
	}
	p.scheduler.limit(i, p.demandFor(i).Limits)
	switch offer, lack := p.scheduler.ask(i); {
	case offer != nil:
		resource.Hold(i, service.Provisioning)
		i.Status.NextHost = offer
		return reconcile.Again()
	case lack == nil:
		return reconcile.Pause()
	case lack.awaitsOthers:
		return reconcile.Waiting("AwaitingMembers", "its pool takes all its hosts or none, and not all its members exist and could use one yet").Brief()
	case lack.allTried && i.Status.Host == nil:
		return stall(i)
	case lack.allTried:
		return reconcile.Waiting("AllHostsTried", "%s", lack.message)
	default:
		return reconcile.Waiting("NoHostAvailable", "%s", lack.message)
	}
}

// dropNextHost frees a host that was named or claimed, and never used.
func (p *provisioner) dropNextHost(ctx context.Context, i *api.Instance) reconcile.Result {
	return p.unclaimNext(ctx, i, nil)
}

func (p *provisioner) unclaimNext(ctx context.Context, i *api.Instance, unavailable *api.Notice) reconcile.Result {
	next := i.Status.NextHost
	host, err := eventlog.Fetch[*api.Host](ctx, p.Log, api.Fleet, next.Name)
	if err == nil && ownedBy(host, i) {
		if err := p.Hosts.Release(ctx, next.ExternalID, resource.OwnerOf(i)); err != nil && !isGone(err) {
			return p.blocked(i, next.ExternalID, "give back an unused host", err)
		}
		_, err = p.updateOwnHost(ctx, i, next, func(h *api.Host) (events.What, error) {
			h.Status.Unavailable = cmp.Or(h.Status.Unavailable, unavailable)
			return free(h), nil
		})
	}
	if err != nil && !errors.Is(err, eventlog.ErrNotFound) && !errors.Is(err, errHostLost) {
		return reconcile.Error(err)
	}
	i.Status.NextHost = nil
	return reconcile.Again()
}

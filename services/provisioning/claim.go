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
	host, wait := p.claimNext(ctx, i)
	if host == nil {
		return wait
	}
	needs, _ := p.demandOf(i)
	interfaces, _ := needs.interfacesOn(host)
	i.Status.Attempts.Serial++
	i.Status.Install = &api.Install{
		Serial: i.Status.Attempts.Serial, State: api.InstallPlanned, Interfaces: interfaces, AttachFirst: needs.attachFirst,
	}
	i.Status.Host, i.Status.NextHost = i.Status.NextHost, nil
	i.Status.Attempts.Failures, i.Status.Attempts.ReinstallTrigger = failuresOf(i), i.Spec.ReinstallTrigger
	return reconcile.Done("Claimed", "host %s", host.Metadata.Name).As(events.HostAssigned)
}

// claimNext names a host, claims it in the log and stamps it in the back end,
// in that order. It returns the host, or how the step ends for now.
func (p *provisioner) claimNext(ctx context.Context, i *api.Instance) (*api.Host, reconcile.Result) {
	if i.Status.NextHost == nil {
		return nil, p.nameNext(i)
	}
	owner := resource.OwnerOf(i)
	needs, _ := p.demandOf(i)
	host, err := p.updateHost(ctx, i, i.Status.NextHost, func(h *api.Host) (events.What, error) {
		if !ownedBy(h, i) && needs.obstacle(h) != "" {
			return "", errHostLost
		}
		h.Status.Owner = &owner
		return events.Claimed, nil
	})
	if errors.Is(err, errHostLost) {
		i.Status.NextHost = nil
		return nil, reconcile.Again()
	}
	if err != nil {
		return nil, reconcile.Error(err)
	}
	if _, problem := needs.interfacesOn(host); problem != "" {
		return nil, p.dropNextHost(ctx, i)
	}
	err = p.Hosts.Claim(ctx, host.Status.ExternalID, owner)
	if err != nil {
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
	switch answer := p.scheduler.answerFor(i); {
	case answer.host != api.HostRef{}:
		resource.Hold(i, service.Provisioning)
		i.Status.NextHost = &answer.host
		return reconcile.Again()
	case answer.reason == "":
		return reconcile.Pause()
	case answer.reason == reasonAllTried && i.Status.Host == nil:
		return stall(i)
	default:
		return reconcile.Waiting(answer.reason, "%s", answer.message)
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
	if err != nil && !isAny(err, eventlog.ErrNotFound, errHostLost) {
		return reconcile.Error(err)
	}
	i.Status.NextHost = nil
	return reconcile.Again()
}

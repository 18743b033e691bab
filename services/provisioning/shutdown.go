package provisioning

import (
	"context"
	"errors"
	"time"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

const reasonShuttingDown = "ShuttingDown"

func forceAsked(i *api.Instance) bool { return i.Spec.ForceOffTrigger > i.Status.ForceOffTrigger }

// A reinstall that waits may still use the request.
func noForceLeftOver(i *api.Instance) bool { return !forceAsked(i) || !noReinstallAsked(i) }

// forgetForce keeps a request that found nothing to cut from cutting a later stop short.
func forgetForce(_ context.Context, i *api.Instance) reconcile.Result {
	i.Status.ForceOffTrigger = i.Spec.ForceOffTrigger
	return reconcile.Next()
}

// awaitsShutdown is true while the host may run a system that will be started
// again, and that system has time left to write its files.
func (p *provisioner) awaitsShutdown(i *api.Instance) bool {
	h := p.ownHost(i)
	return h != nil && (modeOf(h) == api.WiringAttached || modeOf(h) == api.WiringKept) && !leaving(i) && !forceAsked(i) && p.shutdownLeft(i) > 0
}

func (p *provisioner) shutdownLeft(i *api.Instance) time.Duration {
	limit := time.Duration(p.Config.Provisioning.ShutdownTimeout)
	if i.Status.ShutdownSince.IsZero() {
		return limit
	}
	return limit - time.Since(i.Status.ShutdownSince)
}

func (p *provisioner) noShutdownToSeeOut(i *api.Instance) bool {
	return wantedPower(i) == api.PowerOff || i.Status.ShutdownSince.IsZero() || !p.awaitsShutdown(i)
}

// seeOutShutdown is for a start that overtakes a stop: the system may go off at
// any moment, so it is not ready. One that is still on when its time is up stays on.
func (p *provisioner) seeOutShutdown(ctx context.Context, i *api.Instance) reconcile.Result {
	if wait, err := p.shutDown(ctx, i); err != nil {
		return wait
	}
	result, _ := recordOff(i)
	return result
}

// shutDown starts the time limit only once the back end has taken the request,
// or its outage would end in a cut that the system never heard of.
func (p *provisioner) shutDown(ctx context.Context, i *api.Instance) (reconcile.Result, error) {
	id := i.Status.Host.ExternalID
	done, err := p.act(i, id, "shut down", func() (bool, error) { return p.Hosts.Shutdown(ctx, id, resource.OwnerOf(i)) })
	if done {
		return p.powerConfirmed(ctx, i, id, api.PowerOff)
	}
	if err != nil && (!errors.Is(err, backend.ErrPower) || lastingReason(err) != "") {
		return p.powerBlocked(i, id, "shut the system down", err), err
	}
	if i.Status.PowerFault = ""; i.Status.ShutdownSince.IsZero() {
		i.Status.ShutdownSince = resource.Now()
	}
	again := p.shutdownLeft(i)
	if err != nil {
		// A system that was still booting may heed the next request.
		again = min(again, time.Duration(p.Config.Provisioning.PollInterval))
	}
	if wantedPower(i) == api.PowerOn && noRestartAsked(i) && isImaged(i) {
		return reconcile.Waiting(reasonShuttingDown, "the system was asked to shut down, and is started once it has").After(again), errNotYet
	}
	return reconcile.Waiting(reasonShuttingDown, "the system is asked to shut down; its power is cut after %s, or at once with --force (spec.forceOffTrigger)",
		time.Duration(p.Config.Provisioning.ShutdownTimeout)).After(again), errNotYet
}

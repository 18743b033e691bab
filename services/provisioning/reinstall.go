package provisioning

import (
	"context"
	"errors"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

const reasonProtected = "Protected"

// Before the first install there is nothing to redo: assignHost takes the
// trigger as it finds it.
func noReinstallAsked(i *api.Instance) bool {
	return i.Status.Install == nil || i.Spec.ReinstallTrigger <= i.Status.Attempts.ReinstallTrigger
}

// hasSystem is true if the root disk holds a system that may have been in use.
func (p *provisioner) hasSystem(i *api.Instance) bool {
	h := p.ownHost(i)
	return isImaged(i) && (i.Status.Install.Outdated || h == nil || modeOf(h) == api.WiringAttached || modeOf(h) == api.WiringIsolated)
}

func (p *provisioner) noReinstallToCheck(i *api.Instance) bool {
	return noReinstallAsked(i) || !p.hasSystem(i)
}

// A deploy that is under way ends first: it may leave the old system in place.
func (p *provisioner) noReinstallToTakeUp(i *api.Instance) bool {
	return noReinstallAsked(i) || p.hasSystem(i) || i.Status.Install.State == api.InstallWriting
}

// checkReinstall leaves the old system alone until the new one can be written.
func (p *provisioner) checkReinstall(ctx context.Context, i *api.Instance) reconcile.Result {
	if lack := p.missingConsent(i); lack != "" {
		p.deploys.release(i)
		return reconcile.Waiting(reasonConsent, "%s", lack)
	}
	if wait, lacking := p.awaitInterfaces(i); lacking {
		return wait
	}
	if writesImage(i) {
		if wait, good := p.checkImage(ctx, i); !good {
			return wait
		}
	}
	i.Status.Install.Kept = i.Status.Install.Serial
	return takeUpReinstall(ctx, i)
}

// checkImage takes the slot first, so that the check is fresh when it counts.
func (p *provisioner) checkImage(ctx context.Context, i *api.Instance) (wait reconcile.Result, good bool) {
	deployment, err := p.deployment(ctx, i)
	if err != nil {
		return p.awaitDrive(i, err), false
	}
	if err := p.CheckLease(); err != nil {
		p.deploys.release(i)
		return reconcile.Error(err), false
	}
	if !p.deploys.take(i) {
		return p.deploys.queued(), false
	}
	id := i.Status.Host.ExternalID
	deployment.Serial = i.Status.Attempts.Serial + 1
	if err = p.Hosts.CheckImage(ctx, id, resource.OwnerOf(i), deployment); err == nil {
		return reconcile.Next(), true
	}
	if errors.Is(err, backend.ErrBusy) {
		p.watcher.await(id, i, "")
		return reconcile.Waiting("CheckingImage", "the back end is checking the new image; the old system stays meanwhile"), false
	}
	p.deploys.release(i)
	failure, failed := errors.AsType[*backend.Failure](err)
	if !failed {
		return p.blocked(i, id, "check the image", err), false
	}
	if err := p.recordFailure(ctx, i, failure); err != nil {
		return reconcile.Error(err), false
	}
	i.Status.Attempts.ReinstallTrigger = i.Spec.ReinstallTrigger
	return keepSystemAfter(i, failure), false
}

func takeUpReinstall(_ context.Context, i *api.Instance) reconcile.Result {
	install, attempts := i.Status.Install, &i.Status.Attempts
	attempts.ReinstallTrigger, attempts.Failures = i.Spec.ReinstallTrigger, nil
	attempts.Serial++
	install.Reinstall = install.Reinstall || install.State == api.InstallWritten
	install.Serial, install.State, install.Outdated = attempts.Serial, api.InstallPlanned, false
	// In this same event, so that the instance never looks reinstalled before it is.
	for _, conditionType := range []string{api.ConditionProvisioned, api.ConditionReady} {
		resource.SetCondition(i, api.Condition{Type: conditionType, Status: api.False, Reason: "Reinstalling", Message: "the root disk will be written again"})
	}
	resource.RemoveCondition(i, api.ConditionReinstalled)
	resource.RemoveCondition(i, api.ConditionFailed)
	return reconcile.Again()
}

func keepSystemAfter(i *api.Instance, failure *backend.Failure) reconcile.Result {
	keepSystem(i)
	callOff(i, resource.ReasonDeployFailed, "the reinstall failed, and the old system is kept: "+failure.Cause, i.Metadata.Generation)
	return reconcile.Again().As(events.DeployFailed)
}

// keepSystem goes back to the install that the disk holds. The usual steps then
// attach and power the host, where that is needed.
func keepSystem(i *api.Instance) {
	install := i.Status.Install
	if install.Outdated = true; !isImaged(i) {
		install.Serial, install.State, install.Kept, install.Paused = install.Kept, api.InstallWritten, 0, false
		resource.SetCondition(i, api.Condition{Type: api.ConditionProvisioned, Status: api.True, Reason: "ImageKept", Message: "the earlier image is on " + i.Status.Host.Name})
	}
}

func callOff(i *api.Instance, reason, message string, generation int64) {
	i.Status.Attempts.CalledOff = generation
	resource.SetCondition(i, api.Condition{Type: api.ConditionReinstalled, Status: api.False, Reason: reason, Message: message + "; reinstall it to try again"})
}

func reinstalling(i *api.Instance) bool {
	return i.Status.Install != nil && i.Status.Install.Reinstall && !installEnded(i)
}

func noProtectedReinstall(i *api.Instance) bool {
	return !resource.IsSet(i.Spec.DeletionProtection) || noReinstallAsked(i) && !reinstalling(i)
}

// heedProtection drops a reinstall that the back end has not begun. Were it only
// held, it would strike whenever the protection was next lifted.
func (p *provisioner) heedProtection(ctx context.Context, i *api.Instance) reconcile.Result {
	const cause = "spec.deletionProtection was set before the reinstall began"
	if noReinstallAsked(i) {
		install := i.Status.Install
		found, err := p.Hosts.Get(ctx, i.Status.Host.ExternalID)
		if err != nil {
			return p.blocked(i, i.Status.Host.ExternalID, "call off the reinstall", err)
		}
		if found.Serial >= install.Serial {
			return reconcile.Next()
		}
		if h := p.ownHost(i); install.Kept == 0 && h != nil && modeOf(h) == api.WiringAttached {
			install.Kept = install.Serial - 1 // an earlier release took this reinstall up
		}
		if install.Kept == 0 {
			install.State, i.Status.Attempts.Failures = api.InstallFailed, []api.DeployFailure{failureOf(i, &backend.Failure{Cause: cause})}
			return reconcile.Again()
		}
		keepSystem(i)
	} else if i.Status.Attempts.ReinstallTrigger = i.Spec.ReinstallTrigger; p.hasSystem(i) {
		keepSystem(i)
	}
	// The request that set the protection has got what it asked for.
	callOff(i, reasonProtected, cause+", so it is called off", i.Metadata.Generation-1)
	return reconcile.Again()
}

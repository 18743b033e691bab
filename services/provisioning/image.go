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

func installBegun(i *api.Instance) bool { return i.Status.Install.State != api.InstallPlanned }
func isImaged(i *api.Instance) bool     { return i.Status.Install.State == api.InstallWritten }

func installEnded(i *api.Instance) bool {
	return isImaged(i) || i.Status.Install.State == api.InstallFailed
}

func writesImage(i *api.Instance) bool {
	return i.Spec.Template != api.TemplateNoop && i.Spec.Image != nil
}

// prepareImage takes the host to where it is imaged, and records the intent.
func (p *provisioner) prepareImage(ctx context.Context, i *api.Instance) reconcile.Result {
	if lack := p.missingConsent(i); lack != "" {
		p.deploys.release(i)
		return reconcile.Waiting(reasonConsent, "%s", lack)
	}
	noop := !writesImage(i)
	mode := api.WiringProvisioning
	if i.Status.Install.AttachFirst && !noop {
		mode = api.WiringImaging
	}
	// A reinstall that lacks its Secret leaves the running system as it is.
	_, driveErr := p.deployment(ctx, i)
	if _, lacking := errors.AsType[secretError](driveErr); lacking && !noop {
		return p.awaitDrive(i, driveErr)
	}
	if wait, moved := p.move(ctx, i, mode); !moved {
		return wait
	}
	if noop {
		i.Status.Install.State, i.Status.Install.Kept = api.InstallWritten, 0
		return reconcile.Done("NoImage", "the template %s writes no image", i.Spec.Template).As(events.Provisioned)
	}
	if driveErr != nil {
		return p.awaitDrive(i, driveErr)
	}
	return p.beginWriting(i)
}

// beginWriting records the intent to write the image, once there is a slot.
func (p *provisioner) beginWriting(i *api.Instance) reconcile.Result {
	if !p.deploys.take(i) {
		return p.deploys.queued()
	}
	i.Status.Install.State, i.Status.Install.FailingSince, i.Status.Power = api.InstallWriting, time.Time{}, ""
	i.Status.Install.Generation = i.Metadata.Generation
	return writing(i).After(0)
}

func writing(i *api.Instance) reconcile.Result {
	return reconcile.Waiting("WritingImage", "the image is being written to %s", i.Status.Host.Name)
}

// writeImage can lose its slot while it waits for anything but the deploy. A
// deploy that has begun is not repeated when it has one again.
func (p *provisioner) writeImage(ctx context.Context, i *api.Instance) reconcile.Result {
	install, id := i.Status.Install, i.Status.Host.ExternalID
	action := fmt.Sprint("deploy ", install.Serial)
	if !install.Paused && p.watcher.noNews(id, i, action) {
		return writing(i)
	}
	deployment, err := p.deployment(ctx, i)
	if err != nil {
		return p.awaitDrive(i, err)
	}
	if !p.deploys.take(i) {
		return p.deploys.queued()
	}
	done, err := p.act(i, id, action, func() (bool, error) { return p.Hosts.Deploy(ctx, id, resource.OwnerOf(i), deployment) })
	failingSince := cmp.Or(install.FailingSince, resource.Now())
	install.FailingSince = time.Time{}
	var failure *backend.Failure
	switch {
	case errors.As(err, &failure):
		return p.deployFailed(ctx, i, failure)
	case err != nil:
		// An error that soon passes says nothing of a deploy that may be running.
		install.FailingSince = failingSince
		if lastingReason(err) != "" || time.Since(failingSince) >= time.Duration(p.Config.Provisioning.InventoryInterval) {
			p.deploys.release(i)
		}
		return p.blocked(i, id, "write the image", err)
	case !done:
		return writing(i)
	}
	if err := p.judgeHosts(ctx, i); err != nil {
		return reconcile.Error(err)
	}
	install.State, install.Kept, i.Status.Attempts.Failures = api.InstallWritten, 0, nil
	p.noteOffAfterDeploy(ctx, i)
	return reconcile.Done("ImageWritten", "the image is on %s", i.Status.Host.Name).As(events.Provisioned)
}

// noteOffAfterDeploy records what the step "attach" would else need an event of its
// own for. That step still has the power confirmed before it moves the ports.
func (p *provisioner) noteOffAfterDeploy(ctx context.Context, i *api.Instance) {
	if !templateApplied(i) {
		return
	}
	if found, err := p.Hosts.Get(ctx, i.Status.Host.ExternalID); err == nil && found.Power == api.PowerOff {
		recordPower(i, api.PowerOff)
		message := withCause(i, api.ConditionNetworkAttachmentsReady, attachingText)
		resource.SetCondition(i, api.Condition{Type: api.ConditionReady, Status: api.False, Reason: "Attaching", Message: message})
	}
}

// awaitDrive says why the config drive cannot be put together, and gives up the slot.
func (p *provisioner) awaitDrive(i *api.Instance, err error) reconcile.Result {
	p.deploys.release(i)
	if lack, ok := errors.AsType[secretError](err); ok {
		return reconcile.Waiting(lack.reason, "%s", lack.message)
	}
	if errors.Is(err, errNoAddress) {
		return awaitNetworking(i, "AwaitingAddresses", "the config drive needs the addresses")
	}
	return reconcile.Retry(err, "ConfigDriveFailed", "cannot put the config drive together")
}

func (p *provisioner) giveUpSlot(_ context.Context, i *api.Instance) reconcile.Result {
	p.deploys.release(i)
	return reconcile.Next()
}

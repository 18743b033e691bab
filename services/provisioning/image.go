package provisioning

import (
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
		return reconcile.Waiting(reasonConsent, "%s", lack)
	}
	noop := !writesImage(i)
	mode := api.WiringProvisioning
	if i.Status.Install.AttachFirst && !noop {
		mode = api.WiringImaging
	}
	// A reinstall that lacks its Secret leaves the running system as it is.
	_, driveErr := p.deployment(ctx, i)
	if wait, lacking := awaitSecret(driveErr); lacking && !noop {
		return wait
	}
	if wait, moved := p.move(ctx, i, mode); !moved {
		return wait
	}
	if noop {
		i.Status.Install.State, i.Status.Install.Kept = api.InstallWritten, 0
		return reconcile.Done("NoImage", "the template %s writes no image", i.Spec.Template).As(events.Provisioned)
	}
	if driveErr != nil {
		return awaitDrive(i, driveErr)
	}
	if !p.deploys.take(i) {
		return p.deploys.queued()
	}
	i.Status.Install.State, i.Status.Power = api.InstallWriting, ""
	return writing(i).After(0)
}

func writing(i *api.Instance) reconcile.Result {
	return reconcile.Waiting(reasonWriting, "the image is being written to %s", i.Status.Host.Name)
}

// writeImage can lose its slot while it waits for anything but the deploy. A
// deploy that has begun is not repeated when it has one again.
func (p *provisioner) writeImage(ctx context.Context, i *api.Instance) reconcile.Result {
	deployment, err := p.deployment(ctx, i)
	if err != nil {
		p.deploys.release(i)
		return awaitDrive(i, err)
	}
	if !p.deploys.take(i) {
		return p.deploys.queued()
	}
	id := i.Status.Host.ExternalID
	done, err := p.act(i, id, fmt.Sprint("deploy ", deployment.Serial), func() (bool, error) { return p.Hosts.Deploy(ctx, id, resource.OwnerOf(i), deployment) })
	var failure *backend.Failure
	switch {
	case errors.As(err, &failure):
		return p.deployFailed(ctx, i, failure)
	case err != nil:
		// An error that soon passes says nothing of a deploy that may be running.
		c := i.Status.Condition(api.ConditionReady)
		if c.Reason != reasonWriting && (c.Reason != resource.ReasonBackendError || time.Since(c.LastUpdateTime) >= time.Duration(p.Config.Provisioning.InventoryInterval)) {
			p.deploys.release(i)
		}
		return p.blocked(i, id, "write the image", err)
	case !done:
		return writing(i)
	}
	if err := p.judgeHosts(ctx, i); err != nil {
		return reconcile.Error(err)
	}
	i.Status.Install.State, i.Status.Install.Kept, i.Status.Attempts.Failures = api.InstallWritten, 0, nil
	return reconcile.Done("ImageWritten", "the image is on %s", i.Status.Host.Name).As(events.Provisioned)
}

// awaitDrive says why the config drive cannot be put together.
func awaitDrive(i *api.Instance, err error) reconcile.Result {
	if wait, lacking := awaitSecret(err); lacking {
		return wait
	}
	if errors.Is(err, errNoAddress) {
		return awaitNetworking(i, "AwaitingAddresses", "the config drive needs the addresses")
	}
	return reconcile.Retry(err, "ConfigDriveFailed", "cannot put the config drive together")
}

package provisioning

import (
	"context"
	"errors"
	"fmt"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/backend"
	"github.com/metalbus/metalbus/internal/eventlog"
	"github.com/metalbus/metalbus/internal/reconcile"
	"github.com/metalbus/metalbus/internal/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// maxAttempts is the first host and two others.
const maxAttempts = 3

func installBegun(i *api.Instance) bool { return i.Status.Install.State != api.InstallPlanned }
func isImaged(i *api.Instance) bool     { return i.Status.Install.State == api.InstallWritten }

// Before the first install there is nothing to redo: claimHost takes the
// trigger as it finds it.
func noReinstallAsked(i *api.Instance) bool {
	return i.Status.Install == nil || i.Spec.ReinstallTrigger <= i.Status.Attempts.ReinstallTrigger
}

func takeUpReinstall(_ context.Context, i *api.Instance) reconcile.Result {
	install, attempts := i.Status.Install, &i.Status.Attempts
	attempts.ReinstallTrigger = i.Spec.ReinstallTrigger
	attempts.Serial++
	install.Reinstall = install.Reinstall || install.State == api.InstallWritten
	install.Serial, install.State = attempts.Serial, api.InstallPlanned
	return reconcile.Waiting("Reinstalling", "the root disk will be written again").After(0)
}

// prepareImage takes the host to where it is imaged, and records the intent.
func (p *provisioner) prepareImage(ctx context.Context, i *api.Instance) reconcile.Result {
	if lack := p.missingConsent(i); lack != "" {
		return reconcile.Waiting(reasonConsent, "%s", lack)
	}
	noop := i.Spec.Template == api.TemplateNoop || i.Spec.Image == nil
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
		i.Status.Install.State = api.InstallWritten
		return reconcile.Done("NoImage", "the template %s writes no image", i.Spec.Template).As(events.Provisioned)
	}
	if errors.Is(driveErr, errNoAddress) {
		return awaitNetworking(i, "AwaitingAddresses", "the config drive needs the addresses")
	}
	if !p.deploys.take(i) {
		return reconcile.Waiting(reasonQueued, "at most %d images are written at once", p.deploys.limit)
	}
	i.Status.Install.State, i.Status.Power = api.InstallWriting, ""
	return writing(i).After(0)
}

func writing(i *api.Instance) reconcile.Result {
	return reconcile.Waiting("WritingImage", "the image is being written to %s", i.Status.Host.Name)
}

func (p *provisioner) writeImage(ctx context.Context, i *api.Instance) reconcile.Result {
	if i.Status.Install.State == api.InstallFailed {
		return stall(i)
	}
	deployment, err := p.deployment(ctx, i)
	if _, lacking := awaitSecret(err); lacking || errors.Is(err, errNoAddress) {
		// The tenant can make this wait last, so it must hold no deploy slot. The
		// serial stays, and a deploy that has begun is not repeated.
		i.Status.Install.State = api.InstallPlanned
		return reconcile.Again()
	}
	if err != nil {
		return reconcile.Retry(err, "ConfigDriveFailed", "cannot put the config drive together")
	}
	id := i.Status.Host.ExternalID
	done, err := p.act(i, id, fmt.Sprint("deploy ", deployment.Serial), func() (bool, error) { return p.Hosts.Deploy(ctx, id, resource.OwnerOf(i), deployment) })
	var failure *backend.Failure
	switch {
	case errors.As(err, &failure):
		return p.deployFailed(ctx, i, failure)
	case err != nil:
		return p.blocked(i, id, "write the image", err)
	case !done:
		return writing(i)
	}
	if err := p.judgeHosts(ctx, i); err != nil {
		return reconcile.Error(err)
	}
	i.Status.Install.State, i.Status.Attempts.Failures = api.InstallWritten, nil
	return reconcile.Done("ImageWritten", "the image is on %s", i.Status.Host.Name).As(events.Provisioned)
}

// deployFailed keeps the host of a reinstall: a wipe would lose its other disks.
func (p *provisioner) deployFailed(ctx context.Context, i *api.Instance, failure *backend.Failure) reconcile.Result {
	_, err := p.updateOwnHost(ctx, i, i.Status.Host, func(h *api.Host) (events.What, error) {
		h.Status.LastError = notice(reasonDeployFailed, failure.Detail)
		return events.Progressed, nil
	})
	if err != nil {
		return reconcile.Error(err)
	}
	i.Status.Install.State = api.InstallFailed
	i.Status.Attempts.Failures = append(failuresOf(i),
		api.DeployFailure{Host: i.Status.Host.Name, Cause: failure.Cause, Generation: i.Metadata.Generation})
	if i.Status.Install.Reinstall {
		return stall(i)
	}
	i.Status.Leaving = api.LeavingDeployFailed
	return reconcile.Waiting(reasonDeployFailed, "the deploy on %s failed: %s", i.Status.Host.Name, failure.Cause).
		As(events.DeployFailed).After(0)
}

// judgeHosts follows a good deploy: it clears this host, and quarantines those
// on which the same spec failed and nothing has succeeded since.
func (p *provisioner) judgeHosts(ctx context.Context, i *api.Instance) (err error) {
	if h := p.ownHost(i); h == nil || h.Status.LastError != nil || h.Status.Quarantine != nil {
		_, err = p.updateOwnHost(ctx, i, i.Status.Host, func(h *api.Host) (events.What, error) {
			h.Status.LastError, h.Status.Quarantine = nil, nil
			return events.Progressed, nil
		})
	}
	for _, failure := range failuresOf(i) {
		if err != nil {
			break
		}
		_, err = eventlog.Update(ctx, p.Log, api.Fleet, failure.Host, func(h *api.Host) (events.What, error) {
			if h.Status.LastError != nil && h.Status.Quarantine == nil {
				h.Status.Quarantine = notice(reasonDeployFailed,
					fmt.Sprintf("a deploy failed here and then succeeded on %s: %s", i.Status.Host.Name, failure.Cause))
			}
			if h.Status.Owner != nil {
				return events.Progressed, nil
			}
			return events.Quarantined, nil
		})
		if errors.Is(err, eventlog.ErrNotFound) {
			err = nil
		}
	}
	return err
}

// failuresOf returns the failures of the current spec. Another spec may well work.
func failuresOf(i *api.Instance) []api.DeployFailure {
	failures := i.Status.Attempts.Failures
	if len(failures) == 0 || failures[0].Generation != i.Metadata.Generation {
		return nil
	}
	return failures
}

// givenUp reports whether an instance without a host tries no other.
func givenUp(i *api.Instance) bool {
	failed := i.Status.IsTrue(api.ConditionFailed) && i.Status.NextHost == nil
	return len(failuresOf(i)) >= maxAttempts || len(failuresOf(i)) > 0 && failed
}

func stall(i *api.Instance) reconcile.Result {
	failures := i.Status.Attempts.Failures
	if len(failures) == 0 {
		return reconcile.Pause()
	}
	last := failures[len(failures)-1]
	where := last.Host
	if len(failures) > 1 {
		where = fmt.Sprintf("%d hosts, last on %s", len(failures), last.Host)
	}
	return reconcile.Stalled(reasonDeployFailed, "the deploy failed on %s: %s; raise spec.reinstallTrigger to try again", where, last.Cause)
}

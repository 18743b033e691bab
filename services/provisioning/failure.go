package provisioning

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// maxAttempts is the first host and two others.
const maxAttempts = 3

// deployFailed keeps the host of a reinstall: a wipe would lose its other disks.
func (p *provisioner) deployFailed(ctx context.Context, i *api.Instance, failure *backend.Failure) reconcile.Result {
	install, braked := i.Status.Install, false
	if failure.Stray {
		p.quarantining.Lock()
		defer p.quarantining.Unlock()
		if err := p.Log.Sync(ctx); err != nil {
			return reconcile.Error(err)
		}
		braked = p.quarantineBraked()
	}
	switch {
	case install.Reinstall:
	case failure.Stray && (!braked || !failure.Untouched):
		i.Status.Leaving = api.LeavingStray
	case failure.Untouched:
		i.Status.Leaving = api.LeavingUntouched
	default:
		i.Status.Leaving = api.LeavingDeployFailed
	}
	if err := p.recordFailure(ctx, i, failure); err != nil {
		return reconcile.Error(err)
	}
	if failure.Untouched && !failure.Stray && install.Kept != 0 {
		return keepSystemAfter(i, failure)
	}
	if install.State, install.Kept = api.InstallFailed, 0; install.Reinstall && noReinstallAsked(i) {
		return stall(i).After(0)
	}
	return reconcile.Waiting(resource.ReasonDeployFailed, "the deploy on %s failed: %s", i.Status.Host.Name, failure.Cause).
		As(events.DeployFailed).After(0)
}

// recordFailure gives the tenant the cause, and the operator the back end's text.
func (p *provisioner) recordFailure(ctx context.Context, i *api.Instance, failure *backend.Failure) error {
	stray := i.Status.Leaving == api.LeavingStray
	_, err := p.updateOwnHost(ctx, i, i.Status.Host, func(h *api.Host) (events.What, error) {
		if h.Status.LastError = notice(resource.ReasonDeployFailed, failure.Detail); failure.Blame == backend.BlameImage {
			h.Status.LastError.Reason = reasonImageFailed
		}
		if stray {
			// A wipe needs the same agent, so there is no way to free the host.
			h.Status.Quarantine = notice(resource.ReasonNoCallback, fmt.Sprintf("its agent never called back in a deploy for instance %s: %s", fullName(i), failure.Detail))
		}
		return events.Progressed, nil
	})
	record := failureOf(i, failure)
	record.Final = failure.Blame == backend.BlameImage || failure.Stray && p.quarantineBraked()
	i.Status.Attempts.Failures = append(failuresOf(i), record)
	return err
}

func (p *provisioner) quarantineBraked() bool {
	return resource.QuarantineBraked(eventlog.List[*api.Host](p.Log))
}

func failureOf(i *api.Instance, failure *backend.Failure) api.DeployFailure {
	blame := failure.Blame
	if blame == backend.BlameHost && i.Spec.RootDevice != nil {
		blame = "" // or a tenant could have sound hosts quarantined, by its choice of a disk
	}
	return api.DeployFailure{
		Host: i.Status.Host.Name, Cause: failure.Cause, Blame: string(blame),
		Generation: i.Metadata.Generation, SpecDigest: specDigest(i),
	}
}

func specDigest(i *api.Instance) string {
	tried := resource.Installed(&i.Spec)
	tried.RootDevice = i.Spec.RootDevice
	encoded, _ := json.Marshal(tried) // it has only plain values
	return fmt.Sprintf("%.8x", sha256.Sum256(encoded))
}

// failuresOf returns the failures of what is to be installed now. Another image
// may well work, but no other edit is a reason to try again.
func failuresOf(i *api.Instance) []api.DeployFailure {
	attempts := i.Status.Attempts
	if len(attempts.Failures) == 0 || i.Spec.ReinstallTrigger > attempts.ReinstallTrigger {
		return nil
	}
	first := attempts.Failures[0]
	// An earlier release recorded no digest, so any edit since may be another image.
	if first.SpecDigest == specDigest(i) || first.SpecDigest == "" && first.Generation == i.Metadata.Generation {
		return attempts.Failures
	}
	return nil
}

// givenUp reports whether an instance without a host tries no other.
func givenUp(i *api.Instance) bool {
	if resource.Adopting(i) {
		return true // it takes only the host that it names
	}
	failures, failed := failuresOf(i), i.Status.IsTrue(api.ConditionFailed)
	if len(failures) == 0 || i.Status.NextHost != nil {
		return false
	}
	return failed || len(failures) >= maxAttempts || failures[len(failures)-1].Final
}

func reportFailure(_ context.Context, i *api.Instance) reconcile.Result { return stall(i) }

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
	return reconcile.Stalled(resource.ReasonDeployFailed, "the deploy failed on %s: %s; reinstall it to try again, with another image if this one is at fault", where, last.Cause)
}

func (p *provisioner) noFailedHostAtLarge(i *api.Instance) bool {
	h := p.ownHost(i)
	return isImaged(i) || h == nil || confirmed(h, i, api.WiringIsolated) && i.Status.Power == api.PowerOff &&
		i.Status.IsTrue(api.ConditionPowerSynced) && p.surveyor.power(h.Status.ExternalID) != api.PowerOn
}

// cutOffFailed keeps the host of a failed reinstall off and on no network: its
// disks may start anything.
func (p *provisioner) cutOffFailed(ctx context.Context, i *api.Instance) reconcile.Result {
	if wait, done := p.cutOff(ctx, i); !done {
		return wait
	}
	return reconcile.Done("PoweredOff", "the host is off, since it has no system to start")
}

// judgeHosts follows a good deploy: it clears this host, and quarantines those
// that were blamed for the same spec and on which nothing has succeeded since.
func (p *provisioner) judgeHosts(ctx context.Context, i *api.Instance) (err error) {
	if h := p.ownHost(i); h == nil || h.Status.LastError != nil || h.Status.Quarantine != nil {
		_, err = p.updateOwnHost(ctx, i, i.Status.Host, func(h *api.Host) (events.What, error) {
			h.Status.LastError, h.Status.Quarantine = nil, nil
			return events.Progressed, nil
		})
	}
	for _, failure := range failuresOf(i) {
		if err == nil && failure.Blame == string(backend.BlameHost) {
			err = p.quarantineFailed(ctx, failure, i.Status.Host.Name)
		}
	}
	return err
}

func (p *provisioner) quarantineFailed(ctx context.Context, failure api.DeployFailure, succeededOn string) error {
	p.quarantining.Lock()
	defer p.quarantining.Unlock()
	if err := p.Log.Sync(ctx); err != nil || p.quarantineBraked() {
		return err
	}
	_, err := eventlog.Update(ctx, p.Log.Declare(blameWrites), api.Fleet, failure.Host, func(h *api.Host) (events.What, error) {
		if lastErrorIs(h, resource.ReasonDeployFailed) && h.Status.Quarantine == nil {
			h.Status.Quarantine = notice(resource.ReasonDeployFailed, fmt.Sprintf("a deploy failed here and then succeeded on %s: %s", succeededOn, failure.Cause))
		}
		if h.Status.Owner != nil {
			return events.Progressed, nil
		}
		return events.Quarantined, nil
	})
	if errors.Is(err, eventlog.ErrNotFound) {
		return nil
	}
	return err
}

package provisioning

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
)

var (
	// disputeWrites is what a dispute changes in a Host, and resumeWrites what its end changes in the Instance.
	disputeWrites = eventlog.Writes{Fields: []string{"status.unavailable", "status.recoverTrigger", "status.resumeTrigger", "status.owner", "status.wipe"}}
	resumeWrites  = eventlog.Writes{Fields: []string{"status.attempts.serial", "status.rescue"}}
)

// reviewRestore compares a restored log with the back end before anything acts
// on it. It returns when that is done, or ctx ends.
func (p *provisioner) reviewRestore(ctx context.Context) {
	if last := records.Restores(p.Log).Get(records.RestoreKey); last == nil || last.Reviewed {
		return
	}
	ctx, done := context.WithCancel(ctx)
	defer done()
	reconcile.Periodic{Name: "comparing the restored hosts with the back end", Logger: p.Logger, Work: func(ctx context.Context) (time.Duration, error) {
		err := p.review(ctx)
		if err == nil {
			done()
		}
		return time.Duration(p.Config.Provisioning.PollInterval), err
	}}.Run(ctx)
}

func (p *provisioner) review(ctx context.Context) error {
	hosts, err := p.Hosts.List(ctx)
	if err != nil {
		return err
	}
	byID := map[string]*backend.Host{}
	for _, found := range hosts {
		byID[found.ID] = &found
	}
	disputed := 0
	for _, h := range eventlog.List[*api.Host](p.Log) {
		if why := p.evidenceOn(h, byID[h.Status.ExternalID]).disagreement(time.Now()); why != "" {
			disputed++
			if _, err := eventlog.Update(ctx, p.Log.Declare(disputeWrites), api.Fleet, h.Metadata.Name, dispute(why)); err != nil {
				return err
			}
		}
	}
	// The inventory takes out of use what was free in the backup and is not now.
	interfaces, err := p.Hosts.Interfaces(ctx)
	if err != nil {
		return err
	}
	for complete := false; !complete; {
		if complete, err = p.beginInventory().update(ctx, hosts, interfaces); err != nil {
			return err
		}
	}
	if !p.signature().isLastOn(hosts) {
		if err := records.KeepRevival(ctx, p.Log); err != nil {
			return err
		}
	}
	if err := p.newSignature(ctx, hosts); err != nil {
		return err
	}
	p.Logger.Info("compared the restored hosts with the back end", zap.Int("disputed", disputed))
	return records.Restores(p.Log).Update(ctx, records.RestoreKey, func(last *records.Restore) (*records.Restore, error) {
		last.Reviewed = true
		return last, nil
	})
}

// dispute also calls off a recovery, which wipes whatever it finds.
func dispute(why string) func(*api.Host) (events.What, error) {
	return func(h *api.Host) (events.What, error) {
		if !resource.Disputed(h) {
			h.Status.Unavailable = notice(resource.ReasonDisputed, why)
		}
		h.Status.RecoverTrigger, h.Status.ResumeTrigger = h.Spec.RecoverTrigger, h.Spec.ResumeTrigger
		if resource.Recovering(h) {
			free(h)
		}
		return events.Progressed, nil
	}
}

// evidence is a restored record, and what the back end now says. found is nil
// for a host that it lacks, and instance for one that no instance names.
type evidence struct {
	host     *api.Host
	instance *api.Instance
	// expiries are the instance's and its pool's.
	expiries []*time.Time
	found    *backend.Host
}

func (p *provisioner) evidenceOn(h *api.Host, found *backend.Host) evidence {
	e := evidence{host: h, found: found}
	if h.Status.Owner == nil {
		return e
	}
	if i, ok := eventlog.Get[*api.Instance](p.Log, h.Status.Owner.Tenant, h.Status.Owner.Name); ok && names(i, h) {
		e.instance, e.expiries = i, []*time.Time{i.Spec.ExpiresAt}
		if owner := i.Metadata.Owner; owner != nil {
			if pool, ok := eventlog.Get[*api.InstancePool](p.Log, i.Metadata.Tenant, owner.Name); ok {
				e.expiries = append(e.expiries, pool.Spec.ExpiresAt)
			}
		}
	}
	return e
}

// disagreement is empty if acting on the record would change nothing that may
// have been done since the backup.
func (e evidence) disagreement(now time.Time) string {
	h, i, found := e.host, e.instance, e.found
	switch {
	case resource.Leaving(h):
		return ""
	case h.Status.Owner == nil && (resource.NewToBackend(h) && h.Spec.Enrol == api.EnrolErase || resource.IsSet(h.Spec.Retired)):
		return "it was to be erased, for its enrolment or retirement, when the backup was made"
	case resource.Recovering(h) || !noRecoveryAsked(h):
		return "it was being recovered when the backup was made"
	case h.Status.Owner == nil && offTenantNetworks(h):
		return e.otherThanQuarantined()
	case h.Status.Owner == nil:
		return otherStamp(found, h.Status.Wiring.Owner)
	case otherStamp(found, *h.Status.Owner) != "":
		return otherStamp(found, *h.Status.Owner)
	case i == nil || !atRest(i, h):
		return "its instance was in the middle of a change when the backup was made"
	case found.Rescued || resource.InRescue(i):
		return "it is in rescue, or was when the backup was made"
	case found.WipeBegun:
		return "a wipe has begun since the backup"
	case found.Serial > max(i.Status.Install.Serial, i.Status.Attempts.Serial):
		return "it was reinstalled after the backup"
	case found.Power != "" && found.Power != i.Status.Power:
		return fmt.Sprintf("it is %s, and was %s when the backup was made", word(found.Power), word(i.Status.Power))
	}
	if resource.InMaintenance(h) && !resource.InProgress(i.Status.Maintenance) {
		return "its maintenance is due, unless that was done or called off after the backup"
	}
	for _, at := range e.expiries {
		if at != nil && at.Before(now) {
			return "its instance has expired, unless it was extended after the backup"
		}
	}
	return ""
}

// otherThanQuarantined is for a host that only a recovery would touch, which
// a request in the backup may ask for.
func (e evidence) otherThanQuarantined() string {
	if e.host.Status.Quarantine == nil || e.found == nil || e.found.Stamp == nil {
		return ""
	}
	if asked := e.host.Status.Wiring; asked != nil && asked.Owner.UID == e.found.Stamp.UID {
		return ""
	}
	return "it was quarantined when the backup was made, and may have been used since: " + carries(*e.found.Stamp)
}

func otherStamp(found *backend.Host, owner api.Owner) string {
	record := fmt.Sprintf("its record names %s/%s, and ", owner.Tenant, owner.Name)
	switch {
	case found == nil:
		return record + "the back end no longer has it"
	case found.Foreign:
		return record + takenText
	case found.Stamp == nil:
		return record + "it carries no stamp"
	case found.Stamp.UID != owner.UID:
		return record + carries(*found.Stamp)
	}
	return ""
}

func carries(stamp api.Owner) string {
	return fmt.Sprintf("it carries the stamp of %s/%s (uid %s)", stamp.Tenant, stamp.Name, stamp.UID)
}

func atRest(i *api.Instance, h *api.Host) bool {
	status := &i.Status
	repairing := status.Remediation != nil && status.Remediation.Serial > status.RepairDone
	return hasHost(i) && hasNoNextHost(i) && !leaving(i) && !repairing && status.Install != nil && isImaged(i) &&
		noReinstallAsked(i) && noRestartAsked(i) && status.Power == wantedPower(i) && !resource.ReplaceAsked(i) && (confirmed(h, i, api.WiringAttached) || keepsPorts(h, i))
}

// inDispute reports whether a host that the instance has claimed is disputed.
func (p *provisioner) inDispute(i *api.Instance) bool {
	for _, ref := range []*api.HostRef{i.Status.Host, i.Status.NextHost} {
		if ref == nil {
			continue
		}
		if h, ok := eventlog.Follow[*api.Host](p.instances.Reader(i), api.Fleet, ref.Name); ok && ownedBy(h, i) && resource.Disputed(h) {
			return true
		}
	}
	return false
}

func awaitResume(context.Context, *api.Instance) reconcile.Result {
	return reconcile.Waiting(resource.ReasonDisputed, "%s", tenantText[resource.ReasonDisputed])
}

func refuseRecovery(_ context.Context, h *api.Host) reconcile.Result {
	h.Status.RecoverTrigger = h.Spec.RecoverTrigger
	return reconcile.Waiting(resource.ReasonDisputed, "the host is disputed since a restore: resume it, and ask again").After(0)
}

func noResumeAsked(h *api.Host) bool { return h.Spec.ResumeTrigger <= h.Status.ResumeTrigger }

// resume ends a dispute, unless that would put another's system on the owner's network.
func (p *provisioner) resume(ctx context.Context, h *api.Host) reconcile.Result {
	if owner := h.Status.Owner; owner != nil && resource.Disputed(h) {
		found, err := p.Hosts.Get(ctx, h.Status.ExternalID)
		if err != nil && !errors.Is(err, backend.ErrNotFound) {
			return p.blocked(h, h.Status.ExternalID, "resume the host", err)
		}
		if err != nil || otherStamp(&found, *owner) != "" || found.WipeBegun && h.Status.Wipe == "" && !p.ownerLeaves(h) {
			h.Status.ResumeTrigger = h.Spec.ResumeTrigger
			return reconcile.Waiting(reasonTaken, "it no longer holds instance %s/%s: delete that with --force, and ask again", owner.Tenant, owner.Name)
		}
		// The back end would take a reinstall under a serial that it has seen for done.
		_, err = eventlog.Update(ctx, p.Log.Declare(resumeWrites), owner.Tenant, owner.Name, func(i *api.Instance) (events.What, error) {
			if ownedBy(h, i) {
				i.Status.Attempts.Serial = max(i.Status.Attempts.Serial, found.Serial)
				if found.Rescued || i.Status.Rescue != nil {
					i.Status.Rescue = &api.Rescue{State: api.RescueOff} // from where the spec decides anew
				}
			}
			return events.Progressed, nil
		})
		if err != nil && !errors.Is(err, eventlog.ErrNotFound) {
			return reconcile.Error(err)
		}
	}
	if h.Status.ResumeTrigger = h.Spec.ResumeTrigger; resource.Disputed(h) {
		h.Status.Unavailable = nil
	}
	return reconcile.Done("Resumed", "Metalbus acts on the host's record")
}

func (p *provisioner) ownerLeaves(h *api.Host) bool {
	i, ok := eventlog.Get[*api.Instance](p.Log, h.Status.Owner.Tenant, h.Status.Owner.Name)
	return !ok || leaving(i)
}

package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
)

// Goal is a state of one resource to wait for.
type Goal struct {
	Kind api.Kind
	Name string
	// UID tells the resource from others of its name. Empty is whichever has it.
	UID string
	// Generation must be observed, or a later one.
	Generation int64
	// Deleted waits for the resource's end, in place of Ready or Stopped.
	Deleted bool
	// Power waits only for an instance's power, whatever becomes of a reinstall.
	Power bool
	// Inspection waits for the inspection that a host's spec asks for.
	Inspection bool
}

// GoalOf returns what an accepted request asked for.
func GoalOf(outcome events.Outcome) Goal {
	kind, _ := api.LookupKind(outcome.Kind)
	return Goal{
		Kind: kind, Name: outcome.Name, UID: outcome.UID, Generation: outcome.Generation,
		Deleted: outcome.Result == events.ResultDeleting,
	}
}

// Reached judges the resource that now has the goal's name, or nil if there is
// none. It gives a FailedError if the goal is out of reach. A host, which is
// never Ready, is at its goal once its enrolment, maintenance and retirement are as asked.
func (g Goal) Reached(o api.Object) (bool, error) {
	gone := o == nil || o.Common().Phase == api.PhaseDeleted || g.UID != "" && o.Head().Metadata.UID != g.UID
	if g.Deleted {
		return gone, nil
	}
	if gone {
		return false, g.failed("Deleted", "it does not exist any more")
	}
	meta, status := o.Head().Metadata, o.Common()
	if host, isHost := o.(*api.Host); isHost {
		return g.hostReached(host)
	}
	instance, isInstance := o.(*api.Instance)
	switch {
	case meta.Deletion != nil:
		return false, g.failed("Deleting", "it is being deleted")
	case status.ObservedGeneration < max(g.Generation, meta.Generation):
		return false, nil
	case g.Power && isInstance && instance.Spec.RunStrategy == api.RunHalted && status.Phase == api.PhaseFailed:
		return instance.Status.Host == nil || instance.Status.Power == api.PowerOff, nil
	case status.Phase == api.PhaseFailed && isInstance && instance.Status.Host != nil && instance.Spec.ReplaceTrigger > instance.Status.ReplaceTrigger:
		return false, nil
	case status.Phase == api.PhaseFailed:
		cause := status.Condition(api.ConditionFailed)
		return false, g.failed(cause.Reason, cause.Message)
	case g.Power && isInstance && instance.Spec.RunStrategy == api.RunHalted && status.IsTrue(api.ConditionMaintenance):
		return true, nil
	case status.Phase == api.PhaseUnavailable && isInstance && !g.Power:
		_, err := g.reinstalled(instance)
		return false, err
	case status.Phase == api.PhaseRescue:
		return true, nil
	case isInstance && instance.Status.RescueRefused > 0 && instance.Status.RescueRefused == meta.Generation:
		refusal := status.Condition(api.ConditionRescued)
		return false, g.failed(refusal.Reason, refusal.Message)
	case status.Phase != api.PhaseReady && status.Phase != api.PhaseStopped:
		return false, nil
	case isInstance && !g.Power && instance.Status.Wiring != nil && instance.Status.Wiring.Generation < g.Generation:
		return false, nil // it runs on with its earlier attachments
	case isInstance && !g.Power:
		return g.reinstalled(instance)
	}
	return true, nil
}

// maintainedAsAsked takes an announcement for enough until its time has come.
func maintainedAsAsked(h *api.Host) bool {
	asked, is := h.Spec.Maintenance, h.Status.Maintenance
	switch {
	case asked == nil || is == nil:
		return asked == nil && is == nil
	case asked.StartsAt != nil && time.Until(*asked.StartsAt) > 0:
		return is.State == api.MaintenanceScheduled && is.StartsAt.Equal(*asked.StartsAt)
	}
	return is.State == api.MaintenanceInProgress
}

// reinstalled judges an instance that is at rest. It is so while a reinstall or a
// replacement waits, too, and after one was called off.
func (g Goal) reinstalled(i *api.Instance) (bool, error) {
	attempts, c := i.Status.Attempts, i.Status.Condition(api.ConditionReinstalled)
	if c.Status != api.False {
		c = i.Status.Condition(api.ConditionReplaced)
	}
	switch {
	case i.Spec.ReinstallTrigger > attempts.ReinstallTrigger, i.Spec.ReplaceTrigger > i.Status.ReplaceTrigger:
		return false, nil
	case c.Status == api.False && g.Generation > 0 && g.Generation <= attempts.CalledOff:
		return false, g.failed(c.Reason, c.Message)
	}
	return true, nil
}

func (g Goal) failed(reason, message string) error {
	return &FailedError{Kind: g.Kind.Token(), Name: g.Name, Reason: reason, Message: message}
}

// Wait returns once the goal is reached or out of reach, or ctx ends. It gives
// the resource as it was last seen, which is nil if it was not found.
func (c *Client) Wait(ctx context.Context, goal Goal) (api.Object, error) {
	if err := c.checkTarget(goal.Kind, goal.Name); err != nil {
		return nil, err
	}
	live, stop, err := c.listen(events.StatusSubject(c.tenant, goal.Kind.Token(), goal.Name), 1)
	if err != nil {
		return nil, err
	}
	defer stop()
	var last api.Object
	for {
		current, err := c.Get(ctx, goal.Kind, goal.Name)
		if err == nil || HasCode(err, events.CodeNotFound) {
			last = current.Object
			if goal.Deleted && last != nil && last.Head().Metadata.Tenant == api.Fleet && c.tenant != api.Fleet {
				last = nil // the operator's has come out from behind the tenant's own
			}
			if reached, err := goal.Reached(last); reached || err != nil {
				return last, err
			}
		} else if !errors.Is(err, ErrUnreachable) {
			return last, err
		}
		select {
		case <-live:
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return last, fmt.Errorf("wait for %s %s: %w", goal.Kind.Token(), goal.Name, ctx.Err())
		}
	}
}

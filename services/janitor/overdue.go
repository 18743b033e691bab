package janitor

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// currentStep returns the condition in which the resource's step shows, if it
// is in the middle of one. A step that no service has taken up counts too.
func currentStep(o api.Object) (c api.Condition, busy bool) {
	status, meta := o.Common(), o.Head().Metadata
	if h, ok := o.(*api.Host); ok {
		c = status.Condition(api.ConditionRecovered)
		return c, c.Status == api.False && resource.Recovering(h)
	}
	c = status.Condition(api.ConditionReady)
	switch {
	case resource.Deleting(o) && status.ObservedGeneration < meta.Generation:
		return notTakenUp(meta.Deletion.RequestedAt), true
	case inMaintenance(o):
		return c, false // it takes as long as the repair does
	case c.Status == "":
		return notTakenUp(meta.CreatedAt), true
	case (c.Status == api.True || status.Phase == api.PhaseStopped) && awaitsRepair(o):
		return status.Condition(api.ConditionRemediated), true
	}
	return c, c.Status == api.False && status.Phase != api.PhaseFailed && status.Phase != api.PhaseStopped && status.Phase != api.PhaseRescue
}

func inMaintenance(o api.Object) bool {
	i, ok := o.(*api.Instance)
	return ok && resource.InProgress(i.Status.Maintenance)
}

func awaitsRepair(o api.Object) bool {
	i, ok := o.(*api.Instance)
	return ok && i.Status.Remediation != nil && i.Status.Remediation.State == api.RemediationRequested
}

func notTakenUp(since time.Time) api.Condition {
	return api.Condition{Reason: "NotTakenUp", LastUpdateTime: since}
}

func nothingToTime(o api.Object) bool {
	_, busy := currentStep(o)
	return !busy && !o.Common().IsTrue(api.ConditionOverdue)
}

// deadline is when the resource's step will be overdue. It is zero if no step is timed.
func (j *janitor) deadline(o api.Object) time.Time {
	c, busy := currentStep(o)
	expected := time.Duration(cmp.Or(j.Config.Janitor.Expected[c.Reason], j.Config.Janitor.Expected["default"]))
	if !busy || expected == 0 {
		return time.Time{}
	}
	return c.LastUpdateTime.Add(expected)
}

func (j *janitor) reportOverrun(_ context.Context, o api.Object) reconcile.Result {
	deadline := j.deadline(o)
	if deadline.IsZero() {
		resource.RemoveCondition(o, api.ConditionOverdue)
		return reconcile.Next()
	}
	if left := time.Until(deadline); left > 0 {
		resource.RemoveCondition(o, api.ConditionOverdue)
		return reconcile.Next().After(left)
	}
	c, _ := currentStep(o)
	resource.SetCondition(o, api.Condition{
		Type: api.ConditionOverdue, Status: api.True, Reason: c.Reason,
		Message: fmt.Sprintf("%s since %s, and %s was expected at most", c.Reason, c.LastUpdateTime.Format(time.RFC3339), deadline.Sub(c.LastUpdateTime)),
	})
	return reconcile.Next().As(events.Overdue)
}

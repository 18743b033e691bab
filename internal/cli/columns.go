package cli

import (
	"cmp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/pkg/api"
)

type column kinds.Column

func columns(o api.Object) (all []column) {
	for _, c := range kinds.For(o).Columns(o) {
		all = append(all, column(c))
	}
	return all
}

// obstacle says what keeps a resource from its goal, or nothing if it is there.
func obstacle(o api.Object) (title, text string) {
	meta, status := o.Head().Metadata, o.Common()
	ready, maintenance := status.Condition(api.ConditionReady), status.Condition(api.ConditionMaintenance)
	if host, ok := o.(*api.Host); ok {
		if status.Phase == api.PhaseRecovering {
			return "Recovering", explain(status.Condition(api.ConditionRecovered))
		}
		if maintenance.Status != "" && host.Status.Quarantine == nil {
			return "Maintenance", explain(maintenance)
		}
		if notice := cmp.Or(host.Status.Quarantine, host.Status.Unavailable); notice != nil {
			return "Out of use", cmp.Or(notice.Message, notice.Reason)
		}
		for _, step := range []string{api.ConditionRetired, api.ConditionEnrolled} {
			if c := status.Condition(step); c.Status == api.False {
				return "Waiting", explain(c)
			}
		}
		return "", ""
	}
	reinstall := status.Condition(api.ConditionReinstalled)
	current := status.ObservedGeneration >= meta.Generation
	switch {
	case status.Phase == api.PhaseDeleted:
		return "", ""
	case status.Phase == api.PhaseFailed && current:
		return "Failed", explain(status.Condition(api.ConditionFailed))
	case reinstall.Status == api.False && current && (status.Phase == api.PhaseStopped || status.Phase == api.PhaseReady):
		return "Not reinstalled", explain(reinstall)
	case attachmentsWait(o): // the new spec is not observed until they have changed
		return "Attachments unchanged", explain(status.Condition(api.ConditionAttachmentsChanged))
	case maintenance.Status == api.False && current && (status.Phase == api.PhaseStopped || status.Phase == api.PhaseReady):
		return "Maintenance", explain(maintenance)
	case status.Condition(api.ConditionRescued).Status == api.False && current && status.Phase == api.PhaseReady:
		return "Not rescued", explain(status.Condition(api.ConditionRescued))
	case status.Phase == api.PhaseStopped && current, status.Phase == api.PhaseRescue && current, status.Phase == api.PhaseReady && current:
		return "", ""
	case ready.Status == api.False && current:
		return "Waiting", explain(ready)
	case meta.Deletion != nil:
		return "Waiting", "for " + cmp.Or(strings.Join(status.HeldBy, " and "), "the janitor") + " to finish the deletion"
	}
	return "Waiting", "for the services to take up the request"
}

func attachmentsWait(o api.Object) bool {
	return o.Common().Condition(api.ConditionAttachmentsChanged).Status == api.False && o.Head().Metadata.Deletion == nil
}

// speaksOfOldSpec is true while a resource's conditions say nothing of its latest change.
func speaksOfOldSpec(o api.Object) bool {
	return api.KindOf(o) != hostKind && o.Common().ObservedGeneration < o.Head().Metadata.Generation && !attachmentsWait(o)
}

func explain(c api.Condition) string {
	if c.Message == "" {
		return c.Reason
	}
	return c.Message + " (" + c.Reason + ")"
}

func orZero[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

func age(since time.Time) string {
	if since.IsZero() {
		return ""
	}
	return duration.HumanDuration(max(time.Since(since), 0))
}

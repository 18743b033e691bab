package janitor

import (
	"context"
	"strings"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/reconcile"
	"github.com/metalbus/metalbus/internal/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

func expiryOf(o api.Object) *time.Time {
	switch o := o.(type) {
	case *api.Instance:
		return o.Spec.ExpiresAt
	case *api.InstancePool:
		return o.Spec.ExpiresAt
	}
	return nil
}

func neverExpires(o api.Object) bool {
	return expiryOf(o) == nil && !o.Common().IsTrue(api.ConditionExpiring)
}

func tenantInDispute(h *api.Host) []string {
	if !resource.Disputed(h) || h.Status.Owner == nil {
		return nil
	}
	return []string{h.Status.Owner.Tenant}
}

const (
	reasonPutOff = "ExpiryPutOff"
	willGo       = "it will be deleted at "
)

func putOffText(at time.Time) string {
	return "it expired at " + at.UTC().Format(time.RFC3339) + ", while Metalbus was down; "
}

// dueTime puts off an expiry that fell due before the service started, when
// nobody could have moved it. A restart keeps the time that was said, unless
// that has passed too.
func dueTime(at time.Time, said api.Condition, started time.Time, warning time.Duration) (reason string, due time.Time) {
	if !at.Before(started) {
		return "ExpiresSoon", at
	}
	text, _ := strings.CutPrefix(said.Message, putOffText(at)+willGo)
	text, _, _ = strings.Cut(text, ";")
	if promised, err := time.Parse(time.RFC3339, text); err == nil && promised.After(started) {
		return reasonPutOff, promised
	}
	return reasonPutOff, started.Add(warning + time.Second).Truncate(time.Second)
}

// expire always warns first, and again when the time has been moved.
func (j *janitor) expire(ctx context.Context, o api.Object) reconcile.Result {
	at := expiryOf(o)
	if at == nil {
		resource.RemoveCondition(o, api.ConditionExpiring)
		return reconcile.Next()
	}
	reason, due := dueTime(*at, o.Common().Condition(api.ConditionExpiring), j.started, time.Duration(j.Config.Janitor.ExpiryWarning))
	left := time.Until(due)
	if untilWarning := time.Until(*at) - time.Duration(j.Config.Janitor.ExpiryWarning); untilWarning > 0 {
		resource.RemoveCondition(o, api.ConditionExpiring)
		return reconcile.Next().After(untilWarning)
	}
	warning := willGo + due.UTC().Format(time.RFC3339) + "; `metalbus extend` moves that"
	if reason == reasonPutOff {
		warning = putOffText(*at) + warning
	}
	if o.Common().Condition(api.ConditionExpiring).Message != warning {
		resource.SetCondition(o, api.Condition{Type: api.ConditionExpiring, Status: api.True, Reason: reason, Message: warning})
		return reconcile.Again().As(events.Expiring)
	}
	if left > 0 {
		return reconcile.Next().After(left)
	}
	// It may have been extended after the backup that a restore brought back.
	if j.disputed.Count(o.Head().Metadata.Tenant) > 0 {
		return reconcile.Next().After(time.Minute)
	}
	// With the generation as a precondition, a last-moment extension wins.
	meta := o.Head().Metadata
	if err := j.requestDeletion(ctx, o, events.DeletionRequest{Metadata: events.Preconditions{UID: meta.UID, Generation: meta.Generation}}); err != nil {
		return reconcile.Error(err)
	}
	return reconcile.Next()
}

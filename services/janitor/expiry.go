package janitor

import (
	"context"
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

// expire always warns first, and again when the time has been moved.
func (j *janitor) expire(ctx context.Context, o api.Object) reconcile.Result {
	at := expiryOf(o)
	if at == nil {
		resource.RemoveCondition(o, api.ConditionExpiring)
		return reconcile.Next()
	}
	left := time.Until(*at)
	if untilWarning := left - time.Duration(j.Config.Janitor.ExpiryWarning); untilWarning > 0 {
		resource.RemoveCondition(o, api.ConditionExpiring)
		return reconcile.Next().After(untilWarning)
	}
	warning := "it will be deleted at " + at.UTC().Format(time.RFC3339) + "; `metalbus extend` moves that"
	if o.Common().Condition(api.ConditionExpiring).Message != warning {
		resource.SetCondition(o, api.Condition{Type: api.ConditionExpiring, Status: api.True, Reason: "ExpiresSoon", Message: warning})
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

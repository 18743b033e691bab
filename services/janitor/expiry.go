package janitor

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/internal/store/tenantstreams"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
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
	return "it expired at " + at.UTC().Format(time.RFC3339) + ", when it could not be extended; "
}

// dueTime puts off an expiry that fell due before the service started, when
// nobody could have moved it. A time that was said is kept, unless that fell
// before the start too.
func dueTime(at time.Time, said api.Condition, started time.Time, warning time.Duration) time.Time {
	text, _ := strings.CutPrefix(said.Message, putOffText(at)+willGo)
	text, _, _ = strings.Cut(text, ";")
	if promised, err := time.Parse(time.RFC3339, text); err == nil && promised.After(started) {
		return promised
	}
	if at.Before(started) {
		return putOff(started, warning)
	}
	return at
}

func putOff(from time.Time, warning time.Duration) time.Time {
	return from.Add(warning + time.Second).Truncate(time.Second)
}

func expiring(at, due time.Time) api.Condition {
	c := api.Condition{
		Type: api.ConditionExpiring, Status: api.True, Reason: "ExpiresSoon",
		Message: willGo + due.UTC().Format(time.RFC3339) + "; `metalbus extend` moves that",
	}
	if !due.Equal(at) {
		c.Reason, c.Message = reasonPutOff, putOffText(at)+c.Message
	}
	return c
}

// expire always warns first, and again when the time has been moved.
func (j *janitor) expire(ctx context.Context, o api.Object) reconcile.Result {
	at, warning := expiryOf(o), time.Duration(j.Config.Janitor.ExpiryWarning)
	if at == nil {
		resource.RemoveCondition(o, api.ConditionExpiring)
		return reconcile.Next()
	}
	if untilWarning := time.Until(*at) - warning; untilWarning > 0 {
		resource.RemoveCondition(o, api.ConditionExpiring)
		return reconcile.Next().After(untilWarning)
	}
	said := o.Common().Condition(api.ConditionExpiring)
	due := dueTime(*at, said, j.started, warning)
	if time.Until(due) <= 0 && !j.extendable(ctx) {
		due = putOff(time.Now(), warning)
	}
	if c := expiring(*at, due); said.Message != c.Message {
		resource.SetCondition(o, c)
		return reconcile.Again().As(events.Expiring)
	}
	if left := time.Until(due); left > 0 {
		return reconcile.Next().After(left)
	}
	meta := o.Head().Metadata
	// It may have been extended after the backup that a restore brought back.
	if j.disputed.Count(meta.Tenant) > 0 {
		return reconcile.Next().After(time.Minute)
	}
	// The deletion would pass the tenant's own requests, of which one may extend it.
	switch oldest, err := tenantstreams.After(ctx, j.NATS, tenantstreams.RequestStream(meta.Tenant), 0); {
	case err == nil && oldest.Time.Before(due):
		return reconcile.Next().After(time.Second)
	case err != nil && !errors.Is(err, jetstream.ErrMsgNotFound):
		return reconcile.Error(err)
	}
	// With the generation as a precondition, a last-moment extension wins.
	if err := j.requestDeletion(ctx, o, events.DeletionRequest{Metadata: events.Preconditions{UID: meta.UID, Generation: meta.Generation}}); err != nil {
		return reconcile.Error(err)
	}
	return reconcile.Next()
}

// extendable is false while the api service would not take an extension.
func (j *janitor) extendable(ctx context.Context) bool {
	if records.DiskFull(j.Log) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, 2*j.Config.NATS.Lease()) // a standby takes over within that
	defer cancel()
	// Any small query shows that it answers.
	_, _, err := j.client.List(ctx, api.KindOf(&api.NetworkClass{}), client.ListOptions{})
	return err == nil
}

package janitor

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/internal/store/tenantstreams"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

func neverExpires(o api.Object) bool {
	return kinds.For(o).ExpiresAt(o) == nil && !o.Common().IsTrue(api.ConditionExpiring)
}

func tenantInDispute(h *api.Host) []string {
	if !resource.Disputed(h) || h.Status.Owner == nil {
		return nil
	}
	return []string{h.Status.Owner.Tenant}
}

// dueTime puts off an expiry that fell due before the service started, when
// nobody could have moved it. A time that was promised is kept, unless that fell
// before the start too.
func dueTime(at time.Time, promised *api.Expiry, started time.Time, warning time.Duration) time.Time {
	switch {
	case promised != nil && promised.ExpiresAt.Equal(at) && promised.DeleteAt.After(started):
		return promised.DeleteAt
	case at.Before(started):
		return putOff(started, warning)
	}
	return at
}

func putOff(from time.Time, warning time.Duration) time.Time {
	return from.Add(warning + time.Second).Truncate(time.Second)
}

func warn(o api.Object, at, due time.Time) {
	c := api.Condition{
		Type: api.ConditionExpiring, Status: api.True, Reason: "ExpiresSoon",
		Message: "it will be deleted at " + due.UTC().Format(time.RFC3339) + "; `metalbus extend` moves that",
	}
	if !due.Equal(at) {
		c.Reason, c.Message = "ExpiryPutOff", "it expired at "+at.UTC().Format(time.RFC3339)+", when it could not be extended; "+c.Message
	}
	resource.SetCondition(o, c)
	o.Common().Expiry = &api.Expiry{ExpiresAt: at.UTC(), DeleteAt: due.UTC()}
}

func withdrawWarning(o api.Object) {
	resource.RemoveCondition(o, api.ConditionExpiring)
	o.Common().Expiry = nil
}

// expire always warns first, and again when the time has been moved.
func (j *janitor) expire(ctx context.Context, o api.Object) reconcile.Result {
	at, warning := kinds.For(o).ExpiresAt(o), time.Duration(j.Config.Janitor.ExpiryWarning)
	if at == nil {
		withdrawWarning(o)
		return reconcile.Next()
	}
	if untilWarning := time.Until(*at) - warning; untilWarning > 0 {
		withdrawWarning(o)
		return reconcile.Next().After(untilWarning)
	}
	warned := o.Common().Expiry
	due := dueTime(*at, warned, j.started, warning)
	if time.Until(due) <= 0 && !j.extendable(ctx) {
		due = putOff(time.Now(), warning)
	}
	if warned == nil || !warned.ExpiresAt.Equal(*at) || !warned.DeleteAt.Equal(due) {
		warn(o, *at, due)
		return reconcile.Again().As(events.Expiring)
	}
	if left := time.Until(due); left > 0 {
		return reconcile.Next().After(left)
	}
	meta := o.Head().Metadata
	// It may have been extended after the backup that a restore brought back.
	if len(j.disputed.Follow(j.reader(o), meta.Tenant)) > 0 {
		return reconcile.Next()
	}
	// The deletion would overtake the tenant's waiting requests, of which one may extend it.
	switch oldest, err := tenantstreams.After(ctx, j.NATS, tenantstreams.RequestStream(meta.Tenant), 0); {
	case err == nil && oldest.Time.Before(due):
		return reconcile.Next().After(time.Second)
	case err != nil && !errors.Is(err, jetstream.ErrMsgNotFound):
		return reconcile.Error(err)
	}
	// With the generation as a precondition, a last-moment extension wins.
	how := events.DeletionRequest{Metadata: events.Preconditions{UID: meta.UID, Generation: meta.Generation}}
	if err := j.requestDeletion(ctx, o, how, client.WithCause("expiry")); err != nil {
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

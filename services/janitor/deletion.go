package janitor

import (
	"context"
	"slices"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

// forcedInstance need not wait for the network. What networking holds for it
// stays claimed, and is freed when the equipment confirms.
func forcedInstance(o api.Object) bool {
	_, instance := o.(*api.Instance)
	return instance && resource.Forced(o)
}

func isHeld(o api.Object) bool {
	if forcedInstance(o) {
		return resource.Held(o, service.Provisioning)
	}
	return len(o.Common().HeldBy) > 0
}

// ownsNothing goes by the owner's uid alone, never by a name or a label.
func (j *janitor) ownsNothing(o api.Object) bool {
	uid := o.Head().Metadata.UID
	return j.owned.Count(uid) == 0 || forcedInstance(o) && !slices.ContainsFunc(j.owned.Get(uid), func(owned api.Object) bool { return !resource.Deleting(owned) })
}

// deleteOwned deletes what o owns, and waits until it is gone. Attachments go
// first, since they use the rest.
func (j *janitor) deleteOwned(ctx context.Context, o api.Object) reconcile.Result {
	force, result := resource.Forced(o) && !forcedInstance(o), reconcile.Next()
	var attachments, rest []api.Object
	for _, owned := range j.owned.Get(o.Head().Metadata.UID) {
		if _, isAttachment := owned.(*api.ExternalIPAttachment); isAttachment {
			attachments = append(attachments, owned)
		} else {
			rest = append(rest, owned)
		}
	}
	for _, all := range [][]api.Object{attachments, rest} {
		var protected []string
		for i, owned := range all {
			meta := owned.Head().Metadata
			ask := !resource.Deleting(owned) || force && !resource.Forced(owned)
			// Of those that are going, one is enough to wait for. Each would wake a large pool thousands of times.
			if ask || i == 0 {
				j.follow(o, owned)
			}
			if kinds.For(owned).Protected(owned) {
				protected = append(protected, meta.Name)
			} else if ask {
				if err := j.requestDeletion(ctx, owned, events.DeletionRequest{Metadata: events.Preconditions{UID: meta.UID}, Force: force}); err != nil {
					return reconcile.Retry(err, "RequestFailed", "the api service has not accepted the deletion of %s %s", api.KindOf(owned).Token(), meta.Name)
				}
			}
		}
		if len(protected) > 0 {
			return reconcile.Waiting("MembersProtected", "%d of its instances, such as %s, have deletionProtection: set that to false", len(protected), slices.Min(protected))
		}
		if len(all) > 0 && !forcedInstance(o) {
			result = reconcile.Pause()
			break
		}
	}
	resource.RemoveCondition(o, api.ConditionOwnedResourcesDeleted)
	return result
}

// follow wakes o when owned changes, or at once if it has changed since it was read.
func (j *janitor) follow(o, owned api.Object) {
	now, read := j.reader(o).Peek(resource.KeyOf(owned)), owned.Head().Metadata
	if !now.Exists() || now.Object.Head().Metadata.UID != read.UID || now.Object.Head().Metadata.Revision != read.Revision {
		j.loops[api.KindOf(o).Name].Wake(o.Head().Metadata.Tenant, o.Head().Metadata.Name)
	}
}

// requestDeletion gives no error if the resource has changed or gone meanwhile:
// that change wakes whoever asked.
func (j *janitor) requestDeletion(ctx context.Context, o api.Object, how events.DeletionRequest, options ...client.Option) error {
	meta := o.Head().Metadata
	_, err := j.client.For(meta.Tenant).Delete(ctx, api.KindOf(o), meta.Name, how, append(options, client.WithSource("/metalbus/"+service.Janitor))...)
	if client.HasCode(err, events.CodeNotFound) || client.HasCode(err, events.CodeConflict) {
		return nil
	}
	return err
}

// finish writes the tombstone. Nothing is made for a resource once its deletion is
// in the log, so a view that is complete up to there shows all that it owns.
func (j *janitor) finish(ctx context.Context, o api.Object) reconcile.Result {
	if err := j.Log.Reach(ctx, j.Log.Peek(resource.KeyOf(o)).Seq); err != nil {
		return reconcile.Error(err)
	}
	if !j.ownsNothing(o) {
		return reconcile.Pause().After(0)
	}
	if err := j.SecretStore.RemoveAll(ctx, resource.OwnerOf(o)); err != nil {
		return reconcile.Error(err)
	}
	o.Head().Metadata.Deletion.FinishedAt, o.Common().HeldBy = resource.Now(), nil
	resource.RemoveCondition(o, api.ConditionOwnedResourcesDeleted)
	resource.RemoveCondition(o, api.ConditionOverdue)
	resource.SetCondition(o, api.Condition{Type: api.ConditionReady, Status: api.False, Reason: "Deleted", Message: "deleted"})
	return reconcile.Next().As(events.Deleted)
}

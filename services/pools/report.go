package pools

import (
	"context"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// count sets the pool's numbers, and returns the members that are not ready.
func (k *keeper) count(pool *api.InstancePool) []*api.Instance {
	staying := k.staying(pool)
	total := len(staying)
	unready := slices.DeleteFunc(staying, resource.AtGoal)
	status := &pool.Status
	status.Wanted, status.Ready = 0, total-len(unready)
	for _, set := range pool.Spec.HostSets {
		status.Wanted += set.Replicas
	}
	status.Waiting = max(status.Wanted-status.Ready, 0)
	return unready
}

func (k *keeper) report(_ context.Context, pool *api.InstancePool) reconcile.Result {
	unready := k.count(pool)
	status := &pool.Status
	if resource.Deleting(pool) {
		return reconcile.Waiting("DeletingMembers", "%s left to delete", memberCount(k.members.Count(pool.Metadata.UID)))
	}
	if surplus := status.Ready + len(unready) - status.Wanted; surplus > 0 {
		if !k.hasItsSize(pool) {
			return reconcile.Pause().After(0) // a member came after the step before
		}
		return reconcile.Waiting("MembersProtected", "deletionProtection keeps %s too many: set that to false on those that may go", memberCount(surplus))
	}
	if status.Waiting == 0 {
		status.Failures = 0
		// Until they are gone they hold their hosts, and count against the quota.
		if leaving := k.members.Count(pool.Metadata.UID) - status.Ready; leaving > 0 {
			return reconcile.Waiting("DeletingMembers", "%s left to delete", memberCount(leaving))
		}
		return reconcile.Done("MembersReady", "%d of %d members are ready", status.Ready, status.Wanted)
	}
	slices.SortFunc(unready, func(a, b *api.Instance) int { return strings.Compare(a.Metadata.Name, b.Metadata.Name) })
	if failed := failedAmong(unready); len(failed) > 0 {
		return reconcile.Waiting("MembersFailed", "%d of %d members are ready and %d have failed; %s: %s", status.Ready, status.Wanted,
			len(failed), failed[0].Metadata.Name, failed[0].Status.Condition(api.ConditionFailed).Message)
	}
	return reconcile.Waiting("AwaitingMembers", "%d of %d members are ready; each of the others says what it waits for", status.Ready, status.Wanted)
}

func memberCount(n int) string { return english.Plural(n, "member", "") }

package pools

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// reportPause, for each member, spaces a pool's reports, or a large one would write an event for every member's.
const reportPause = 50 * time.Microsecond

func setNumbers(pool *api.InstancePool, members headcount) {
	status := &pool.Status
	status.Wanted, status.Ready = 0, members.of(func(s standing) bool { return s.ready })
	for _, set := range pool.Spec.HostSets {
		status.Wanted += set.Replicas
	}
	status.Waiting = max(status.Wanted-status.Ready, 0)
}

func (k *keeper) report(ctx context.Context, pool *api.InstancePool) reconcile.Result {
	status := &pool.Status
	reconcile.Sleep(ctx, min(time.Duration(status.Wanted)*reportPause, time.Second))
	members := k.headcount(pool)
	setNumbers(pool, members)
	staying, leaving := members.of(func(s standing) bool { return !s.leaving }), members.of(func(s standing) bool { return s.leaving })
	switch failed := k.failed.Get(pool.Metadata.UID); {
	case resource.Deleting(pool):
		return reconcile.Waiting("DeletingMembers", "%s left to delete", memberCount(staying+leaving))
	case len(members.lacking(pool.Spec.HostSets)) > 0:
		return reconcile.Pause().After(0) // a member came or went after the step before
	case staying > status.Wanted:
		return reconcile.Waiting("MembersProtected", "deletionProtection keeps %s too many: set that to false on those that may go", memberCount(staying-status.Wanted))
	case len(failed) > 0:
		result := reconcile.Waiting
		if members.of(func(s standing) bool { return !s.ready && !s.stuck }) == 0 {
			result = reconcile.Stalled // whoever waits for the pool would wait in vain
		}
		first := slices.MinFunc(failed, func(a, b *api.Instance) int { return strings.Compare(a.Metadata.Name, b.Metadata.Name) })
		return result("MembersFailed", "%d of %d members are ready and %d have failed; %s: %s", status.Ready, status.Wanted,
			len(failed), first.Metadata.Name, first.Status.Condition(api.ConditionFailed).Message)
	case status.Waiting > 0:
		return reconcile.Waiting("AwaitingMembers", "%d of %d members are ready; each of the others says what it waits for", status.Ready, status.Wanted)
	}
	status.Failures = 0
	// Until they are gone they hold their hosts, and count against the quota.
	if leaving > 0 {
		return reconcile.Waiting("DeletingMembers", "%s left to delete", memberCount(leaving))
	}
	return reconcile.Done("MembersReady", "%d of %d members are ready", status.Ready, status.Wanted)
}

func memberCount(n int) string { return english.Plural(n, "member", "") }

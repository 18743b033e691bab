package pools

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// reportPause, for each member, spaces a pool's reports, or a large one would write an event for every member's.
const reportPause = 50 * time.Microsecond

func wanted(pool *api.InstancePool) (n int) {
	for _, set := range pool.Spec.HostSets {
		n += set.Replicas
	}
	return n
}

// upToDate gives the digest of what a rollout would put on the members, if it began now.
func (k *keeper) upToDate(pool *api.InstancePool) string {
	spec := pool.Spec.Instance
	spec.Image = kinds.LatestImage(pool, func(tenant, name string) *api.CatalogImage {
		image, _ := eventlog.Follow[*api.CatalogImage](k.loop.Reader(pool), tenant, name)
		return image
	})
	return resource.InstallDigest(&spec)
}

func (k *keeper) setNumbers(pool *api.InstancePool, members headcount) {
	status, install := &pool.Status, k.upToDate(pool)
	status.Wanted, status.Ready = wanted(pool), members.of(func(s standing) bool { return s.ready })
	status.Waiting = max(status.Wanted-status.Ready, 0)
	status.Outdated = members.of(func(s standing) bool { return !s.leaving && (s.stale || s.install != install) })
	status.Unhealthy = members.of(func(s standing) bool { return s.unhealthy })
}

// counts opens the pool's messages.
func counts(pool *api.InstancePool) string {
	status := &pool.Status
	text := fmt.Sprintf("%d of %d members are ready", status.Ready, status.Wanted)
	if status.Outdated > 0 {
		text += fmt.Sprintf(" (%d outdated)", status.Outdated)
	}
	if status.Unhealthy > 0 {
		text += fmt.Sprintf(" (%d unhealthy)", status.Unhealthy)
	}
	return strings.Replace(text, ") (", ", ", 1)
}

// rolloutStopped is true until the pool is next edited, or has been mended by hand.
func rolloutStopped(pool *api.InstancePool) bool {
	state, status := rolloutState(pool), &pool.Status
	return (state == api.RolloutFailed || state == api.RolloutSuperseded) && status.Rollout.Generation == pool.Metadata.Generation && status.Outdated+status.Waiting > 0
}

func (k *keeper) report(ctx context.Context, pool *api.InstancePool) reconcile.Result {
	status := &pool.Status
	reconcile.Sleep(ctx, min(time.Duration(status.Wanted)*reportPause, time.Second))
	members := k.headcount(pool)
	k.setNumbers(pool, members)
	staying, leaving := members.of(func(s standing) bool { return !s.leaving }), members.of(func(s standing) bool { return s.leaving })
	switch failed := k.failed.Get(pool.Metadata.UID); {
	case resource.Deleting(pool):
		return reconcile.Waiting("DeletingMembers", "%s left to delete", memberCount(staying+leaving))
	case len(members.lacking(pool.Spec.HostSets)) > 0:
		return reconcile.Pause().After(0) // a member came or went after the step before
	case rolloutStopped(pool):
		return reconcile.Stalled("RolloutStopped", "%s; the rollout has stopped, and a raised spec.rollout.trigger starts another: %s", counts(pool), status.Rollout.Message)
	case rolloutState(pool) == api.RolloutRunning:
		return reconcile.Waiting("RollingOut", "%s; the rollout goes on while fewer are down, for any cause, than its maxUnavailable of %d", counts(pool), maxUnavailable(pool))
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
		return reconcile.Waiting("AwaitingMembers", "%s; each of the others says what it waits for", counts(pool))
	}
	status.Failures = 0
	// Until they are gone they hold their hosts, and count against the quota.
	if leaving > 0 {
		return reconcile.Waiting("DeletingMembers", "%s left to delete", memberCount(leaving))
	}
	if status.Outdated > 0 {
		return reconcile.Done("MembersReady", "%s; `metalbus rollout %s` reinstalls the outdated ones, unless they are protected or out of use", counts(pool), pool.Metadata.Name)
	}
	return reconcile.Done("MembersReady", "%s", counts(pool))
}

func memberCount(n int) string { return english.Plural(n, "member", "") }

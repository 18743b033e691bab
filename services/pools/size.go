package pools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

// batch bounds the requests of one pass, so that an edit is seen soon.
const batch = 200

var asPools = client.WithSource("/metalbus/" + service.Pools)

func protected(i *api.Instance) bool { return resource.IsSet(i.Spec.DeletionProtection) }

// holdsData is true too of a member that is restarting, or whose reinstall is
// under way or has failed.
func holdsData(i *api.Instance) bool {
	neverRan := []api.Phase{"", api.PhasePending, api.PhaseProvisioning, api.PhaseFailed}
	return !slices.Contains(neverRan, i.Status.Phase) || i.Status.Install != nil && i.Status.Install.Reinstall
}

// staying returns the members that are not being deleted.
func (k *keeper) staying(pool *api.InstancePool) []*api.Instance {
	return slices.DeleteFunc(k.members.Get(pool.Metadata.UID), func(i *api.Instance) bool { return resource.Deleting(i) })
}

// difference returns the host type of each member to add, and the members to
// remove: first those that have never run, then the newest, and never a protected one.
func difference(sets []api.HostSet, members []*api.Instance) (add []string, remove []*api.Instance) {
	rank := func(i *api.Instance) int {
		switch {
		case protected(i):
			return 0
		case holdsData(i):
			return 1
		case i.Status.Phase == api.PhaseProvisioning:
			return 2
		case i.Status.Phase != api.PhaseFailed:
			return 3
		}
		return 4
	}
	members = slices.SortedFunc(slices.Values(members), func(a, b *api.Instance) int {
		return cmp.Or(rank(a)-rank(b), a.Metadata.CreatedAt.Compare(b.Metadata.CreatedAt))
	})
	room := map[string]int{}
	for _, set := range sets {
		room[set.HostType] += set.Replicas
	}
	for _, member := range members {
		if room[member.Spec.HostType] > 0 {
			room[member.Spec.HostType]--
		} else if !protected(member) {
			remove = append(remove, member)
		}
	}
	for _, set := range sets {
		add = append(add, slices.Repeat([]string{set.HostType}, min(room[set.HostType], batch))...)
		room[set.HostType] = 0
	}
	slices.Reverse(remove)
	return add, remove
}

func (k *keeper) hasItsSize(pool *api.InstancePool) bool {
	add, remove := difference(pool.Spec.HostSets, k.staying(pool))
	return len(add)+len(remove) == 0
}

func (k *keeper) resize(ctx context.Context, pool *api.InstancePool) reconcile.Result {
	// The view must show the earlier requests, and any newer edit of the pool.
	if err := k.Log.Sync(ctx); err != nil {
		return reconcile.Error(err)
	}
	if now, ok := eventlog.Get[*api.InstancePool](k.Log, pool.Metadata.Tenant, pool.Metadata.Name); !ok || now.Metadata.Generation != pool.Metadata.Generation {
		return reconcile.Pause()
	}
	add, remove := difference(pool.Spec.HostSets, k.staying(pool))
	err := k.remove(ctx, remove[:min(len(remove), batch)])
	if err == nil {
		err = k.add(ctx, pool, add)
	}
	k.count(pool)
	if err != nil {
		return refused(err)
	}
	return reconcile.Waiting("Scaling", "the pool is going to %s", memberCount(pool.Status.Wanted)).After(0)
}

func refused(err error) reconcile.Result {
	if rejected := (*client.RejectedError)(nil); errors.As(err, &rejected) {
		return reconcile.Retry(err, "MemberRefused", "%v", rejected)
	}
	return reconcile.Retry(err, "RequestFailed", "the api service does not answer")
}

// add takes the lowest free names. So a request that is repeated after a crash
// names the same member, and makes no second one.
func (k *keeper) add(ctx context.Context, pool *api.InstancePool, hostTypes []string) error {
	tenant, owner := pool.Metadata.Tenant, resource.RefOf(pool)
	stem := strings.TrimRight(owner.Name[:min(len(owner.Name), 56)], "-")
	for n := 1; len(hostTypes) > 0; n++ {
		member := &api.Instance{Spec: pool.Spec.Instance}
		member.Metadata = api.Metadata{Name: fmt.Sprintf("%s-%d", stem, n), Labels: pool.Metadata.Labels, Owner: &owner}
		if _, taken := eventlog.Get[*api.Instance](k.Log, tenant, member.Metadata.Name); taken {
			continue
		}
		member.Spec.HostType, hostTypes = hostTypes[0], hostTypes[1:]
		if _, err := k.client.For(tenant).Apply(ctx, member, asPools); err != nil {
			return err
		}
	}
	return nil
}

// remove leaves a member that has changed since it was chosen: the next pass
// chooses again.
func (k *keeper) remove(ctx context.Context, members []*api.Instance) error {
	for _, member := range members {
		if err := k.CheckLease(); err != nil {
			return err
		}
		meta := member.Metadata
		_, err := k.client.For(meta.Tenant).Delete(ctx, api.KindOf(member), meta.Name,
			events.DeletionRequest{Metadata: events.Preconditions{UID: meta.UID, Generation: meta.Generation}}, asPools)
		if err != nil && !client.HasCode(err, events.CodeNotFound) && !client.HasCode(err, events.CodeConflict) {
			return err
		}
	}
	return nil
}

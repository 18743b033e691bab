package pools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

const (
	// batch bounds the requests of one pass, so that an edit is seen soon.
	batch           = 200
	deletionsAtOnce = 16
	source          = "/metalbus/" + service.Pools
)

// worth ranks members for scaling down: the lowest goes first.
func worth(i *api.Instance) int {
	neverRan := []api.Phase{api.PhaseFailed, "", api.PhasePending, api.PhaseProvisioning}
	switch rank := slices.Index(neverRan, i.Status.Phase); {
	case resource.InRescue(i):
		return len(neverRan) + 2 // somebody is mending it
	case rank >= 0 && !reinstalling(i):
		return rank
	case i.Status.Phase == api.PhaseFailed:
		return len(neverRan) // it holds data as the others do, but does not work
	}
	return len(neverRan) + 1
}

// surplus returns the members to remove: those of the least worth, the highest
// index first, and never a protected one.
func surplus(members []*api.Instance, lacking map[string]int) (remove []*api.Instance) {
	members = slices.DeleteFunc(members, func(i *api.Instance) bool { return lacking[i.Spec.HostType] >= 0 || standingOf(i).protected })
	slices.SortFunc(members, func(a, b *api.Instance) int {
		return cmp.Or(worth(a)-worth(b), resource.MemberIndex(b)-resource.MemberIndex(a), b.Metadata.CreatedAt.Compare(a.Metadata.CreatedAt))
	})
	for _, member := range members {
		if lacking[member.Spec.HostType] < 0 && len(remove) < batch {
			lacking[member.Spec.HostType]++
			remove = append(remove, member)
		}
	}
	return remove
}

func (k *keeper) hasItsSize(pool *api.InstancePool) bool {
	return len(k.headcount(pool).lacking(pool.Spec.HostSets)) == 0
}

// catchUp has the view show the earlier requests, and any newer edit of the pool.
func (k *keeper) catchUp(ctx context.Context, pool *api.InstancePool) (wait reconcile.Result, current bool) {
	if err := k.Log.Sync(ctx); err != nil {
		return reconcile.Error(err), false
	}
	now, ok := eventlog.Get[*api.InstancePool](k.Log, pool.Metadata.Tenant, pool.Metadata.Name)
	return reconcile.Pause(), ok && now.Metadata.Generation == pool.Metadata.Generation
}

func (k *keeper) resize(ctx context.Context, pool *api.InstancePool) reconcile.Result {
	if wait, current := k.catchUp(ctx, pool); !current {
		return wait
	}
	// A member that is refused for the quota is asked for again as soon as there may be room.
	eventlog.Follow[*api.Tenant](k.loop.Reader(pool), api.Fleet, pool.Metadata.Tenant)
	k.loop.Reader(pool).Await(roomIn(pool.Metadata.Tenant))
	// Counted anew, so that the number to remove and the choice rest on one list.
	members, count := k.members.Get(pool.Metadata.UID), headcount{}
	for _, member := range members {
		count[standingOf(member)]++
	}
	lacking := count.lacking(pool.Spec.HostSets)
	leave := surplus(slices.Clone(members), lacking)
	err := k.remove(ctx, leave)
	if err == nil {
		err = k.add(ctx, pool, lacking, indexesOf(members, leave))
	}
	k.setNumbers(pool, k.headcount(pool))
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

// indexesOf gives the indexes of the members that stay.
func indexesOf(members, leave []*api.Instance) map[int]bool {
	used := map[int]bool{}
	for _, member := range members {
		if !slices.Contains(leave, member) {
			used[resource.MemberIndex(member)] = true
		}
	}
	return used
}

// add takes the lowest free names and indexes. So a request that is repeated after
// a crash names the same member, and makes no second one.
func (k *keeper) add(ctx context.Context, pool *api.InstancePool, lacking map[string]int, indexes map[int]bool) error {
	var hostTypes []string
	for _, set := range pool.Spec.HostSets {
		hostTypes = append(hostTypes, slices.Repeat([]string{set.HostType}, min(max(lacking[set.HostType], 0), batch))...)
	}
	tenant, owner := pool.Metadata.Tenant, resource.RefOf(pool)
	stem := strings.TrimRight(owner.Name[:min(len(owner.Name), 56)], "-")
	for n, sent := 1, 0; sent < len(hostTypes); n++ {
		name := stem + "-" + strconv.Itoa(n)
		if _, taken := eventlog.Get[*api.Instance](k.Log, tenant, name); taken {
			continue
		}
		for owner.Index++; indexes[owner.Index]; {
			owner.Index++
		}
		member := &api.Instance{Spec: pool.Spec.Instance}
		member.Metadata, member.Spec.HostType = api.Metadata{Name: name, Labels: pool.Metadata.Labels, Owner: &owner}, hostTypes[sent]
		// The first outcome spares api a batch that it would refuse. It works in
		// order, so the last outcome says that all are done.
		var err error
		if sent++; sent == 1 || sent == len(hostTypes) {
			_, err = k.client.For(tenant).Apply(ctx, member, client.WithSource(source))
		} else {
			err = k.send(tenant, member)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// send does not wait for an answer. The next pass asks again for a member that did not come.
func (k *keeper) send(tenant string, member *api.Instance) error {
	kind := api.KindOf(member)
	event, err := events.New(source, events.Type(kind, events.Requested), member)
	if err != nil {
		return err
	}
	body, err := json.Marshal(event)
	if err != nil {
		return err
	}
	return k.NATS.Publish(events.OperatorSubject(tenant, kind.Token(), member.Metadata.Name), body)
}

// remove leaves a member that has changed since it was chosen: the next pass
// chooses again.
func (k *keeper) remove(ctx context.Context, members []*api.Instance) error {
	requests, ctx := errgroup.WithContext(ctx)
	requests.SetLimit(deletionsAtOnce)
	for _, member := range members {
		requests.Go(func() error {
			if err := cmp.Or(ctx.Err(), k.CheckLease()); err != nil {
				return err
			}
			meta := member.Metadata
			_, err := k.client.For(meta.Tenant).Delete(ctx, api.KindOf(member), meta.Name,
				events.DeletionRequest{Metadata: events.Preconditions{UID: meta.UID, Generation: meta.Generation}}, client.WithSource(source))
			if client.HasCode(err, events.CodeNotFound) || client.HasCode(err, events.CodeConflict) {
				return nil
			}
			return err
		})
	}
	return requests.Wait()
}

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
	case rank >= 0 && !reinstalling(i):
		return rank
	case i.Status.Phase == api.PhaseFailed:
		return len(neverRan) // it holds data as the others do, but does not work
	}
	return len(neverRan) + 1
}

// surplus returns the members to remove: those of the least worth, the newest
// first, and never a protected one.
func surplus(members []*api.Instance, lacking map[string]int) (remove []*api.Instance) {
	members = slices.DeleteFunc(members, func(i *api.Instance) bool { return lacking[i.Spec.HostType] >= 0 || standingOf(i).protected })
	slices.SortFunc(members, func(a, b *api.Instance) int {
		return cmp.Or(worth(a)-worth(b), b.Metadata.CreatedAt.Compare(a.Metadata.CreatedAt))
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

func (k *keeper) resize(ctx context.Context, pool *api.InstancePool) reconcile.Result {
	// The view must show the earlier requests, and any newer edit of the pool.
	if err := k.Log.Sync(ctx); err != nil {
		return reconcile.Error(err)
	}
	if now, ok := eventlog.Get[*api.InstancePool](k.Log, pool.Metadata.Tenant, pool.Metadata.Name); !ok || now.Metadata.Generation != pool.Metadata.Generation {
		return reconcile.Pause()
	}
	// Counted anew, so that the number to remove and the choice rest on one list.
	members, count := k.members.Get(pool.Metadata.UID), headcount{}
	for _, member := range members {
		count[standingOf(member)]++
	}
	lacking := count.lacking(pool.Spec.HostSets)
	err := k.remove(ctx, surplus(members, lacking))
	if err == nil {
		err = k.add(ctx, pool, lacking)
	}
	setNumbers(pool, k.headcount(pool))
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
func (k *keeper) add(ctx context.Context, pool *api.InstancePool, lacking map[string]int) error {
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

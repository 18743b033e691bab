package networking

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/networking/internal/calls"
	"github.com/metalbus/metalbus/services/networking/internal/claims"
)

// itemUser is the claim on an ExternalIP that its one user holds.
const itemUser = "user"

// openPools are those that give out addresses, oldest first.
func (s *networking) openPools(r *eventlog.Reader) []*api.ExternalIPPool {
	r.Await(poolsTopic{})
	pools := slices.DeleteFunc(eventlog.List[*api.ExternalIPPool](s.Log), func(p *api.ExternalIPPool) bool {
		return p.Status.Phase != api.PhaseReady
	})
	slices.SortFunc(pools, resource.ByAge)
	return pools
}

func (s *networking) free(p *api.ExternalIPPool) int { return p.Status.Total - s.book.Count(uid(p)) }

// poolsFor lists where e may get its address. It reads a named pool through
// openPools if it can: find would wake e at each change of the pool's counts, and
// so every allocation would wake all who wait.
func (s *networking) poolsFor(e *api.ExternalIP) ([]*api.ExternalIPPool, error) {
	pools := slices.DeleteFunc(s.openPools(s.reader(e)), func(p *api.ExternalIPPool) bool { return p.Status.Total == 0 })
	if e.Spec.Pool == "" {
		if len(pools) == 0 {
			return nil, waiting("NoPool", "the operator has no ExternalIPPool with an IPv4 range that is ready")
		}
		return pools, nil
	}
	if i := slices.IndexFunc(pools, func(p *api.ExternalIPPool) bool { return nameOf(p) == e.Spec.Pool }); i >= 0 {
		return pools[i : i+1], nil
	}
	pool, err := findReady[*api.ExternalIPPool](s, e, "spec.pool", e.Spec.Pool)
	if err == nil && pool.Status.Total == 0 {
		err = waiting("NoPool", "spec.pool: %q has only IPv6 ranges, which go to networks", e.Spec.Pool)
	}
	return []*api.ExternalIPPool{pool}, err
}

func (s *networking) allocate(ctx context.Context, e *api.ExternalIP) error {
	pools, err := s.poolsFor(e)
	if err != nil {
		return err
	}
	slices.SortStableFunc(pools, func(a, b *api.ExternalIPPool) int { return s.free(b) - s.free(a) })
	for _, p := range pools {
		// What is free may all be due to older requests.
		if s.line.ahead(e, nameOf(p)) >= s.free(p) {
			continue
		}
		if err := s.takeAddress(ctx, e, p); !errors.Is(err, claims.ErrFull) {
			return err
		}
	}
	full := "every pool is full"
	if len(pools) == 1 {
		full = fmt.Sprintf("ExternalIPPool %q is full", nameOf(pools[0]))
	}
	return waiting("PoolFull", "%s; addresses that are freed go to the oldest request first", full)
}

func (s *networking) takeAddress(ctx context.Context, e *api.ExternalIP, p *api.ExternalIPPool) error {
	r, err := s.pinnedRoute(p)
	if err != nil {
		return err
	}
	held, err := s.heldByStrays(ctx, r.main())
	if err != nil {
		return managerFailed(err, "list the external addresses in use")
	}
	return s.takeFromPool(ctx, e, claims.Claim{Of: claims.PartyOf(p), Holder: claims.PartyOf(e)}, addressesOf(p), "", held)
}

func (s *networking) reportAddress(_ context.Context, e *api.ExternalIP) reconcile.Result {
	c, _ := s.book.Find(uid(e), kindPool, 0)
	e.Status.Pool, e.Status.Address, e.Status.UsedBy = c.Of.Name, c.Item, nil
	if use, ok := s.book.Follow(s.reader(e), uid(e), itemUser); ok {
		e.Status.UsedBy = &api.OwnerRef{Kind: use.Holder.Kind, Name: use.Holder.Name, UID: use.Holder.UID}
	}
	return reconcile.Done("Allocated", "the address is %s", c.Item)
}

// external is an allocated address, and the manager that it is routed to.
type external struct {
	address      netip.Addr
	manager      *fabric.Manager
	translations fabric.Translations
}

// useAddress makes user the one user of the ExternalIP.
func (s *networking) useAddress(ctx context.Context, user api.Object, name string) error {
	if s.claimed(user, kindAddress) {
		return nil
	}
	e, err := findReady[*api.ExternalIP](s, user, "spec.externalIP", name)
	if err != nil {
		return err
	}
	c := claims.Claim{Of: claims.PartyOf(e), Item: itemUser, Holder: claims.PartyOf(user)}
	return s.takeAlone(ctx, user, c, "AddressInUse", fmt.Sprintf("spec.externalIP: %q has one user at a time, and is in use by", name))
}

func (s *networking) externalOf(user api.Object) (external, error) {
	use, _ := s.book.Find(uid(user), kindAddress, 0)
	c, ok := s.book.Find(use.Of.UID, kindPool, 0)
	if !ok {
		return external{}, fmt.Errorf("%s has no external address yet", resource.KeyOf(user))
	}
	pool, err := claimedOne[*api.ExternalIPPool](s, api.Fleet, c.Of.Name)
	if err != nil {
		return external{}, err
	}
	r, err := s.pinnedRoute(pool)
	if err != nil {
		return external{}, err
	}
	translations, err := translationsOf(r.main())
	return external{address: addressIn(c), manager: r.main(), translations: translations}, err
}

// translate joins user's external address to target, or to the whole network,
// once base has been built.
func (s *networking) translate(ctx context.Context, user api.Object, net network, base resource.Key, target netip.Addr) (netip.Addr, error) {
	ext, err := s.externalOf(user)
	if err != nil {
		return ext.address, err
	}
	if m := net.route.main(); m != ext.manager {
		return ext.address, refused("MixedManagers", "spec.externalIP: its pool has the manager %q, and VirtualNetwork %q has %q", ext.manager.Name, net.key.Name, m.Name)
	}
	if !s.calls.Tried(s.reader(user), base) {
		return ext.address, errNotYet
	}
	t := fabric.Translation{ID: uid(user), Network: net.Network, External: ext.address, Target: target}
	return ext.address, s.ensure(ctx, user, "set up the external address", calls.Translation, t,
		func(ctx context.Context) error { return ext.translations.EnsureTranslation(ctx, t) })
}

// untranslate takes user's translation down. The call is remembered, so a later
// pass does not make it again, and a sweep does.
func (s *networking) untranslate(ctx context.Context, user api.Object) error {
	ext, err := s.externalOf(user)
	if err != nil {
		return err
	}
	return s.ensure(ctx, user, "take down the external address", calls.Translation, uid(user),
		func(ctx context.Context) error { return ext.translations.RemoveTranslation(ctx, uid(user)) })
}

// removeTranslation ends a translation for good. There can be one only while
// user has both its address and a claim on the other end.
func (s *networking) removeTranslation(ctx context.Context, user api.Object) error {
	if s.claimed(user, kindAddress) && len(s.book.HeldBy(uid(user))) > 1 {
		if err := s.untranslate(ctx, user); err != nil {
			return err
		}
	}
	s.calls.Forget(resource.KeyOf(user))
	return nil
}

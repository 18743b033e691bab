package networking

import (
	"context"
	"maps"
	"slices"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/networking/internal/calls"
	"github.com/metalbus/metalbus/services/networking/internal/claims"
)

// planHost is the hand-over: it puts a host's ports where provisioning asks.
// What the call may do is in the log before it is made, and nothing is given up
// or confirmed until it has succeeded.
func (s *networking) planHost(h *api.Host) []reconcile.Step[*api.Host] {
	if askedOf(h).Mode == api.WiringKept && !echoed(h) && trusted(s.Log) {
		return []reconcile.Step[*api.Host]{{Name: "echo", Condition: api.ConditionWired, Run: s.echoKept}}
	}
	if _, ok := wanted(h); !ok || !s.comparedFor(h) {
		return s.planKeeping(h)
	}
	const wired = api.ConditionWired
	return []reconcile.Step[*api.Host]{
		{Name: "change manager", Condition: wired, Done: s.keepsManager, Run: s.changeManager},
		{Name: "claim the instance", Condition: wired, Done: s.claimsInstance, Run: s.claimInstance},
		{Name: "set the ports", Condition: wired, Run: s.setPorts},
		{Name: "drop stale leases", Done: s.noStaleLeases, Run: plain(s.dropStaleLeases)},
		{Name: "release earlier instances", Done: s.claimsNoOther, Run: plain(s.releaseOthers)},
		{Name: "echo", Condition: wired, Done: reportsEcho, Run: s.echo},
	}
}

// stop ends a hand-over that cannot make its call, and keeps sweeps from
// repeating the call before it.
func (s *networking) stop(h *api.Host, err error) reconcile.Result {
	s.calls.Forget(resource.KeyOf(h))
	return hostResult(h, err)
}

func (s *networking) keepsManager(h *api.Host) bool {
	m, err := s.managerFor(h)
	return err == nil && isRecorded(m, h) && (m != nil || h.Status.Wiring != nil)
}

func isRecorded(m *fabric.Manager, h *api.Host) bool { return m == nil || m.Name == wiredOf(h).Manager }

// changeManager has the last manager isolate every port, and records the next
// before that one touches any.
func (s *networking) changeManager(ctx context.Context, h *api.Host) reconcile.Result {
	next, err := s.managerFor(h)
	if err != nil {
		return s.stop(h, err)
	}
	if next == nil && h.Status.Wiring == nil {
		resource.RemoveCondition(h, api.ConditionWired)
		return reconcile.Pause()
	}
	if isRecorded(next, h) {
		return reconcile.Again()
	}
	last, err := s.lastManager(h)
	if err == nil {
		err = s.wire(ctx, h, last, bareWiring(h, api.Wiring{Epoch: askedOf(h).Epoch, Mode: api.WiringIsolated}))
	}
	if err != nil {
		return hostResult(h, err)
	}
	done := wiredOf(h)
	done.Manager, h.Status.Wired = next.Name, &done
	return reconcile.Again()
}

func (s *networking) claimsInstance(h *api.Host) bool {
	_, claimed := s.book.Get(askedOf(h).Owner.UID, hostParty(h).UID)
	return claimed || !resource.OnSubnets(askedOf(h).Mode)
}

// claimInstance records that a port may be on the instance's subnets. From here
// its addresses, and with them its subnets, stay until the host has left.
func (s *networking) claimInstance(ctx context.Context, h *api.Host) reconcile.Result {
	defer s.lockAddresses(askedOf(h).Owner.UID)()
	if err := s.book.Settle(ctx); err != nil {
		return s.stop(h, err)
	}
	i, err := s.instanceAsking(h)
	if err == nil {
		err = s.book.Take(ctx, s.reader(h), claims.Use(hostParty(h), claims.PartyOf(i.Instance)))
	}
	if err != nil {
		return s.stop(h, err)
	}
	return reconcile.Again()
}

func (s *networking) setPorts(ctx context.Context, h *api.Host) reconcile.Result {
	l, err := s.layOut(h)
	if err == nil && resource.OnSubnets(askedOf(h).Mode) && !echoed(h) {
		err = s.confirmCurrent(ctx, h)
	}
	if err != nil {
		return s.stop(h, err)
	}
	if !isRecorded(l.manager, h) {
		return reconcile.Again()
	}
	if err := s.wire(ctx, h, l.manager, l.wiring); err != nil {
		return hostResult(h, err)
	}
	was := s.inForceOn(nameOf(h))
	s.inForce.Store(nameOf(h), l)
	if was.wiring.Handover != l.wiring.Handover || was.generation != l.generation || !maps.Equal(was.groups, l.groups) {
		s.Log.Fire(inForceTopic(nameOf(h)))
	}
	return reconcile.Next()
}

// confirmCurrent asks the log itself, since no port joins a subnet on the word of
// a view that lags. A later event of the host starts the table again.
func (s *networking) confirmCurrent(ctx context.Context, h *api.Host) error {
	now, err := s.Log.Read(ctx, resource.KeyOf(h))
	if err == nil && (!now.Exists() || uid(now.Object) != uid(h) || now.Object.Head().Metadata.Revision != h.Metadata.Revision) {
		return errNotYet
	}
	return err
}

// wire does nothing without a manager: then no port was ever set.
func (s *networking) wire(ctx context.Context, h *api.Host, m *fabric.Manager, w fabric.Wiring) error {
	if m == nil {
		return nil
	}
	ports, err := portsOf(m)
	if err != nil {
		return err
	}
	return s.ensure(ctx, h, "set the ports", calls.Host, []any{m.Name, w}, func(ctx context.Context) error { return ports.Wire(ctx, w) })
}

// otherClaims are those on instances whose subnets the host is asked to be off.
func (s *networking) otherClaims(h *api.Host) []claims.Claim {
	asked := askedOf(h)
	return slices.DeleteFunc(s.book.HeldBy(hostParty(h).UID), func(c claims.Claim) bool {
		return resource.OnSubnets(asked.Mode) && c.Of.UID == asked.Owner.UID
	})
}

func (s *networking) claimsNoOther(h *api.Host) bool { return len(s.otherClaims(h)) == 0 }

func (s *networking) releaseOthers(ctx context.Context, h *api.Host) error {
	return s.book.Release(ctx, s.otherClaims(h)...)
}

func reportsEcho(h *api.Host) bool { return echoed(h) && h.Status.IsTrue(api.ConditionWired) }

// echo confirms the wiring that was just carried out.
func (s *networking) echo(ctx context.Context, h *api.Host) reconcile.Result {
	asked, l := askedOf(h), s.inForceOn(nameOf(h))
	if !echoed(h) {
		done := api.Wired{Epoch: asked.Epoch, Mode: asked.Mode, Manager: wiredOf(h).Manager}
		if resource.OnSubnets(asked.Mode) {
			done.Owner, done.Generation = &asked.Owner, l.generation
		}
		if asked.Mode == api.WiringAttached && l.manager != nil {
			var err error
			if done.OldLeases, err = s.oldLeases(ctx, h, l.manager); err != nil {
				return hostResult(h, err)
			}
		}
		h.Status.Wired = &done
	}
	return reconcile.Done(string(asked.Mode), "the ports are set")
}

// echoKept confirms that no call is made for an adopted host, or repeated.
func (s *networking) echoKept(_ context.Context, h *api.Host) reconcile.Result {
	s.calls.Forget(resource.KeyOf(h))
	h.Status.Wired = &api.Wired{Epoch: askedOf(h).Epoch, Mode: api.WiringKept, Manager: wiredOf(h).Manager}
	return reconcile.Done(string(api.WiringKept), "the ports are left where they were found")
}

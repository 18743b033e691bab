package networking

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/networking/internal/calls"
	"github.com/metalbus/metalbus/services/networking/internal/claims"
)

func (s *networking) planHost(*api.Host) []reconcile.Step[*api.Host] {
	return []reconcile.Step[*api.Host]{
		{Name: "set the ports", Condition: api.ConditionWired, Run: s.wireHost},
	}
}

// askedOf has a host that was never asked for on the provisioning network.
func askedOf(h *api.Host) api.Wiring {
	return *cmp.Or(h.Status.Wiring, &api.Wiring{Mode: api.WiringProvisioning})
}

// wanted gives false for a host that is not to be touched.
func wanted(h *api.Host) (api.Wiring, bool) {
	asked, phase := askedOf(h), h.Status.Phase
	taken := resource.Unavailable(h, resource.ReasonTaken)
	if resource.Disputed(h) || taken && onSubnets(asked.Mode) {
		return asked, false
	}
	// A host that is being recovered owns itself. It may run a tenant's system until it asks.
	if owner := h.Status.Owner; taken || owner != nil && *owner == resource.OwnerOf(h) && asked.Owner != *owner {
		phase = api.PhaseQuarantined
	}
	if h.Status.Wiring == nil {
		return asked, phase == api.PhaseAvailable || phase == api.PhaseClaimed
	}
	idle := phase == api.PhaseUnavailable || phase == api.PhaseQuarantined
	return asked, !idle || asked.Mode != api.WiringProvisioning || !echoes(h.Status.Wired, asked)
}

func echoes(done *api.Wired, asked api.Wiring) bool {
	return done != nil && done.Epoch == asked.Epoch && done.Mode == asked.Mode
}

func onSubnets(mode api.WiringMode) bool {
	return mode == api.WiringAttached || mode == api.WiringImaging
}

// hostParty goes by name, so that a host which is found again can still
// confirm that it has left a subnet.
func hostParty(h *api.Host) claims.Party {
	return claims.Party{Kind: kindHost, Tenant: api.Fleet, Name: nameOf(h), UID: "host-" + nameOf(h)}
}

func (s *networking) wireHost(ctx context.Context, h *api.Host) reconcile.Result {
	asked, ok := wanted(h)
	if !ok || !s.comparedFor(h) {
		s.calls.Forget(resource.KeyOf(h))
		return s.keepHost(ctx, h)
	}
	l, err := s.layOut(ctx, h, asked)
	if err != nil {
		s.calls.Forget(resource.KeyOf(h))
		return hostResult(h, err)
	}
	if l.manager == nil && h.Status.Wiring == nil {
		resource.RemoveCondition(h, api.ConditionWired)
		return reconcile.Pause()
	}
	done := api.Wired{}
	if h.Status.Wired != nil {
		done = *h.Status.Wired
	}
	if intent := l.intent(done, asked); !reflect.DeepEqual(intent, done) {
		if err := s.leaveManager(ctx, h, asked, done, intent.Manager); err != nil {
			return hostResult(h, err)
		}
		h.Status.Wired = &intent
		return reconcile.Again()
	}
	if err := s.wire(ctx, h, l.manager, l.wiring); err != nil {
		return hostResult(h, err)
	}
	s.inForce.Store(nameOf(h), l)
	s.board.Fire(inForceTopic(nameOf(h)))
	if err := s.echo(ctx, h, asked, done, l); err != nil {
		return hostResult(h, err)
	}
	return reconcile.Done(string(asked.Mode), "the ports are set")
}

// inForceOn is empty for a host whose ports this process has not set.
func (s *networking) inForceOn(host string) layout {
	stored, _ := s.inForce.Load(host)
	l, _ := stored.(layout)
	return l
}

// intent is what must be in the log before the call is made.
func (l layout) intent(done api.Wired, asked api.Wiring) api.Wired {
	if l.manager != nil {
		done.Manager = l.manager.Name
	}
	if onSubnets(asked.Mode) {
		done.Owner = &asked.Owner
	}
	return done
}

// leaveManager has the last manager isolate every port before another sets them.
func (s *networking) leaveManager(ctx context.Context, h *api.Host, asked api.Wiring, done api.Wired, next string) error {
	if done.Manager == next {
		return nil
	}
	last, err := s.lastManager(h)
	if err != nil {
		return err
	}
	asked.Mode = api.WiringIsolated
	return s.wire(ctx, h, last, bareWiring(h, asked))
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
	return managerFailed(s.calls.Ensure(ctx, calls.Call{
		For: resource.KeyOf(h), Stage: calls.Host, Want: []any{m.Name, w},
		Do: func(ctx context.Context) error { return ports.Wire(ctx, w) },
	}), "set the ports")
}

// echo confirms the wiring that was just carried out, and drops what the ones
// before it left.
func (s *networking) echo(ctx context.Context, h *api.Host, asked api.Wiring, done api.Wired, l layout) (err error) {
	if !echoes(&done, asked) {
		done = api.Wired{Epoch: asked.Epoch, Mode: asked.Mode, Manager: done.Manager}
		if asked.Mode == api.WiringAttached && l.manager != nil {
			if done.OldLeases, err = s.oldLeases(ctx, h, l.manager); err != nil {
				return err
			}
		}
	}
	if onSubnets(asked.Mode) {
		done.Owner, done.Generation = &asked.Owner, cmp.Or(done.Generation, l.generation)
	}
	if err := s.dropStaleLeases(ctx, h); err != nil {
		return err
	}
	left := slices.DeleteFunc(s.book.HeldBy(hostParty(h).UID), func(c claims.Claim) bool {
		return done.Owner != nil && c.Of.UID == done.Owner.UID
	})
	if err := s.book.Release(ctx, left...); err != nil {
		return err
	}
	h.Status.Wired = &done
	return nil
}

// hostResult shows the operator a manager's own words. They stay as they are
// while only numbers in them change, or each retry would be an event.
func hostResult(h *api.Host, err error) reconcile.Result {
	var o *obstacle
	if errors.Is(err, claims.ErrClosed) {
		return reconcile.Pause()
	}
	if !errors.As(err, &o) || o.cause == nil {
		return resultOf(err)
	}
	message := o.cause.Error()
	words := func(text string) []string { return strings.FieldsFunc(text, unicode.IsDigit) }
	if shown := h.Status.Condition(api.ConditionWired).Message; slices.Equal(words(shown), words(message)) {
		message = shown
	}
	return reconcile.Retry(o.cause, o.reason, "%s", message)
}

// stillWanted keeps a sweep off a host that has left the inventory, or is not to be touched.
func (s *networking) stillWanted(key resource.Key) bool {
	if key.Kind != resource.KeyFor[*api.Host]("", "").Kind {
		return true
	}
	h, ok := eventlog.Get[*api.Host](s.Log, key.Tenant, key.Name)
	if ok {
		_, ok = wanted(h)
	}
	return ok
}

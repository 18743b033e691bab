package networking

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/networking/internal/claims"
)

func (s *networking) planInstance(i *api.Instance) []reconcile.Step[*api.Instance] {
	if !finished(i) {
		return []reconcile.Step[*api.Instance]{
			{Name: "hold", Done: func(i *api.Instance) bool { return held(i) || i.Status.Host == nil }, Run: hold[*api.Instance]},
			{Name: "attach", Condition: api.ConditionNetworkAttachmentsReady, Run: s.attachInstance, Aside: true},
			{Name: "release dropped groups", Done: s.noDroppedGroups, Run: plain(s.releaseDroppedGroups)},
			{Name: "probe static ports", Done: noSystemStarting, Run: s.probeStaticPorts},
		}
	}
	return []reconcile.Step[*api.Instance]{
		{Name: "mirror the hand-over", Run: s.mirrorLeaving},
		{Name: "release addresses", Done: func(i *api.Instance) bool { return !held(i) }, Run: s.releaseInstance},
	}
}

// finished is true for an instance that needs its addresses no longer than it is wired.
func finished(i *api.Instance) bool {
	return resource.Deleting(i) || i.Status.IsTrue(api.ConditionFailed) && i.Status.Host == nil && i.Status.NextHost == nil
}

func (s *networking) attachInstance(ctx context.Context, i *api.Instance) reconcile.Result {
	var err error
	if i.Status.Host != nil {
		err = settled(s, s.reserve)(ctx, i)
	} else if err = s.checkReferences(i); err == nil && len(i.Status.NetworkAttachments) == 0 {
		// Most get a host at once, and a write now would only cross provisioning's.
		if left := reconcile.Briefly - time.Since(i.Metadata.CreatedAt); left > 0 {
			return reconcile.Pause().After(min(left, reconcile.Briefly))
		}
	}
	if errors.Is(err, claims.ErrClosed) {
		return resultOf(err)
	}
	host, before := s.hostOf(i), i.Status.NetworkAttachments
	s.mirrorAttachments(i, host)
	if err := s.dropReplacedLeases(ctx, before, i.Status.NetworkAttachments); err != nil {
		return reconcile.Error(err)
	}
	s.mirrorExternalAddress(i)
	what := s.mirrorWiring(i, host)
	if err == nil {
		err = whyNotAttached(i, host)
	}
	if err != nil {
		return resultOf(err).As(what)
	}
	return reconcile.Done("Attached", "every attachment is on its subnet").As(what)
}

func (s *networking) checkReferences(i *api.Instance) error {
	places, err := s.placesOf(i)
	if err == nil {
		_, err = s.groupsOf(i, places)
	}
	return err
}

func (s *networking) hostOf(i *api.Instance) *api.Host {
	if i.Status.Host == nil {
		return nil
	}
	host, _ := follow[*api.Host](s, i, keyFrom[*api.Host](i, i.Status.Host.Name))
	return host
}

// whyNotAttached overlooks a failure to repeat what is already in force: a
// switch that cannot be managed still carries traffic.
func whyNotAttached(i *api.Instance, host *api.Host) error {
	w := i.Status.Wiring
	upToDate := w != nil && w.Mode == api.WiringAttached && w.Generation == i.Metadata.Generation &&
		host != nil && host.Status.Wiring != nil && w.Handover == api.Handover{Host: nameOf(host), Epoch: host.Status.Wiring.Epoch}
	switch {
	case i.Status.Host == nil:
		return waiting("WaitingForHost", "the instance has no host yet")
	case !upToDate && host != nil && host.Status.Condition(api.ConditionWired).Status == api.False:
		return waiting(reasonManagerError, "the network manager could not set the host's ports; this is retried, and the operator sees the cause on the Host")
	case w == nil || w.Host != i.Status.Host.Name || w.Mode != api.WiringAttached:
		return waiting("NotAttached", "not every port is on its subnet yet")
	}
	return nil
}

// mirrorWiring copies a hand-over that is confirmed and the instance's own,
// and names the event that it makes, if any.
func (s *networking) mirrorWiring(i *api.Instance, host *api.Host) events.What {
	if host == nil {
		return ""
	}
	asked, done := host.Status.Wiring, host.Status.Wired
	if asked == nil || done == nil || asked.Owner.UID != uid(i) || !echoes(done, *asked) {
		return ""
	}
	var was api.InstanceWiring
	if i.Status.Wiring != nil {
		was = *i.Status.Wiring
	}
	now := api.InstanceWiring{Handover: api.Handover{Host: nameOf(host), Epoch: done.Epoch}, Mode: done.Mode, Generation: done.Generation}
	if was.Handover == now.Handover {
		now.Generation = max(now.Generation, was.Generation)
	}
	s.board.Await(resource.KeyOf(i), inForceTopic(nameOf(host)))
	if set := s.inForceOn(nameOf(host)); set.wiring.Handover == now.Handover {
		now.Generation = max(now.Generation, set.generation)
	}
	i.Status.Wiring = &now
	switch {
	case now.Mode == api.WiringAttached && now.Handover != was.Handover:
		return events.NetworkAttached
	case onSubnets(was.Mode) && !onSubnets(now.Mode):
		return events.NetworkDetached
	}
	return ""
}

func (s *networking) mirrorAttachments(i *api.Instance, host *api.Host) {
	specs := i.Spec.NetworkAttachments
	mirror := make([]api.AttachmentStatus, len(specs))
	for slot, a := range specs {
		m := api.AttachmentStatus{Subnet: a.Subnet, Interface: a.Interface, Primary: slot == primarySlot(i)}
		if slot < len(i.Status.NetworkAttachments) {
			m.Address = i.Status.NetworkAttachments[slot].Address
		}
		if host != nil {
			if chosen := chosenInterfaces(i, host); slot < len(chosen) {
				m.Interface = chosen[slot]
			}
			if n := interfaceIndex(host, m.Interface); n >= 0 {
				m.MAC = host.Status.Interfaces[n].MAC
			}
		}
		if c, ok := s.book.Find(uid(i), kindSubnet, slot); ok {
			if address := addressIn(c); address.IsValid() {
				m.ReservedAddress = address.String()
			}
			if p, err := s.placeOf(i, slot); err == nil {
				m.Enforcement = string(cmp.Or(p.traits.Enforcement, fabric.Nowhere))
			}
		}
		mirror[slot] = m
	}
	i.Status.NetworkAttachments = mirror
}

func chosenInterfaces(i *api.Instance, host *api.Host) []string {
	if w := host.Status.Wiring; w != nil && w.Owner.UID == uid(i) && len(w.Interfaces) > 0 {
		return w.Interfaces
	}
	if i.Status.Install != nil {
		return i.Status.Install.Interfaces
	}
	return nil
}

func interfaceIndex(host *api.Host, name string) int {
	return slices.IndexFunc(host.Status.Interfaces, func(port api.Interface) bool { return port.Name == name })
}

func primarySlot(i *api.Instance) int {
	return max(0, slices.IndexFunc(i.Spec.NetworkAttachments, func(a api.NetworkAttachment) bool { return a.Primary }))
}

// reserved is true for an attachment whose claim the status shows. That is
// unset before the claim is released, so no host is wired on a claim that is going.
func reserved(a api.AttachmentStatus) bool { return a.Enforcement != "" }

func (s *networking) mirrorExternalAddress(i *api.Instance) {
	i.Status.ExternalAddress = ""
	s.board.Await(resource.KeyOf(i), claims.ItemTopic(uid(i), itemForwarding))
	if c, ok := s.book.Get(uid(i), itemForwarding); ok {
		a, ok := follow[*api.ExternalIPAttachment](s, i, c.Holder.Key())
		if ok && a.Status.TargetAddress != "" && a.Status.TargetAddress == i.Status.PrimaryAddress {
			i.Status.ExternalAddress = a.Status.ExternalAddress
		}
	}
}

func (s *networking) mirrorLeaving(_ context.Context, i *api.Instance) reconcile.Result {
	const condition = api.ConditionNetworkAttachmentsReady
	host := s.hostOf(i)
	s.mirrorExternalAddress(i)
	what := s.mirrorWiring(i, host)
	var why *obstacle
	if errors.As(whyNotAttached(i, host), &why) && why.reason == reasonManagerError {
		setCondition(i, condition, false, why.reason, why.message)
	} else if why != nil && i.Status.Wiring != nil {
		setCondition(i, condition, false, "Detached", "the instance is giving up its ports")
	}
	if resource.Deleting(i) && i.Status.ExternalAddress == "" && i.Status.IsTrue(api.ConditionExternalAddressReady) {
		setCondition(i, api.ConditionExternalAddressReady, false, "Detached", "the instance has given up its external address")
	}
	return reconcile.Next().As(what)
}

func (s *networking) releaseInstance(ctx context.Context, i *api.Instance) reconcile.Result {
	if resource.Deleting(i) && resource.Held(i, service.Provisioning) {
		return reconcile.Pause()
	}
	// Hosts that may be wired for it, and the attachment that forwards to it.
	if err := s.awaitUnused(ctx, i); err != nil {
		return resultOf(err)
	}
	if slices.ContainsFunc(i.Status.NetworkAttachments, reserved) {
		for slot := range i.Status.NetworkAttachments {
			i.Status.NetworkAttachments[slot].ReservedAddress, i.Status.NetworkAttachments[slot].Enforcement = "", ""
		}
		// A failed instance can get a host again, so it stops showing its claims first.
		if !resource.Deleting(i) {
			return reconcile.Again()
		}
	}
	return resultOf(s.letGo(ctx, i))
}

func (s *networking) wiredFor(instance string) bool {
	return slices.ContainsFunc(s.book.On(instance), func(c claims.Claim) bool { return c.Holder.Kind == kindHost })
}

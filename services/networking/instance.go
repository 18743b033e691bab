package networking

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/networking/internal/claims"
)

func (s *networking) planInstance(i *api.Instance) []reconcile.Step[*api.Instance] {
	if !finished(i) {
		return []reconcile.Step[*api.Instance]{
			{Name: "hold", Done: func(i *api.Instance) bool { return held(i) || i.Status.Host == nil }, Run: hold[*api.Instance]},
			{Name: "attach", Condition: api.ConditionNetworkAttachmentsReady, Run: s.attachInstance, Aside: true},
			{Name: "release what was dropped", Done: s.noneDropped, Run: plain(s.releaseDropped)},
			{Name: "probe static ports", Done: noSystemStarting, Run: s.probeStaticPorts},
			{Name: "listen for leases", Done: notRunningOnSubnets, Run: s.listenForLeases},
		}
	}
	return []reconcile.Step[*api.Instance]{
		{Name: "mirror the hand-over", Run: s.mirrorLeaving},
		{Name: "release addresses", Done: func(i *api.Instance) bool { return !held(i) }, Run: s.releaseInstance},
	}
}

// concernsAttachments is false for a change that the steps above do not read.
func concernsAttachments(old, now *api.Instance) bool {
	read := func(i *api.Instance) any {
		return []any{i.Metadata.Generation, i.Status.Host, defaultInterface(i), i.Status.PrimaryAddress, noSystemStarting(i), i.Status.Boot, finished(i)}
	}
	return finished(now) || !reflect.DeepEqual(read(old), read(now))
}

// finished is true for an instance that is to give up its addresses once no host is wired for it.
func finished(i *api.Instance) bool {
	return resource.Deleting(i) || i.Status.IsTrue(api.ConditionFailed) && i.Status.Host == nil && i.Status.NextHost == nil
}

func (s *networking) attachInstance(ctx context.Context, i *api.Instance) reconcile.Result {
	var err error
	host := s.hostOf(i)
	switch {
	case resource.NeedsNoAddress(i):
	case i.Status.Host != nil:
		err = s.reserve(ctx, i, host)
	default:
		err = s.checkReferences(i)
	}
	why, isObstacle := errors.AsType[*obstacle](err)
	if err != nil && !isObstacle {
		return resultOf(err)
	}
	if left := s.quietFor(i, host); err == nil && left > 0 {
		return reconcile.Pause().After(left)
	}
	before := slices.Clone(i.Status.NetworkAttachments)
	if deferred := s.mirrorAttachments(i, host, why); deferred {
		err = nil
	}
	if err := s.dropLeasesOfRemoved(ctx, i, before); err != nil {
		return reconcile.Error(err)
	}
	s.mirrorExternalAddress(i)
	what := s.mirrorWiring(i, host)
	if resource.PortsKept(i) && !i.Spec.Adopt.Attach && host != nil && askedOf(host).Mode == api.WiringKept {
		return reconcile.Done("PortsKept", "the ports are where they were found, on none of the tenant's subnets and under no security group")
	}
	if err == nil {
		err = whyNotAttached(i, host)
	}
	if err != nil {
		return resultOf(err).As(what)
	}
	return reconcile.Done("Attached", "every attachment is on its subnet").As(what)
}

// quietFor is how long a new instance's status may wait for the next news, a
// host or the first hand-over, and share its event. The config drive needs at
// once what DHCP does not tell.
func (s *networking) quietFor(i *api.Instance, host *api.Host) time.Duration {
	if i.Status.Wiring != nil || confirms(host, i) || portsFailed(i, host) || s.needsMoreThanDHCP(i) {
		return 0
	}
	since := i.Metadata.CreatedAt
	if c := i.Status.Condition(api.ConditionHostAssigned); c.Status == api.True {
		since = c.LastTransitionTime
	}
	return min(reconcile.Briefly-time.Since(since), reconcile.Briefly)
}

func (s *networking) needsMoreThanDHCP(i *api.Instance) bool {
	held := s.addressClaims(i)
	return len(held) > 0 && slices.ContainsFunc(i.Spec.NetworkAttachments, func(a api.NetworkAttachment) bool { return a.Tagged }) ||
		slices.ContainsFunc(held, func(c claims.Claim) bool {
			sub, err := s.claimedSubnet(s.reader(i), c)
			return err == nil && (!sub.DHCP || sub.CIDR6.IsValid())
		})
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
	host, _ := eventlog.Follow[*api.Host](s.reader(i), api.Fleet, i.Status.Host.Name)
	return host
}

// portsFailed overlooks a failure to repeat what is already in force: a switch
// that cannot be managed still carries traffic.
func portsFailed(i *api.Instance, host *api.Host) bool {
	if host == nil || host.Status.Condition(api.ConditionWired).Status != api.False {
		return false
	}
	w := i.Status.Wiring
	return w == nil || w.Mode != api.WiringAttached || w.Generation != i.Metadata.Generation ||
		w.Handover != api.Handover{Host: nameOf(host), Epoch: askedOf(host).Epoch}
}

const portsFailedText = "the network manager could not set the host's ports; this is retried, and the operator sees the cause on the Host"

func whyNotAttached(i *api.Instance, host *api.Host) error {
	switch w := i.Status.Wiring; {
	case i.Status.Host == nil:
		return waiting("WaitingForHost", "the instance has no host yet")
	case portsFailed(i, host):
		return waiting(reasonManagerError, portsFailedText)
	case w == nil || w.Host != i.Status.Host.Name || w.Mode != api.WiringAttached:
		return waiting("NotAttached", "not every port is on its subnet yet")
	}
	return nil
}

// confirms reports whether the host has carried out a wiring that the instance asked for.
func confirms(host *api.Host, i *api.Instance) bool {
	return host != nil && askedOf(host).Owner.UID == uid(i) && echoed(host)
}

// mirrorWiring copies a hand-over that is confirmed and the instance's own,
// and names the event that it makes, if any.
func (s *networking) mirrorWiring(i *api.Instance, host *api.Host) events.What {
	if !confirms(host, i) {
		return ""
	}
	done, was := host.Status.Wired, cmp.Or(i.Status.Wiring, &api.InstanceWiring{})
	now := api.InstanceWiring{Handover: api.Handover{Host: nameOf(host), Epoch: done.Epoch}, Mode: done.Mode, Generation: done.Generation}
	if was.Handover == now.Handover {
		now.Generation = max(now.Generation, was.Generation)
	}
	s.reader(i).Await(inForceTopic(nameOf(host)))
	if set := s.inForceOn(nameOf(host)); set.wiring.Handover == now.Handover {
		now.Generation = max(now.Generation, set.generation)
	}
	if now.Mode == api.WiringKept {
		now.Generation = i.Metadata.Generation // it has no groups to put in force
	}
	i.Status.Wiring = &now
	switch {
	case now.Mode == api.WiringAttached && now.Handover != was.Handover:
		return events.NetworkAttached
	case resource.OnSubnets(was.Mode) && !resource.OnSubnets(now.Mode):
		return events.NetworkDetached
	}
	return ""
}

// mirrorAttachments puts the spec's attachments in force, unless they are a change that
// something is in the way of. Then the server stays as it is, and is no less ready.
func (s *networking) mirrorAttachments(i *api.Instance, host *api.Host, inTheWay *obstacle) (deferred bool) {
	if resource.NeedsNoAddress(i) {
		return false // it is on none of them
	}
	d, r := s.draftOf(i, host), s.reader(i)
	changes := s.changes(i, host, d)
	if changes && inTheWay != nil {
		for n := range i.Status.NetworkAttachments {
			a := &i.Status.NetworkAttachments[n]
			c, _ := s.claimOf(i, *a)
			resource.ShowLink(a, resource.ShownLink(*a), host.Status.Interfaces)
			s.showClaim(r, i, a, c, a.VLAN != 0)
		}
		i.Status.AttachmentsDeferred = i.Metadata.Generation
		setCondition(i, api.ConditionAttachmentsChanged, false, inTheWay.reason, inTheWay.message+"; the earlier attachments stay meanwhile")
		return true
	}
	next := s.statusOf(r, i, host, d)
	carryOver(i, next, changes)
	i.Status.NetworkAttachments, i.Status.AttachmentsDeferred = next, 0
	resource.RemoveCondition(i, api.ConditionAttachmentsChanged)
	return false
}

func defaultInterface(i *api.Instance) string {
	return cmp.Or(i.Status.Install, &api.Install{}).DefaultInterface
}

func (s *networking) mirrorExternalAddress(i *api.Instance) {
	defer s.noteUnreachable(i)
	i.Status.ExternalAddress = ""
	if c, ok := s.book.Follow(s.reader(i), uid(i), itemForwarding); ok {
		a, ok := eventlog.Follow[*api.ExternalIPAttachment](s.reader(i), c.Holder.Tenant, c.Holder.Name)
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
	if portsFailed(i, host) {
		setCondition(i, condition, false, reasonManagerError, portsFailedText)
	} else if i.Status.Wiring != nil && whyNotAttached(i, host) != nil {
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
	defer s.lockAddresses(uid(i))()
	// Hosts that may be wired for it, and the attachment that forwards to it.
	if err := s.awaitUnused(ctx, i); err != nil {
		return resultOf(err)
	}
	shown := slices.Clone(i.Status.NetworkAttachments)
	for slot := range shown {
		a := &i.Status.NetworkAttachments[slot]
		a.ReservedAddress, a.IPv6Address, a.DNSName, a.Enforcement = "", "", "", ""
	}
	// A failed instance lives on, and must not show an address that another has by then.
	if !resource.Deleting(i) && !reflect.DeepEqual(shown, i.Status.NetworkAttachments) {
		return reconcile.Again()
	}
	return resultOf(s.letGo(ctx, i))
}

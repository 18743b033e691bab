package networking

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/networking/internal/claims"
)

// itemForwarding is the claim on an instance that its one attachment holds.
// The instance's addresses are not released while it stands.
const itemForwarding = "forwarding"

// errSayFirst has an attachment's status say that it no longer forwards before
// the translation is removed. Its instance would otherwise look ready during a slow removal.
var errSayFirst = errors.New("the status must be saved first")

func (s *networking) forward(ctx context.Context, a *api.ExternalIPAttachment) reconcile.Result {
	aim := s.aimAtInstance
	if a.Spec.Endpoint != nil {
		aim = s.aimAtEndpoint
	}
	s.forwarded.Delete(uid(a))
	c, target, err := aim(ctx, a)
	if errors.Is(err, errSayFirst) {
		return resultOf(err).After(0)
	}
	if err != nil {
		return resultOf(err)
	}
	sub, err := s.claimedSubnet(s.reader(a), c)
	if err != nil {
		return resultOf(err)
	}
	address, err := s.translate(ctx, a, sub.network, sub.party.Key(), target)
	if err != nil {
		return resultOf(err)
	}
	s.noteForwarded(a, c)
	a.Status.ExternalAddress, a.Status.TargetAddress = address.String(), target.String()
	return reconcile.Done("Forwarding", "%s forwards to %s", address, target)
}

// noteForwarded records the claim on the address that a forwards to, which is empty for none.
func (s *networking) noteForwarded(a *api.ExternalIPAttachment, to claims.Claim) {
	s.forwarded.Store(uid(a), to)
	s.Log.Fire(forwardedTopic(uid(a)))
}

func (s *networking) aimAtEndpoint(ctx context.Context, a *api.ExternalIPAttachment) (c claims.Claim, target netip.Addr, err error) {
	const field = "spec.endpoint"
	sub, err := s.subnetFor(a, field+".subnet", a.Spec.Endpoint.Subnet)
	if err != nil {
		return c, target, err
	}
	c = claims.Claim{Of: sub.party, Item: a.Spec.Endpoint.Address, Holder: claims.PartyOf(a)}
	if err = checkAddress(field+".address", c.Item, sub); err == nil {
		err = s.takeAlone(ctx, a, c, "AddressInUse", fmt.Sprintf("%s.address: %s is held by", field, c.Item))
	}
	return c, addressIn(c), err
}

func (s *networking) aimAtInstance(ctx context.Context, a *api.ExternalIPAttachment) (none claims.Claim, target netip.Addr, err error) {
	i, lost := s.instanceFor(a)
	if last, ok := s.book.Find(uid(a), kindInstance, 0); ok && (lost != nil || last.Of.UID != uid(i)) {
		if err = s.stopForwarding(ctx, a); err == nil {
			err = s.book.Release(ctx, last)
		}
		if err != nil {
			return none, target, err
		}
	}
	if lost != nil {
		a.Status.ExternalAddress, a.Status.TargetAddress = "", ""
		return none, target, lost
	}
	c := claims.Claim{Of: claims.PartyOf(i), Item: itemForwarding, Holder: claims.PartyOf(a)}
	unlock := s.lockAddresses(uid(i))
	err = s.takeAlone(ctx, a, c, "AlreadyAttached", fmt.Sprintf("spec.instance: %q can have one external address, and has", nameOf(i)))
	if unlock(); err != nil {
		return none, target, err
	}
	// Only what is read under the claim is sure to stay the instance's.
	if i, lost = s.instanceFor(a); lost != nil || uid(i) != c.Of.UID {
		return none, target, claims.ErrClosed
	}
	// After a change of the primary attachment, the primary address is for a moment the old one's.
	shown, primary, ok := s.primaryClaim(i)
	if target = primaryAddress(i); ok && target.IsValid() && shown.Address == i.Status.PrimaryAddress {
		return primary, target, nil
	}
	if a.Status.TargetAddress != "" {
		a.Status.ExternalAddress, a.Status.TargetAddress = "", ""
		return none, target, errors.Join(waiting("Detaching", "spec.instance: %q has lost its primary address", nameOf(i)), errSayFirst)
	}
	if err = s.untranslate(ctx, a); err != nil {
		return none, target, err
	}
	s.noteForwarded(a, none)
	return none, target, waiting("WaitingForAddress", "spec.instance: %q has no primary address yet", nameOf(i))
}

func (s *networking) instanceFor(a *api.ExternalIPAttachment) (*api.Instance, error) {
	const field = "spec.instance"
	i, err := findLasting[*api.Instance](s, a, field, a.Spec.Instance)
	switch owner := a.Metadata.Owner; {
	case err != nil:
		return nil, err
	case owner != nil && owner.Kind == kindInstance && owner.UID != uid(i):
		return nil, waiting("InstanceNotFound", "%s: it was made for an earlier instance named %q", field, nameOf(i))
	case finished(i):
		return nil, waiting("InstanceFailed", "%s: %q has failed", field, nameOf(i))
	}
	return i, nil
}

// primaryAddress is valid only if it was seen in the current hand-over.
func primaryAddress(i *api.Instance) (address netip.Addr) {
	if w, seen := i.Status.Wiring, i.Status.AddressesOf; w != nil && seen != nil && w.Handover == *seen {
		address, _ = netip.ParseAddr(i.Status.PrimaryAddress)
	}
	return address
}

func (s *networking) stopForwarding(ctx context.Context, a *api.ExternalIPAttachment) error {
	s.forwarded.Delete(uid(a))
	if err := s.removeTranslation(ctx, a); err != nil {
		return err
	}
	a.Status.ExternalAddress, a.Status.TargetAddress = "", ""
	return nil
}

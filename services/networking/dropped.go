package networking

import (
	"context"
	"slices"

	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/networking/internal/claims"
)

// dropped are the claims on addresses and groups that the instance has no use for any more.
// There are none until the status has the spec's attachments, and every host that may be
// wired for the instance is wired as they say.
func (s *networking) dropped(i *api.Instance) []claims.Claim {
	d := s.draftOf(i, s.hostOf(i))
	all := slices.DeleteFunc(s.book.HeldBy(uid(i)), func(c claims.Claim) bool { return c.Of.Kind != kindGroup || namesGroup(i, c.Of.Name) })
	if len(all)+len(d.spare) == 0 || i.Status.AttachmentsDeferred != 0 || !s.wiredAsSpecified(i) {
		return nil
	}
	for _, c := range d.spare {
		shown := slices.ContainsFunc(i.Status.NetworkAttachments, func(a api.AttachmentStatus) bool { return a.ReservedAddress != "" && backs(c, a) })
		if d.complete() && !shown && !s.mayForwardTo(i, c) {
			all = append(all, c)
		}
	}
	return all
}

func (s *networking) wiredAsSpecified(i *api.Instance) bool {
	w := i.Status.Wiring
	return !slices.ContainsFunc(s.book.On(uid(i)), func(c claims.Claim) bool {
		if c.Holder.Kind != kindHost || w != nil && w.Host == c.Holder.Name && w.Generation == i.Metadata.Generation {
			return false
		}
		_, still := s.book.Follow(s.reader(i), c.Of.UID, c.Item)
		return still
	})
}

// mayForwardTo is true unless the instance's external address is known not to lead to the
// claim's. It would else come to lead to whoever gets that address next.
func (s *networking) mayForwardTo(i *api.Instance, c claims.Claim) bool {
	forwarding, ok := s.book.Follow(s.reader(i), uid(i), itemForwarding)
	if !ok {
		return false
	}
	s.reader(i).Await(forwardedTopic(forwarding.Holder.UID))
	target, known := s.forwarded.Load(forwarding.Holder.UID)
	return !known || target == c
}

func (s *networking) noneDropped(i *api.Instance) bool { return len(s.dropped(i)) == 0 }

func (s *networking) releaseDropped(ctx context.Context, i *api.Instance) error {
	defer s.lockAddresses(uid(i))()
	for _, c := range s.dropped(i) {
		if err := s.book.ReleaseAlone(ctx, c); err != nil {
			return err
		}
	}
	return nil
}

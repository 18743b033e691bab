package networking

import (
	"context"
	"reflect"
	"slices"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/networking/internal/claims"
)

// These topics stand for what is not in the view, or for a small part of what is.
type (
	// poolsTopic fires when a pool starts or stops giving out addresses.
	poolsTopic struct{}
	// specTopic fires when the instance of that uid is edited or deleted, or has other attachments in force.
	specTopic string
	// forwardedTopic fires when the ExternalIPAttachment of that uid is known to have its target.
	forwardedTopic string
	// inForceTopic fires when the host of that name has had its ports or rules changed.
	inForceTopic string
	// sweptTopic fires with each sweep: equipment frees segments unannounced.
	sweptTopic struct{}
	// straysTopic fires when other external addresses are found to be strays.
	straysTopic struct{}
	// comparedTopic fires when provisioning has compared the Hosts with their stamps.
	comparedTopic struct{}
)

func path(tenant, name string) string { return tenant + "/" + name }

type indexes struct {
	// siblings are by tenant and kind token.
	siblings *eventlog.Index[api.Object]
	classes  *eventlog.Index[*api.NetworkClass]
	// subnets are by network, and endpoints that forward by subnet.
	subnets   *eventlog.Index[*api.Subnet]
	endpoints *eventlog.Index[*api.ExternalIPAttachment]
	// These two are by the address that the spec asks for.
	askingInstances *eventlog.Index[*api.Instance]
	askingEndpoints *eventlog.Index[*api.ExternalIPAttachment]
	// These two are by their owner's uid.
	ownedAddresses   *eventlog.Index[*api.ExternalIP]
	ownedAttachments *eventlog.Index[*api.ExternalIPAttachment]
	leaseKeys        leaseKeys
}

func (s *networking) index(ctx context.Context) {
	s.siblings = eventlog.NewIndex(ctx, s.Log, func(o api.Object) []string {
		if _, isHost := o.(*api.Host); isHost {
			return nil // no spec names one, and they are many
		}
		return []string{path(tenant(o), api.KindOf(o).Token())}
	})
	s.classes = eventlog.NewIndex(ctx, s.Log, func(*api.NetworkClass) []string { return []string{api.Fleet} })
	s.subnets = eventlog.NewIndex(ctx, s.Log, func(n *api.Subnet) []string {
		return []string{path(tenant(n), n.Spec.VirtualNetwork)}
	})
	s.endpoints = eventlog.NewIndex(ctx, s.Log, func(a *api.ExternalIPAttachment) []string {
		if a.Spec.Endpoint == nil || a.Status.TargetAddress == "" {
			return nil
		}
		return []string{path(tenant(a), a.Spec.Endpoint.Subnet)}
	})
	s.askingInstances = eventlog.NewIndex(ctx, s.Log, askedByInstance)
	s.askingEndpoints = eventlog.NewIndex(ctx, s.Log, askedByEndpoint)
	s.ownedAddresses = eventlog.NewIndex(ctx, s.Log, resource.OwnerUID[*api.ExternalIP])
	s.ownedAttachments = eventlog.NewIndex(ctx, s.Log, resource.OwnerUID[*api.ExternalIPAttachment])
}

func askedTerm(tenant, subnet, address string) string { return path(tenant, subnet) + "/" + address }

func askedByInstance(i *api.Instance) (terms []string) {
	for _, a := range i.Spec.NetworkAttachments {
		if a.Address != "" && !resource.Deleting(i) {
			terms = append(terms, askedTerm(tenant(i), a.Subnet, a.Address))
		}
	}
	return terms
}

func askedByEndpoint(a *api.ExternalIPAttachment) []string {
	if resource.Deleting(a) || a.Spec.Endpoint == nil {
		return nil
	}
	return []string{askedTerm(tenant(a), a.Spec.Endpoint.Subnet, a.Spec.Endpoint.Address)}
}

// watch turns changes into topics.
func (s *networking) watch(ctx context.Context) {
	eventlog.Watch(ctx, s.Log, func(old, now *api.ExternalIPPool) {
		if old == nil || now == nil || old.Status.Phase != now.Status.Phase {
			s.Log.Fire(poolsTopic{})
		}
	})
	eventlog.Watch(ctx, s.Log, func(old, now *api.ExternalIP) {
		if s.line.update(old, now) {
			s.wakeLine()
		}
		if old == nil {
			s.wakeOwner(now)
		}
	})
	eventlog.Watch(ctx, s.Log, func(old, now *api.ExternalIPAttachment) {
		if old == nil {
			s.wakeOwner(now)
		}
	})
	s.leases.Watch(ctx, s.leaseKeys.update)
	eventlog.Watch(ctx, s.Log, func(old, now *api.Instance) {
		if old != nil && (now == nil || concernsWiring(old, now)) {
			s.Log.Fire(specTopic(uid(old)))
		}
		if now == nil {
			s.orphans.suspect(claims.PartyOf(old))
		}
	})
}

// concernsWiring is false for a change of the instance that its host's wiring does not rest on.
func concernsWiring(old, now *api.Instance) bool {
	return old.Metadata.Generation != now.Metadata.Generation || resource.Deleting(old) != resource.Deleting(now) ||
		old.Status.AttachmentsDeferred != now.Status.AttachmentsDeferred || defaultInterface(old) != defaultInterface(now) ||
		!slices.EqualFunc(old.Status.NetworkAttachments, now.Status.NetworkAttachments, func(a, b api.AttachmentStatus) bool {
			a.Address = b.Address
			return reflect.DeepEqual(a, b)
		})
}

// wakeOwner lets an instance see what was requested for it, though it may no longer want that.
func (s *networking) wakeOwner(o api.Object) {
	if owner := o.Head().Metadata.Owner; owner != nil && owner.Kind == kindInstance && s.automatic != nil {
		s.automatic.Wake(tenant(o), owner.Name)
	}
}

func (s *networking) claimChanged(c claims.Claim) {
	if c.Of.Kind == kindPool {
		s.wake(c.Of.Key())
		s.wakeLine()
	}
	for _, p := range []claims.Party{c.Of, c.Holder} {
		if p.Kind == kindInstance && s.gone(p) {
			s.orphans.suspect(p)
		}
	}
}

package networking

import (
	"context"
	"slices"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/networking/internal/claims"
)

// Beside these, each resource's key is a topic that fires when it changes.
const (
	classesTopic = "classes"
	// poolsTopic fires when a pool starts or stops giving out addresses.
	poolsTopic = "pools"
)

func namesTopic(kind, tenant string) string       { return "names " + kind + " " + tenant }
func askedTopic(tenant string) string             { return "asked " + tenant }
func endpointsTopic(tenant, subnet string) string { return "endpoints " + path(tenant, subnet) }
func inForceTopic(host string) string             { return "in force " + host }

func path(tenant, name string) string { return tenant + "/" + name }

type indexes struct {
	// names lists a tenant's resources, by kind token.
	names    map[string]func(tenant string) []string
	defaults *eventlog.Index[*api.NetworkClass]
	// subnets are by network, and endpoints that forward by subnet.
	subnets   *eventlog.Index[*api.Subnet]
	endpoints *eventlog.Index[*api.ExternalIPAttachment]
	// These two are by the address that the spec asks for.
	askingInstances *eventlog.Index[*api.Instance]
	askingEndpoints *eventlog.Index[*api.ExternalIPAttachment]
	// These two are by their owner's uid.
	ownedAddresses   *eventlog.Index[*api.ExternalIP]
	ownedAttachments *eventlog.Index[*api.ExternalIPAttachment]
}

const defaultTerm = "default"

func (s *networking) index(ctx context.Context) {
	s.names = map[string]func(string) []string{}
	indexNames[*api.NetworkClass](ctx, s)
	indexNames[*api.VirtualNetwork](ctx, s)
	indexNames[*api.Subnet](ctx, s)
	indexNames[*api.SecurityGroup](ctx, s)
	indexNames[*api.ExternalIPPool](ctx, s)
	indexNames[*api.ExternalIP](ctx, s)
	indexNames[*api.Instance](ctx, s)
	s.defaults = eventlog.NewIndex(ctx, s.Log, func(c *api.NetworkClass) []string {
		if !c.Spec.Default || resource.Deleting(c) {
			return nil
		}
		return []string{defaultTerm}
	})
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
	s.ownedAddresses = eventlog.NewIndex(ctx, s.Log, byOwner[*api.ExternalIP])
	s.ownedAttachments = eventlog.NewIndex(ctx, s.Log, byOwner[*api.ExternalIPAttachment])
}

func byOwner[T api.Object](o T) []string {
	if owner := o.Head().Metadata.Owner; owner != nil {
		return []string{owner.UID}
	}
	return nil
}

// indexNames lists names only while they are few enough to help in a message.
func indexNames[T api.Object](ctx context.Context, s *networking) {
	const few = 8
	index := eventlog.NewIndex(ctx, s.Log, func(o T) []string { return []string{tenant(o)} })
	s.names[resource.KeyFor[T]("", "").Kind] = func(tenant string) (names []string) {
		if index.Count(tenant) <= few {
			for _, o := range index.Get(tenant) {
				names = append(names, nameOf(o))
			}
		}
		slices.Sort(names)
		return names
	}
}

func askedTerm(tenant, subnet, address string) string { return path(tenant, subnet) + "/" + address }

func askedByInstance(i *api.Instance) (terms []string) {
	if i == nil || resource.Deleting(i) {
		return nil
	}
	for _, a := range i.Spec.NetworkAttachments {
		if a.Address != "" {
			terms = append(terms, askedTerm(tenant(i), a.Subnet, a.Address))
		}
	}
	return terms
}

func askedByEndpoint(a *api.ExternalIPAttachment) []string {
	if a == nil || resource.Deleting(a) || a.Spec.Endpoint == nil {
		return nil
	}
	return []string{askedTerm(tenant(a), a.Spec.Endpoint.Subnet, a.Spec.Endpoint.Address)}
}

// watch turns changes into topics.
func (s *networking) watch(ctx context.Context) {
	for _, kind := range api.Kinds() {
		if s.loops[kind.Token()] != nil {
			s.Log.WatchEntries(ctx, kind, s.entryChanged)
		}
	}
	eventlog.Watch(ctx, s.Log, func(_, _ *api.NetworkClass) { s.board.Fire(classesTopic) })
	eventlog.Watch(ctx, s.Log, s.subnetChanged)
	eventlog.Watch(ctx, s.Log, func(old, now *api.ExternalIPPool) {
		if old == nil || now == nil || old.Status.Phase != now.Status.Phase {
			s.board.Fire(poolsTopic)
		}
	})
	eventlog.Watch(ctx, s.Log, func(old, now *api.ExternalIP) {
		if s.line.update(old, now) {
			s.wakeLine()
		}
	})
	eventlog.Watch(ctx, s.Log, func(old, now *api.Instance) {
		if len(askedByInstance(old)) > len(askedByInstance(now)) {
			s.board.Fire(askedTopic(tenant(old)))
		}
		if now == nil {
			s.orphans.suspect(claims.PartyOf(old))
		}
	})
	eventlog.Watch(ctx, s.Log, func(old, now *api.ExternalIPAttachment) {
		if len(askedByEndpoint(old)) > len(askedByEndpoint(now)) {
			s.board.Fire(askedTopic(tenant(old)))
		}
		for _, a := range []*api.ExternalIPAttachment{old, now} {
			if a != nil && a.Spec.Endpoint != nil && a.Status.TargetAddress != "" {
				s.board.Fire(endpointsTopic(tenant(a), a.Spec.Endpoint.Subnet))
			}
		}
	})
}

func (s *networking) entryChanged(old, now *eventlog.Entry) {
	s.board.Fire(now.Key.String())
	if old.Exists() != now.Exists() {
		s.board.Fire(namesTopic(now.Key.Kind, now.Key.Tenant))
	}
	if !now.Exists() {
		s.board.Forget(now.Key)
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

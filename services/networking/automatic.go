package networking

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

const requestTimeout = 30 * time.Second

// planAutomatic requests what spec.autoExternalIP asks for. The janitor deletes it with the instance.
func (s *networking) planAutomatic(i *api.Instance) []reconcile.Step[*api.Instance] {
	switch {
	case resource.Deleting(i):
		return nil
	case !i.Spec.AutoExternalIP:
		return []reconcile.Step[*api.Instance]{{Name: "give up the external address", Done: s.hasNoExternal, Run: s.giveUpExternal}}
	}
	return []reconcile.Step[*api.Instance]{
		{Name: "request an external address", Condition: api.ConditionExternalAddressReady, Run: s.requestExternal},
	}
}

// ownExternal gives what was requested for the instance, the attachment before its address.
func (s *networking) ownExternal(i *api.Instance) (own []api.Object) {
	for _, a := range s.ownedAttachments.Get(uid(i)) {
		own = append(own, a)
	}
	for _, e := range s.ownedAddresses.Get(uid(i)) {
		own = append(own, e)
	}
	return own
}

func (s *networking) hasNoExternal(i *api.Instance) bool {
	return len(s.ownExternal(i)) == 0 && i.Status.Condition(api.ConditionExternalAddressReady).Status == ""
}

// giveUpExternal follows autoExternalIP being turned off. The address's deletion waits for the attachment's by itself.
func (s *networking) giveUpExternal(ctx context.Context, i *api.Instance) reconcile.Result {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for _, o := range slices.DeleteFunc(s.ownExternal(i), resource.Deleting) {
		how := events.DeletionRequest{Metadata: events.Preconditions{UID: uid(o)}}
		_, err := client.New(s.NATS, api.Fleet).For(tenant(i)).Delete(ctx, api.KindOf(o), nameOf(o), how, client.WithSource("/metalbus/"+service.Networking))
		if err != nil && !client.HasCode(err, events.CodeNotFound) && !client.HasCode(err, events.CodeConflict) {
			return reconcile.Error(err)
		}
	}
	resource.RemoveCondition(i, api.ConditionExternalAddressReady)
	return reconcile.Next()
}

func (s *networking) requestExternal(ctx context.Context, i *api.Instance) reconcile.Result {
	if i.Status.ExternalAddress != "" {
		return reconcile.Done("Forwarding", "%s forwards to the primary address", i.Status.ExternalAddress)
	}
	// One that waits for a host must not take an address from one that has a host.
	s.book.AwaitHolder(s.automatic.Reader(i), uid(i))
	if i.Status.Host == nil || !s.hasAddresses(i) {
		return reconcile.Waiting("WaitingForHost", "an external address is requested once the instance has a host and its private addresses")
	}
	address, err := automatic(ctx, s, i, s.ownedAddresses, func() (*api.ExternalIP, error) {
		pool, err := s.poolFor(i)
		return &api.ExternalIP{Spec: api.ExternalIPSpec{Pool: pool}}, err
	})
	if err != nil {
		return resultOf(err)
	}
	attachment, err := automatic(ctx, s, i, s.ownedAttachments, func() (*api.ExternalIPAttachment, error) {
		return &api.ExternalIPAttachment{Spec: api.ExternalIPAttachmentSpec{ExternalIP: nameOf(address), Instance: nameOf(i)}}, nil
	})
	if err != nil {
		return resultOf(err)
	}
	// Until the address has a user, the attachment has only the address to wait for.
	var awaited api.Object = attachment
	if address.Status.UsedBy == nil || !address.Status.IsTrue(api.ConditionReady) {
		awaited = address
	}
	if c := awaited.Common().Condition(api.ConditionReady); c.Status == api.False {
		return reconcile.Waiting(c.Reason, "%s %q: %s", api.KindOf(awaited).Name, nameOf(awaited), c.Message)
	}
	return reconcile.Waiting("Requested", "the external address is being set up")
}

func (s *networking) hasAddresses(i *api.Instance) bool {
	return i.Status.AttachmentsDeferred != 0 || !slices.Contains(s.draftOf(i, nil).claims, nil)
}

// automatic returns the instance's own T, and requests it if there is none.
// Its name comes from the uid, so a repeated request makes no second one, and
// it steps over a name that someone else has used.
func automatic[T api.Object](ctx context.Context, s *networking, i *api.Instance, owned *eventlog.Index[T], draft func() (T, error)) (T, error) {
	name := "auto-" + uid(i)
	if own := owned.Get(uid(i)); len(own) > 0 {
		name = nameOf(slices.MinFunc(own, resource.ByAge))
	}
	for n := 2; ; n++ {
		o, exists := eventlog.Follow[T](s.automatic.Reader(i), tenant(i), name)
		if !exists {
			break
		}
		if slices.Contains(resource.OwnerUID(o), uid(i)) {
			return o, nil
		}
		name = fmt.Sprintf("auto-%s-%d", uid(i), n)
	}
	o, err := draft()
	if err != nil {
		return o, err
	}
	owner := resource.RefOf(i)
	o.Head().Metadata = api.Metadata{Name: name, Tenant: tenant(i), Owner: &owner}
	if err := s.request(ctx, i, o); err != nil {
		return o, err
	}
	if _, err := s.Log.Read(ctx, resource.KeyFor[T](tenant(i), name)); err != nil {
		return o, err
	}
	return o, errNotYet // its arrival in the view has woken the instance
}

func (s *networking) request(ctx context.Context, i *api.Instance, o api.Object) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	trace := s.Log.Peek(resource.KeyOf(i)).Cause.TraceParent
	_, err := client.New(s.NATS, api.Fleet).For(tenant(i)).Apply(ctx, o, client.WithSource("/metalbus/"+service.Networking), client.WithTraceParent(trace))
	kind := api.KindOf(o).Name
	var rejected *client.RejectedError
	switch {
	case err == nil:
		return nil
	case !errors.As(err, &rejected) || len(rejected.Errors) == 0:
		return &obstacle{reason: "RequestUnanswered", message: "the api service has not answered the request for an " + kind, cause: err}
	}
	reason := "RequestRejected"
	if client.HasCode(err, events.CodeQuotaExceeded) {
		reason = string(events.CodeQuotaExceeded)
	}
	return &obstacle{reason: reason, message: fmt.Sprintf("it cannot get an %s: %s", kind, rejected.Errors[0].Message), cause: err}
}

// poolFor names a pool only where some would not reach the instance's network.
func (s *networking) poolFor(i *api.Instance) (string, error) {
	held := s.addressClaims(i) // they all have one manager
	if len(held) == 0 {
		return "", errNotYet
	}
	sub, err := s.claimedSubnet(s.automatic.Reader(i), held[0])
	if err != nil {
		return "", err
	}
	m := sub.network.route.main()
	if _, err := translationsOf(m); err != nil {
		return "", err
	}
	all := s.openPools(s.automatic.Reader(i))
	fitting := slices.DeleteFunc(slices.Clone(all), func(pool *api.ExternalIPPool) bool {
		r, err := s.pinnedRoute(pool)
		return err != nil || r.main() != m
	})
	switch len(fitting) {
	case 0:
		return "", waiting("NoPool", "the operator has no ExternalIPPool that is ready for the manager %q", m.Name)
	case len(all):
		return "", nil
	}
	return nameOf(slices.MaxFunc(fitting, func(a, b *api.ExternalIPPool) int { return cmp.Compare(s.free(a), s.free(b)) })), nil
}

package networking

import (
	"context"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/networking/internal/calls"
)

// network is a VirtualNetwork that has claimed its class, as its managers see it.
type network struct {
	fabric.Network
	key   resource.Key
	route route
}

func (s *networking) networkOf(n *api.VirtualNetwork) (network, error) {
	cidr, err := parsePrefix("spec.ipv4CIDR", n.Spec.IPv4CIDR)
	if err != nil {
		return network{}, err
	}
	r, err := s.pinnedRoute(n)
	net := fabric.Network{ID: uid(n), CIDR: cidr, CIDR6: range6(n.Status.IPv6CIDR), Routed: n.Status.IPv6Pool != ""}
	if err == nil && r.namer() != nil {
		net.Domain = nameOf(n) + ".internal"
	}
	return network{Network: net, key: resource.KeyOf(n), route: r}, err
}

func (s *networking) networkNamed(tenant, name string) (network, error) {
	n, err := claimedOne[*api.VirtualNetwork](s, tenant, name)
	if err != nil {
		return network{}, err
	}
	return s.networkOf(n)
}

func (s *networking) claimForNetwork(ctx context.Context, n *api.VirtualNetwork) error {
	if _, err := parsePrefix("spec.ipv4CIDR", n.Spec.IPv4CIDR); err != nil {
		return err
	}
	class, _, err := s.chooseClass(n, n.Spec.NetworkClass)
	if err != nil {
		return err
	}
	return s.use(ctx, n, class)
}

func (s *networking) buildNetwork(ctx context.Context, n *api.VirtualNetwork) error {
	net, err := s.networkOf(n)
	if err != nil {
		return err
	}
	return s.ensure(ctx, n, "build the network", calls.Network, net.Network,
		func(ctx context.Context) error { return net.route.main().Driver.EnsureNetwork(ctx, net.Network) })
}

func (s *networking) reportNetwork(ctx context.Context, n *api.VirtualNetwork) reconcile.Result {
	r, err := s.pinnedRoute(n)
	if err != nil {
		return resultOf(err)
	}
	n.Status.NetworkClass = r.class
	reportIsolation(n, r)
	if err := s.dropUnwanted6(ctx, n, kindPool, n.Spec.IPv6CIDR, n.Status.IPv6CIDR); err != nil {
		return resultOf(err)
	}
	if n.Spec.IPv6CIDR != "" && n.Status.IPv6CIDR == "" {
		return pinned(s.pinNetwork6(ctx, n, r))
	}
	return reconcile.Done("Built", "the network is in place")
}

func (s *networking) removeNetwork(ctx context.Context, n *api.VirtualNetwork) error {
	net, err := s.networkOf(n)
	if err != nil {
		return err
	}
	err = s.undo(ctx, n, "remove the network", func(ctx context.Context) error {
		return net.route.main().Driver.RemoveNetwork(ctx, net.ID)
	})
	if c, routed := s.book.Find(uid(n), kindPool, slotIPv6); routed && err == nil {
		return s.putToRest(ctx, range6(c.Item).Addr().String(), c)
	}
	return err
}

package networking

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/networking/internal/claims"
)

// itemNAT is the claim on a network that its one NAT gateway holds.
const itemNAT = "nat"

// claimNAT comes before the claim on the address, so a second gateway ties up none.
func (s *networking) claimNAT(ctx context.Context, g *api.NATGateway) error {
	const field = "spec.virtualNetwork"
	n, err := findReady[*api.VirtualNetwork](s, g, field, g.Spec.VirtualNetwork)
	if err != nil {
		return err
	}
	r, err := s.pinnedRoute(n)
	if err != nil {
		return err
	}
	m, err := r.needFabric("a NATGateway")
	if err != nil {
		return err
	}
	if _, err := translationsOf(m); err != nil {
		return err
	}
	c := claims.Claim{Of: claims.PartyOf(n), Item: itemNAT, Holder: claims.PartyOf(g)}
	return s.takeAlone(ctx, g, c, "AlreadyAttached", fmt.Sprintf("%s: %q can have one NAT gateway, and has", field, nameOf(n)))
}

func (s *networking) buildNAT(ctx context.Context, g *api.NATGateway) reconcile.Result {
	net, err := s.networkNamed(tenant(g), g.Spec.VirtualNetwork)
	if err != nil {
		return resultOf(err)
	}
	address, err := s.translate(ctx, g, net, net.key, netip.Addr{})
	if err != nil {
		return resultOf(err)
	}
	g.Status.ExternalAddress = address.String()
	return reconcile.Done("Translating", "outbound traffic has the source address %s", address)
}

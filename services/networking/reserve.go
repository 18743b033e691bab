package networking

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/networking/internal/claims"
)

// place is where one of an instance's attachments is to be.
type place struct {
	subnet
	traits fabric.Traits
}

// sitePicks is true if the address is not Metalbus's to choose.
func (p place) sitePicks() bool { return p.traits.SiteAddresses && p.DHCP }

func attachmentField(slot int) string { return fmt.Sprintf("spec.networkAttachments[%d]", slot) }

// placesOf resolves and checks all of an instance's attachments, and claims nothing.
func (s *networking) placesOf(i *api.Instance) ([]place, error) {
	var places []place
	for slot, a := range i.Spec.NetworkAttachments {
		p, err := s.placeOf(i, slot)
		if err != nil {
			return nil, err
		}
		places = append(places, p)
		field := attachmentField(slot)
		if first, own := places[0].network.route.fabric, p.network.route.fabric; own != first {
			return nil, refused("MixedManagers", "%s.subnet: %q has the fabric manager %q and the first subnet %q; all need the same", field, a.Subnet, own.Name, first.Name)
		}
		if a.Address == "" {
			continue
		}
		if p.sitePicks() && i.Spec.Adopt == nil { // an adopted host only says what the site has picked
			return nil, refused("NotSupported", "%s.address: the site's DHCP server picks the addresses of subnet %q", field, a.Subnet)
		}
		if err := checkAddress(field+".address", a.Address, p.subnet); err != nil {
			return nil, err
		}
	}
	return places, nil
}

func (s *networking) placeOf(i *api.Instance, slot int) (place, error) {
	sub, err := s.subnetFor(i, slot, attachmentField(slot)+".subnet", i.Spec.NetworkAttachments[slot].Subnet)
	if err != nil {
		return place{}, err
	}
	m, err := sub.network.route.needFabric("an instance")
	if err != nil {
		return place{}, err
	}
	ports, err := portsOf(m)
	if err != nil {
		return place{}, err
	}
	return place{subnet: sub, traits: ports.Traits()}, nil
}

// subnetFor gives the subnet that who has claimed, whatever its state, or else
// the named one once it is ready.
func (s *networking) subnetFor(who api.Object, slot int, field, name string) (subnet, error) {
	if c, ok := s.book.Find(uid(who), kindSubnet, slot); ok {
		return s.claimedSubnet(s.reader(who), c)
	}
	n, err := findReady[*api.Subnet](s, who, field, name)
	if err != nil {
		return subnet{}, err
	}
	return s.subnetOf(n)
}

func checkAddress(field, text string, sub subnet) error {
	hosts := resource.HostAddresses(sub.CIDR)
	if address, err := netip.ParseAddr(text); err != nil || !hosts.Contains(address) {
		return refused("InvalidAddress", "%s: %q is no host address of subnet %q, which has %s to %s", field, text, sub.party.Name, hosts.From(), hosts.To())
	}
	return nil
}

// lockAddresses is held while an instance's addresses are claimed or released, and
// while a host or a forwarding claims the instance. So neither comes to rest on
// an address that is being given back.
func (s *networking) lockAddresses(instance string) (unlock func()) {
	s.addressLocks.LockKey(instance)
	return func() { _ = s.addressLocks.UnlockKey(instance) } // it cannot fail
}

func (s *networking) hasAddresses(i *api.Instance) bool {
	for slot := range i.Spec.NetworkAttachments {
		if _, ok := s.book.Find(uid(i), kindSubnet, slot); !ok {
			return false
		}
	}
	return true
}

// reserve claims what the instance needs. It claims no address while a subnet is amiss.
func (s *networking) reserve(ctx context.Context, i *api.Instance) error {
	if err := s.book.Settle(ctx); err != nil {
		return err
	}
	places, err := s.placesOf(i)
	if err != nil {
		return err
	}
	groups, amiss := s.groupsOf(i, places)
	for slot, p := range places {
		if _, ok := s.book.Find(uid(i), kindSubnet, slot); !ok {
			if err := s.reserveAddress(ctx, i, slot, p, groups); err != nil {
				return err
			}
		}
	}
	for _, g := range groups {
		if err := s.use(ctx, i, g); err != nil {
			return err
		}
	}
	return amiss
}

// reserveAddress claims the groups in the same write.
func (s *networking) reserveAddress(ctx context.Context, i *api.Instance, slot int, p place, groups []*api.SecurityGroup) error {
	defer s.lockAddresses(uid(i))()
	var uses []claims.Party
	for _, g := range groups {
		if !s.uses(i, g) {
			uses = append(uses, claims.PartyOf(g))
		}
	}
	c := claims.Claim{Of: p.party, Holder: claims.PartyOf(i), Slot: slot, Item: i.Spec.NetworkAttachments[slot].Address}
	field, r := attachmentField(slot), s.reader(i)
	switch {
	case p.sitePicks():
		c.Item = uid(i) + "-" + strconv.Itoa(slot)
		return s.book.Take(ctx, r, c, uses...)
	case c.Item != "":
		return s.takeAlone(ctx, i, c, "AddressInUse", fmt.Sprintf("%s.address: %s is held by", field, c.Item), uses...)
	}
	hosts := itemsOf(resource.HostAddresses(p.CIDR))
	hosts.Skip = func(address string) bool {
		term := askedTerm(tenant(i), p.party.Name, address)
		return s.askingInstances.Count(term)+s.askingEndpoints.Count(term) > 0 &&
			len(s.askingInstances.Follow(r, term))+len(s.askingEndpoints.Follow(r, term)) > 0
	}
	err := s.book.TakeAny(ctx, r, c, hosts, uses...)
	if errors.Is(err, claims.ErrFull) {
		return waiting("SubnetFull", "%s.subnet: %q is full: its %d addresses are all taken or asked for; waiting for one to be freed", field, p.party.Name, hosts.Size)
	}
	return err
}

// groupsOf returns the groups that the instance may use, and what is amiss
// with the first that it may not.
func (s *networking) groupsOf(i *api.Instance, places []place) (groups []*api.SecurityGroup, amiss error) {
	for slot, a := range i.Spec.NetworkAttachments {
		for n, name := range a.SecurityGroups {
			g, err := s.groupFor(i, fmt.Sprintf("%s.securityGroups[%d]", attachmentField(slot), n), name, places[slot].subnet)
			if err == nil {
				groups = append(groups, g)
			} else if amiss == nil {
				amiss = err
			}
		}
	}
	return groups, amiss
}

// groupFor does not ask for Ready, which a group loses with each edit.
func (s *networking) groupFor(i *api.Instance, field, name string, sub subnet) (*api.SecurityGroup, error) {
	g, err := findLasting[*api.SecurityGroup](s, i, field, name)
	if err != nil && (g == nil || !s.uses(i, g)) {
		return nil, err
	}
	if g.Spec.VirtualNetwork != sub.network.key.Name {
		return nil, refused("WrongNetwork", "%s: %q belongs to VirtualNetwork %q, and subnet %q to %q", field, name, g.Spec.VirtualNetwork, sub.party.Name, sub.network.key.Name)
	}
	if !s.claimed(g, kindNetwork) {
		return nil, notReady(g, field)
	}
	return g, nil
}

func (s *networking) uses(i *api.Instance, g *api.SecurityGroup) bool {
	_, ok := s.book.Get(uid(g), uid(i))
	return ok
}

// droppedGroups are the claims on those that neither the spec nor a port has any more.
func (s *networking) droppedGroups(i *api.Instance) []claims.Claim {
	if w := i.Status.Wiring; s.wiredFor(uid(i)) && (w == nil || w.Generation != i.Metadata.Generation) {
		return nil
	}
	return slices.DeleteFunc(s.book.HeldBy(uid(i)), func(c claims.Claim) bool { return c.Of.Kind != kindGroup || namesGroup(i, c.Of.Name) })
}

func (s *networking) noDroppedGroups(i *api.Instance) bool { return len(s.droppedGroups(i)) == 0 }

func (s *networking) releaseDroppedGroups(ctx context.Context, i *api.Instance) error {
	return s.book.Release(ctx, s.droppedGroups(i)...)
}

// addressIn is not valid for a claim on a subnet whose addresses the site picks.
func addressIn(c claims.Claim) netip.Addr {
	address, _ := netip.ParseAddr(c.Item)
	return address
}

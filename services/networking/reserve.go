package networking

import (
	"cmp"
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
		if err := s.checkManagerStays(i, p, field); err != nil {
			return nil, err
		}
		if a.Tagged && (!p.traits.Tags || p.Segment == 0) {
			return nil, refused("NotSupported", "%s.tagged: the manager %q has no tagged subnets", field, p.network.route.fabric.Name)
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

// checkManagerStays refuses a move between managers, which no running host could make.
func (s *networking) checkManagerStays(i *api.Instance, p place, field string) error {
	held := s.addressClaims(i)
	if len(held) == 0 {
		return nil
	}
	sub, err := s.claimedSubnet(s.reader(i), held[0])
	if was, own := sub.network.route.fabric, p.network.route.fabric; err == nil && was != nil && own != was {
		return refused("MixedManagers", "%s.subnet: %q has the fabric manager %q, and the instance cannot leave %q", field, p.party.Name, own.Name, was.Name)
	}
	return err
}

// checkLinks refuses what the host or the manager cannot carry.
func checkLinks(host *api.Host, d draft, places []place) error {
	if d.problem != nil {
		return refused("InterfaceMissing", "%s cannot be put on a host %s", attachmentField(d.problem.Attachment), d.problem.Host)
	}
	for n, link := range d.links {
		limits := resource.LinkLimits{NoBonds: !places[n].traits.Bonds, NoMultiSwitchLACP: !places[n].traits.MultiSwitchLACP}
		if problem := limits.Refuse(host.Status.Interfaces, link); problem != "" {
			return refused("NotSupported", "%s: the manager %q cannot set up %s on a host %s", attachmentField(n), places[n].network.route.fabric.Name, link.Name, problem)
		}
	}
	return nil
}

// checkChange refuses a new link for which the manager would refuse the host's whole wiring.
func checkChange(i *api.Instance, host *api.Host, d draft) error {
	for n, link := range d.links {
		inUse := slices.ContainsFunc(i.Status.NetworkAttachments, func(a api.AttachmentStatus) bool { return resource.ShownLink(a).Equal(link) })
		if !inUse && link.LacksCable(host.Status.Interfaces) {
			return refused("InterfaceMissing", "%s: it is not known where %s is cabled to; the operator can state that in the Host", attachmentField(n), link.Name)
		}
	}
	return nil
}

func (s *networking) placeOf(i *api.Instance, slot int) (place, error) {
	sub, err := s.subnetFor(i, attachmentField(slot)+".subnet", i.Spec.NetworkAttachments[slot].Subnet)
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

// subnetFor gives the named subnet once it is ready, or whatever its state if who has a claim on it.
func (s *networking) subnetFor(who api.Object, field, name string) (subnet, error) {
	for _, c := range s.book.HeldBy(uid(who)) {
		if c.Of.Kind == kindSubnet && c.Of.Name == name {
			return s.claimedSubnet(s.reader(who), c)
		}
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

// reserve claims what the instance needs. It claims no address while a subnet or a link is
// amiss, nor for a change while a group is.
func (s *networking) reserve(ctx context.Context, i *api.Instance, host *api.Host) error {
	if err := s.book.Settle(ctx); err != nil {
		return err
	}
	places, err := s.placesOf(i)
	if err != nil {
		return err
	}
	d := s.draftOf(i, host)
	if err := checkLinks(host, d, places); err != nil {
		return err
	}
	groups, amiss := s.groupsOf(i, places)
	carried := groups
	if s.changes(i, host, d) {
		if err := cmp.Or(amiss, checkChange(i, host, d)); err != nil {
			return err
		}
		carried = nil
	}
	for n, p := range places {
		if d.claims[n] != nil {
			continue
		}
		// A subnet that is being deleted serves the attachments that it has, and takes no more.
		if _, err := findLasting[*api.Subnet](s, i, attachmentField(n)+".subnet", p.party.Name); err != nil {
			return err
		}
		if err := s.reserveAddress(ctx, i, n, p, carried); err != nil {
			return err
		}
	}
	for _, g := range groups {
		if err := s.use(ctx, i, g); err != nil {
			return err
		}
	}
	return amiss
}

// changes reports whether the spec has other attachments than those in force.
func (s *networking) changes(i *api.Instance, host *api.Host, d draft) bool {
	return !resource.ShowsSpec(i, d.links) && s.settled(i, host)
}

// reserveAddress claims an address for the nth attachment, and the groups in the same write.
func (s *networking) reserveAddress(ctx context.Context, i *api.Instance, n int, p place, groups []*api.SecurityGroup) error {
	defer s.lockAddresses(uid(i))()
	var uses []claims.Party
	for _, g := range groups {
		if !s.uses(i, g) {
			uses = append(uses, claims.PartyOf(g))
		}
	}
	c := claims.Claim{Of: p.party, Holder: claims.PartyOf(i), Item: i.Spec.NetworkAttachments[n].Address}
	for _, held := range s.addressClaims(i) {
		c.Slot = held.Slot + 1
	}
	field, r := attachmentField(n), s.reader(i)
	switch {
	case p.sitePicks():
		c.Item = uid(i) + "-" + strconv.Itoa(c.Slot)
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

// addressIn is not valid for a claim on a subnet whose addresses the site picks.
func addressIn(c claims.Claim) netip.Addr {
	address, _ := netip.ParseAddr(c.Item)
	return address
}

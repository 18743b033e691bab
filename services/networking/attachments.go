package networking

import (
	"cmp"
	"slices"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/networking/internal/claims"
)

// An instance's status has the attachments that are in force, and its host is wired from
// those. An edit of the spec replaces them only once all that it asks for is claimed. This
// file tells which attachment of the spec is which of the status, and has which claim.

// addressClaims gives the instance's claims on subnets, in the order of their slots.
func (s *networking) addressClaims(i *api.Instance) []claims.Claim {
	held := slices.DeleteFunc(s.book.HeldBy(uid(i)), func(c claims.Claim) bool { return c.Of.Kind != kindSubnet })
	slices.SortFunc(held, func(a, b claims.Claim) int { return cmp.Or(cmp.Compare(a.Slot, b.Slot), cmp.Compare(a.Item, b.Item)) })
	return held
}

// backs reports whether the claim is that of the attachment in the status.
func backs(c claims.Claim, a api.AttachmentStatus) bool {
	return c.Of.Name == a.Subnet && (c.Item == a.ReservedAddress || a.ReservedAddress == "" && !addressIn(c).IsValid())
}

func (s *networking) claimOf(i *api.Instance, a api.AttachmentStatus) (claims.Claim, bool) {
	for _, c := range s.addressClaims(i) {
		if backs(c, a) {
			return c, true
		}
	}
	return claims.Claim{}, false
}

// matchClaims gives each attachment of the spec its claim, or nil, and the claims that are
// left. An attachment is known by its subnet, never by its position. Among several on one
// subnet, the address that it asks for decides, and then its link.
func matchClaims(i *api.Instance, links []resource.Link, held []claims.Claim) (matched []*claims.Claim, left []claims.Claim) {
	wanted, shown := i.Spec.NetworkAttachments, i.Status.NetworkAttachments
	matched, left = make([]*claims.Claim, len(wanted)), slices.Clone(held)
	for _, fits := range []func(n int, c claims.Claim) bool{
		func(n int, c claims.Claim) bool { return wanted[n].Address == c.Item },
		func(n int, c claims.Claim) bool {
			link := linkOf(i, links, n)
			return slices.ContainsFunc(shown, func(a api.AttachmentStatus) bool {
				return backs(c, a) && (a.Interface == link.Name || resource.ShownLink(a).Ports[0] == link.Ports[0])
			})
		},
		func(_ int, c claims.Claim) bool {
			return slices.ContainsFunc(shown, func(a api.AttachmentStatus) bool { return backs(c, a) })
		},
		func(int, claims.Claim) bool { return true },
	} {
		for n, a := range wanted {
			at := slices.IndexFunc(left, func(c claims.Claim) bool {
				return c.Of.Name == a.Subnet && (a.Address == "" || a.Address == c.Item || !addressIn(c).IsValid()) && fits(n, c)
			})
			if matched[n] == nil && at >= 0 {
				matched[n] = new(left[at])
				left = slices.Delete(left, at, at+1)
			}
		}
	}
	return matched, left
}

// linkOf gives the nth attachment's link, which between two hosts is only what the spec names.
func linkOf(i *api.Instance, links []resource.Link, n int) resource.Link {
	if links != nil {
		return links[n]
	}
	return resource.NamedLink(resource.LinkChooser(i.Spec.NetworkAttachments, n))
}

// draft is the spec's attachments as far as they can be placed now.
type draft struct {
	// links is nil without a host, and with a problem.
	links   []resource.Link
	problem *resource.LinkProblem
	claims  []*claims.Claim
	// spare are the claims that the spec has no use for.
	spare []claims.Claim
}

func (s *networking) draftOf(i *api.Instance, host *api.Host) (d draft) {
	if host != nil {
		d.links, d.problem = resource.LinksOf(i, host)
	}
	d.claims, d.spare = matchClaims(i, d.links, s.addressClaims(i))
	return d
}

func (d draft) complete() bool { return d.links != nil && !slices.Contains(d.claims, nil) }

// settled reports whether the status has attachments that the host can be wired from.
func (s *networking) settled(i *api.Instance, host *api.Host) bool {
	shown := i.Status.NetworkAttachments
	if host == nil || len(shown) == 0 {
		return false
	}
	wiredHere := i.Status.Wiring != nil && i.Status.Wiring.Host == nameOf(host) // a card may have been replaced since
	return !slices.ContainsFunc(shown, func(a api.AttachmentStatus) bool {
		_, claimed := s.claimOf(i, a)
		return !claimed || a.Enforcement == "" || a.MAC == "" || !wiredHere && !hasMAC(host, a.MAC)
	})
}

func hasMAC(h *api.Host, mac string) bool {
	return slices.ContainsFunc(h.Status.Interfaces, func(port api.Interface) bool { return port.MAC == mac })
}

// statusOf describes the draft's attachments.
func (s *networking) statusOf(r *eventlog.Reader, i *api.Instance, host *api.Host, d draft) []api.AttachmentStatus {
	var all []api.AttachmentStatus
	for n, wanted := range i.Spec.NetworkAttachments {
		a := api.AttachmentStatus{Subnet: wanted.Subnet, Interface: linkOf(i, d.links, n).Name, Primary: n == primarySlot(i), SecurityGroups: wanted.SecurityGroups}
		if d.links != nil {
			resource.ShowLink(&a, d.links[n], host.Status.Interfaces)
		}
		if c := d.claims[n]; c != nil {
			s.showClaim(r, i, &a, *c, wanted.Tagged)
		}
		all = append(all, a)
	}
	return all
}

// showClaim fills in what follows from an attachment's claim on its subnet.
func (s *networking) showClaim(r *eventlog.Reader, i *api.Instance, a *api.AttachmentStatus, c claims.Claim, tagged bool) {
	address := addressIn(c)
	if address.IsValid() {
		a.ReservedAddress = address.String()
	}
	sub, err := s.claimedSubnet(r, c)
	if err != nil {
		return // the step that reserves reports it
	}
	if traits, attaches := sub.network.route.traits(); attaches {
		a.Enforcement = string(cmp.Or(traits.Enforcement, fabric.Nowhere))
	}
	if tagged {
		a.VLAN = sub.Segment
	}
	if six := sub.Address6(address); six.IsValid() {
		a.IPv6Address = six.String()
	}
	if domain := sub.Network.Domain; domain != "" {
		a.DNSName = nameOf(i) + "." + domain
	}
}

// carryOver keeps what is known of the attachments that stay, and marks those that the
// config drive lacks. edited is true if the spec has changed under a settled status.
func carryOver(i *api.Instance, next []api.AttachmentStatus, edited bool) {
	for n := range next {
		a := &next[n]
		sameAddress := func(was api.AttachmentStatus) bool {
			return was.Subnet == a.Subnet && was.ReservedAddress == a.ReservedAddress
		}
		at := slices.IndexFunc(i.Status.NetworkAttachments, func(was api.AttachmentStatus) bool {
			return sameAddress(was) && was.VLAN == a.VLAN && resource.ShownLink(was).Equal(resource.ShownLink(*a))
		})
		switch {
		case at >= 0:
			a.Address, a.AddedToInstall = i.Status.NetworkAttachments[at].Address, i.Status.NetworkAttachments[at].AddedToInstall
		case edited:
			a.AddedToInstall = installOnDisk(i)
			// It has moved to another link, and keeps its address and what forwards to it.
			if at := slices.IndexFunc(i.Status.NetworkAttachments, sameAddress); at >= 0 && a.ReservedAddress != "" {
				a.Address = i.Status.NetworkAttachments[at].Address
			}
		case !a.Primary && editedSinceWriting(i):
			a.AddedToInstall = installOnDisk(i)
		}
	}
}

// editedSinceWriting reports whether the config drive may lack an attachment that the status
// has never shown: an install does not wait for those that take all by DHCP.
func editedSinceWriting(i *api.Instance) bool {
	install := i.Status.Install
	return install != nil && install.Generation != 0 && install.Generation < i.Metadata.Generation
}

// installOnDisk gives the serial of the install whose config drive is written, or 0.
func installOnDisk(i *api.Instance) int64 {
	install := cmp.Or(i.Status.Install, &api.Install{})
	switch {
	case install.State == api.InstallPlanned:
		return install.Kept
	case resource.RunsAdopted(i) && (i.Status.Wiring == nil || resource.PortsKept(i)):
		return 0 // until its ports are moved, its attachments say what the system has
	}
	return install.Serial
}

func primarySlot(i *api.Instance) int { return resource.PrimaryOf(i.Spec.NetworkAttachments) }

// primaryClaim gives the primary attachment that is in force, and its claim.
func (s *networking) primaryClaim(i *api.Instance) (api.AttachmentStatus, claims.Claim, bool) {
	for _, a := range i.Status.NetworkAttachments {
		if a.Primary {
			c, ok := s.claimOf(i, a)
			return a, c, ok
		}
	}
	return api.AttachmentStatus{}, claims.Claim{}, false
}

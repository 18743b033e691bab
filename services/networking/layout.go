package networking

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// layout is a wiring in full, and who is to carry it out.
type layout struct {
	// manager is nil if there is none to set the ports.
	manager *fabric.Manager
	wiring  fabric.Wiring
	// groups has the generation of each group in wiring, by uid.
	groups map[string]int64
	// generation is the instance's if wiring has all the attachments and groups of its spec, else 0.
	generation int64
}

// bareWiring has no port on a subnet.
func bareWiring(h *api.Host, asked api.Wiring) fabric.Wiring {
	w := fabric.Wiring{Handover: api.Handover{Host: nameOf(h), Epoch: asked.Epoch}, HostID: h.Status.ExternalID}
	imaged := asked.Mode == api.WiringProvisioning || asked.Mode == api.WiringImaging
	for _, port := range h.Status.Interfaces {
		w.Links = append(w.Links, fabric.Link{Interface: port, OnProvisioning: imaged && port.Provisioning})
	}
	return w
}

func (s *networking) layOut(h *api.Host) (l layout, err error) {
	asked := askedOf(h)
	l.wiring = bareWiring(h, asked)
	if l.manager, err = s.managerFor(h); err != nil || !resource.OnSubnets(asked.Mode) {
		return l, err
	}
	return s.layOutAttachments(h, asked, l)
}

// managerFor gives the manager that is to carry out the wiring that is asked for, or nil.
func (s *networking) managerFor(h *api.Host) (*fabric.Manager, error) {
	if !resource.OnSubnets(askedOf(h).Mode) {
		if m, err := s.lastManager(h); err != nil || m != nil {
			return m, err
		}
		return s.defaultManager(h)
	}
	asking, err := s.instanceAsking(h)
	if err != nil {
		return nil, err
	}
	_, sub, err := s.attachmentOf(h, asking.Instance, asking.attachments[0])
	return sub.network.route.fabric, err
}

// lastManager gives nil if no manager has touched the host, or if the one that
// did is no longer configured and can have left no port on a subnet.
func (s *networking) lastManager(h *api.Host) (*fabric.Manager, error) {
	m, err := lookUp(s.Managers, fabric.RoleFabric, wiredOf(h).Manager)
	if err != nil && wiredOf(h).Owner == nil && len(s.book.HeldBy(hostParty(h).UID)) == 0 {
		err = nil
	}
	return m, err
}

// defaultManager gives nil if there is no default class, or it attaches no hosts.
func (s *networking) defaultManager(h *api.Host) (*fabric.Manager, error) {
	class := s.defaultClass(h)
	if class == nil {
		return nil, nil
	}
	r, err := dispatch(s.Managers, class)
	if _, attaches := r.traits(); err != nil || !attaches {
		return nil, err
	}
	return r.fabric, nil
}

// wiredInstance is an instance, and the attachments that its host is to have.
type wiredInstance struct {
	*api.Instance
	attachments []api.AttachmentStatus
	// asSpecified is false while a change is deferred.
	asSpecified bool
}

// instanceAsking gives the instance that the host is to be wired for, once that
// has all its addresses. Its own status says what errNotYet waits for.
func (s *networking) instanceAsking(h *api.Host) (wiredInstance, error) {
	owner, r := askedOf(h).Owner, s.reader(h)
	r.Await(specTopic(owner.UID))
	s.book.AwaitHolder(r, owner.UID)
	i, ok := eventlog.Get[*api.Instance](s.Log, owner.Tenant, owner.Name)
	if !ok || uid(i) != owner.UID {
		return wiredInstance{}, errNotYet
	}
	d, settled := s.draftOf(i, h), s.settled(i, h)
	// A first hand-over need not wait for the status to be saved, unless leases are told apart by it.
	first := !settled && !slices.ContainsFunc(i.Spec.NetworkAttachments, func(a api.NetworkAttachment) bool { return a.Tagged })
	switch {
	case d.complete() && (first || settled && resource.ShowsSpec(i, d.links)):
		return wiredInstance{Instance: i, attachments: s.statusOf(r, i, h, d), asSpecified: true}, nil
	case settled && (i.Status.AttachmentsDeferred == i.Metadata.Generation || finished(i)):
		return wiredInstance{Instance: i, attachments: i.Status.NetworkAttachments}, nil
	}
	return wiredInstance{}, errNotYet
}

// layOutAttachments rests on claims alone, never on a condition, so nothing
// that flaps keeps a running instance from being wired.
func (s *networking) layOutAttachments(h *api.Host, asked api.Wiring, l layout) (layout, error) {
	i, err := s.instanceAsking(h)
	if err != nil {
		return l, err
	}
	l.groups = map[string]int64{}
	complete := true
	for _, shown := range primaryFirst(i.attachments) {
		a, sub, err := s.attachmentOf(h, i.Instance, shown)
		if err != nil {
			return l, err
		}
		if !s.calls.Tried(s.reader(h), sub.party.Key()) {
			return l, errNotYet
		}
		all, err := s.addRules(h, i.Instance, shown.SecurityGroups, sub, &a, l.groups)
		if err != nil {
			return l, err
		}
		// The agent that writes the image is on the provisioning network too.
		if asked.Mode == api.WiringImaging {
			a.Ingress = nil
		}
		if err := putOnLink(&l.wiring, resource.ShownLink(shown), a); err != nil {
			return l, err
		}
		complete = complete && all
	}
	if !complete && !echoed(h) {
		return l, errNotYet // a host never starts without its egress rules
	}
	if complete && i.asSpecified && !resource.Deleting(i.Instance) {
		l.generation = i.Metadata.Generation
	}
	return l, nil
}

// putOnLink adds an attachment to its link, and makes a bond of that if it is to be one. A
// link with a port on the provisioning network gets none, and stays apart.
func putOnLink(w *fabric.Wiring, link resource.Link, a fabric.Attachment) error {
	holder := func(port string) int {
		return slices.IndexFunc(w.Links, func(l fabric.Link) bool {
			_, has := resource.PortNamed(l.Ports(), port)
			return has
		})
	}
	for _, port := range link.Ports {
		if at := holder(port); at < 0 {
			return refused("InterfaceMissing", "the host has no interface %q any more", port)
		} else if w.Links[at].OnProvisioning {
			return nil
		}
	}
	for _, port := range link.Ports[1:] {
		if bond, at := holder(link.Ports[0]), holder(port); at != bond {
			w.Links[bond].Others = append(w.Links[bond].Others, w.Links[at].Interface)
			w.Links = slices.Delete(w.Links, at, at+1)
		}
	}
	a.Named = true
	for _, earlier := range w.Attachments() {
		a.Named = a.Named && earlier.Subnet.Network.ID != a.Subnet.Network.ID
	}
	l := &w.Links[holder(link.Ports[0])]
	l.Bonding, l.Attachments = link.Mode, append(l.Attachments, a)
	// In an order of their own, so that one's place in the spec changes nothing on the wire.
	slices.SortFunc(l.Attachments, func(a, b fabric.Attachment) int { return cmp.Compare(a.Subnet.Segment, b.Subnet.Segment) })
	return nil
}

// primaryFirst puts first on each network the attachment that the instance's name resolves to there.
func primaryFirst(all []api.AttachmentStatus) []api.AttachmentStatus {
	at := max(0, slices.IndexFunc(all, func(a api.AttachmentStatus) bool { return a.Primary }))
	return slices.Concat(all[at:at+1], all[:at], all[at+1:])
}

func (s *networking) attachmentOf(h *api.Host, i *api.Instance, shown api.AttachmentStatus) (fabric.Attachment, subnet, error) {
	c, ok := s.claimOf(i, shown)
	if !ok {
		return fabric.Attachment{}, subnet{}, errNotYet
	}
	sub, err := s.claimedSubnet(s.reader(h), c)
	if err != nil {
		return fabric.Attachment{}, sub, err
	}
	a := fabric.Attachment{Subnet: sub.Subnet, Tagged: shown.VLAN != 0, Address: addressIn(c), Primary: shown.Primary, Hostname: nameOf(i)}
	for _, endpoint := range s.endpoints.Follow(s.reader(h), path(c.Of.Tenant, c.Of.Name)) {
		if address, err := netip.ParseAddr(endpoint.Status.TargetAddress); err == nil {
			a.Shared = append(a.Shared, address)
		}
	}
	slices.SortFunc(a.Shared, netip.Addr.Compare)
	return a, sub, nil
}

// toNowhere allows nothing. It stands in for egress rules that are not known,
// since having none would let everything out.
var toNowhere = fabric.Rule{Protocol: "all", Peer: netip.PrefixFrom(netip.IPv4Unspecified(), 32)}

// addRules adds those of each group that the attachment names, and reports
// whether the instance has claimed them all. Rules do not wait for the claim,
// so one group replaces another in one step.
func (s *networking) addRules(h *api.Host, i *api.Instance, names []string, sub subnet, a *fabric.Attachment, groups map[string]int64) (all bool, err error) {
	all = true
	missing := false
	for _, name := range names {
		g, ok := eventlog.Follow[*api.SecurityGroup](s.reader(h), tenant(i), name)
		claimed := ok && s.uses(i, g)
		if !ok || !claimed && resource.Deleting(g) || g.Spec.VirtualNetwork != sub.network.key.Name {
			missing = true
			continue
		}
		all, a.Groups = all && claimed, append(a.Groups, uid(g))
		ingress, egress, err := s.rulesOf(s.reader(h), g, sub.network)
		if err != nil {
			return false, fmt.Errorf("SecurityGroup %q: %w", name, err)
		}
		a.Ingress = append(a.Ingress, ingress...)
		a.Egress = append(a.Egress, egress...)
		// An edit may come between two attachments' reads.
		if seen, ok := groups[uid(g)]; !ok || g.Metadata.Generation < seen {
			groups[uid(g)] = g.Metadata.Generation
		}
	}
	if missing && len(a.Egress) == 0 {
		a.Egress = []fabric.Rule{toNowhere}
	}
	return all && !missing, nil
}

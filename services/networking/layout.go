package networking

import (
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
	// generation is the instance's if wiring has all the groups of its spec, else 0.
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
	i, err := s.instanceAsking(h)
	if err != nil {
		return nil, err
	}
	_, sub, err := s.attachmentOf(h, i, 0)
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

// instanceAsking gives the instance that the host is to be wired for, once that
// has all its addresses. Its own status says what errNotYet waits for.
func (s *networking) instanceAsking(h *api.Host) (*api.Instance, error) {
	owner, r := askedOf(h).Owner, s.reader(h)
	r.Await(specTopic(owner.UID))
	s.book.AwaitHolder(r, owner.UID)
	i, ok := eventlog.Get[*api.Instance](s.Log, owner.Tenant, owner.Name)
	if !ok || uid(i) != owner.UID || !s.hasAddresses(i) {
		return nil, errNotYet
	}
	return i, nil
}

// layOutAttachments rests on claims alone, never on a condition, so nothing
// that flaps keeps a running instance from being wired.
func (s *networking) layOutAttachments(h *api.Host, asked api.Wiring, l layout) (layout, error) {
	i, err := s.instanceAsking(h)
	if err != nil {
		return l, err
	}
	if len(asked.Interfaces) != len(i.Spec.NetworkAttachments) {
		return l, refused("InterfaceMissing", "the wiring names %d interfaces for %d attachments", len(asked.Interfaces), len(i.Spec.NetworkAttachments))
	}
	l.groups = map[string]int64{}
	complete := true
	for slot, name := range asked.Interfaces {
		a, sub, err := s.attachmentOf(h, i, slot)
		if err != nil {
			return l, err
		}
		if !s.calls.Tried(s.reader(h), sub.party.Key()) {
			return l, errNotYet
		}
		all, err := s.addRules(h, i, slot, sub, a, l.groups)
		if err != nil {
			return l, err
		}
		// The agent that writes the image is on the provisioning network too.
		if asked.Mode == api.WiringImaging {
			a.Ingress = nil
		}
		n := interfaceIndex(h, name)
		if n < 0 {
			return l, refused("InterfaceMissing", "the host has no interface %q any more", name)
		}
		if port := &l.wiring.Links[n]; !port.OnProvisioning {
			port.Attachments = []fabric.Attachment{*a}
		}
		complete = complete && all
	}
	if !complete && !echoed(h) {
		return l, errNotYet // a host never starts without its egress rules
	}
	if complete && !resource.Deleting(i) {
		l.generation = i.Metadata.Generation
	}
	return l, nil
}

func (s *networking) attachmentOf(h *api.Host, i *api.Instance, slot int) (*fabric.Attachment, subnet, error) {
	c, ok := s.book.Find(uid(i), kindSubnet, slot)
	if !ok {
		return nil, subnet{}, errNotYet
	}
	sub, err := s.claimedSubnet(s.reader(h), c)
	if err != nil {
		return nil, sub, err
	}
	a := &fabric.Attachment{Subnet: sub.Subnet, Address: addressIn(c), Primary: slot == primarySlot(i), Hostname: nameOf(i)}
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
func (s *networking) addRules(h *api.Host, i *api.Instance, slot int, sub subnet, a *fabric.Attachment, groups map[string]int64) (all bool, err error) {
	all = true
	missing := false
	for _, name := range i.Spec.NetworkAttachments[slot].SecurityGroups {
		g, ok := eventlog.Follow[*api.SecurityGroup](s.reader(h), tenant(i), name)
		claimed := ok && s.uses(i, g)
		if !ok || !claimed && resource.Deleting(g) || g.Spec.VirtualNetwork != sub.network.key.Name {
			missing = true
			continue
		}
		all = all && claimed
		rules, err := fabricRules(slices.Concat(g.Spec.Ingress, g.Spec.Egress))
		if err != nil {
			return false, fmt.Errorf("SecurityGroup %q: %w", name, err)
		}
		a.Ingress = append(a.Ingress, rules[:len(g.Spec.Ingress)]...)
		a.Egress = append(a.Egress, rules[len(g.Spec.Ingress):]...)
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

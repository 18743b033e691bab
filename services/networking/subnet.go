package networking

import (
	"context"
	"encoding/hex"
	"errors"
	"net/netip"
	"strconv"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/networking/internal/calls"
	"github.com/metalbus/metalbus/services/networking/internal/claims"
)

// subnet is a Subnet that has claimed its range, as its managers see it.
type subnet struct {
	fabric.Subnet
	party   claims.Party
	network network
}

// subnetOf gives the subnet as its users see it: with IPv6 only once that is built.
func (s *networking) subnetOf(n *api.Subnet) (subnet, error) {
	if n.Status.IPv6Gateway == "" {
		return s.subnetWith(n, netip.Prefix{})
	}
	return s.wholeSubnet(n)
}

func (s *networking) wholeSubnet(n *api.Subnet) (subnet, error) {
	return s.subnetWith(n, range6(n.Status.IPv6CIDR))
}

func (s *networking) subnetWith(n *api.Subnet, cidr6 netip.Prefix) (subnet, error) {
	cidr, err := parsePrefix("spec.ipv4CIDR", n.Spec.IPv4CIDR)
	if err != nil {
		return subnet{}, err
	}
	net, err := s.networkNamed(tenant(n), n.Spec.VirtualNetwork)
	if err != nil {
		return subnet{}, err
	}
	sub := fabric.Subnet{ID: uid(n), Network: net.Network, CIDR: cidr, Gateway: resource.Gateway(cidr), DHCP: n.Spec.DHCP == nil || *n.Spec.DHCP}
	sub.CIDR6, sub.Inherited = cidr6, n.Spec.VLAN != 0
	for _, text := range n.Spec.DNSServers {
		server, err := netip.ParseAddr(text)
		if err != nil {
			return subnet{}, refused("InvalidAddress", "spec.dnsServers: %q is no IP address", text)
		}
		if server.Is4() || cidr6.IsValid() {
			sub.DNS = append(sub.DNS, server)
		}
	}
	if namer := net.route.namer(); namer != nil && len(n.Spec.DNSServers) == 0 {
		sub.DNS = namer.Resolvers(sub)
	}
	if c, ok := s.book.Find(uid(n), "", 0); ok {
		sub.Segment, err = strconv.Atoi(c.Item)
	}
	return subnet{Subnet: sub, party: claims.PartyOf(n), network: net}, err
}

// claimedSubnet reads the subnet that a claim is on.
func (s *networking) claimedSubnet(r *eventlog.Reader, c claims.Claim) (subnet, error) {
	r.Await(c.Of.Key())
	n, err := claimedOne[*api.Subnet](s, c.Of.Tenant, c.Of.Name)
	if err != nil {
		return subnet{}, err
	}
	return s.subnetOf(n)
}

func (s *networking) claimRange(ctx context.Context, n *api.Subnet) error {
	const field = "spec.ipv4CIDR"
	cidr, err := parsePrefix(field, n.Spec.IPv4CIDR)
	if err != nil {
		return err
	}
	parent, err := findReady[*api.VirtualNetwork](s, n, "spec.virtualNetwork", n.Spec.VirtualNetwork)
	if err != nil {
		return err
	}
	net, err := s.networkOf(parent)
	if err != nil {
		return err
	}
	if !resource.Inside(cidr, net.CIDR) {
		return refused("OutsideNetwork", "%s: %s does not lie inside VirtualNetwork %q (%s)", field, cidr, nameOf(parent), net.CIDR)
	}
	if err := s.Log.Sync(ctx); err != nil {
		return err
	}
	s.claimingRange.Lock()
	defer s.claimingRange.Unlock()
	if err := s.book.Settle(ctx); err != nil {
		return err
	}
	rangesOf := func(n *api.Subnet) []netip.Prefix {
		if p, err := parsePrefix(field, n.Spec.IPv4CIDR); err == nil && resource.Inside(p, net.CIDR) {
			return []netip.Prefix{p}
		}
		return nil
	}
	if err := checkOverlap(s, field, n, s.subnets.Get(path(tenant(n), n.Spec.VirtualNetwork)), kindNetwork, rangesOf); err != nil {
		return err
	}
	return s.use(ctx, n, parent)
}

// segmenter returns the manager whose numbers the class's subnets take, or nil.
func (r route) segmenter() (*fabric.Manager, fabric.Segments) {
	for _, m := range r.all() {
		if segments, ok := m.Driver.(fabric.Segments); ok {
			if _, last := segments.SegmentRange(); last > 0 {
				return m, segments
			}
		}
	}
	return nil, nil
}

// segmentsOf is what a manager's numbers are claimed from.
func segmentsOf(m *fabric.Manager) claims.Party {
	return claims.Party{Name: m.Name, UID: "segments-" + string(m.Role) + "-" + hex.EncodeToString([]byte(m.Name))}
}

func (s *networking) claimSegment(ctx context.Context, n *api.Subnet) error {
	sub, err := s.subnetOf(n)
	if err != nil || sub.Segment != 0 {
		return err
	}
	m, segments := sub.network.route.segmenter()
	if sub.Inherited {
		return s.claimVLAN(ctx, n, m, segments)
	}
	if m == nil {
		return nil
	}
	var inUse map[int]bool
	err = s.calls.Once(ctx, func(ctx context.Context) (err error) {
		inUse, err = segments.SegmentsInUse(ctx)
		return err
	})
	if err != nil {
		return managerFailed(err, "list the segments in use")
	}
	first, last := segments.SegmentRange()
	err = s.book.TakeAny(ctx, s.reader(n), claims.Claim{Of: segmentsOf(m), Holder: sub.party}, claims.Range{
		Size: last - first + 1,
		Item: func(i int) string { return strconv.Itoa(first + i) },
		Skip: func(item string) bool { n, _ := strconv.Atoi(item); return inUse[n] || n < first || n > last },
	})
	if errors.Is(err, claims.ErrFull) {
		s.reader(n).Await(sweptTopic{})
		return waiting("NoSegmentFree", "every segment (VLAN) of the manager %q is in use: delete a subnet, or ask the operator to widen the range", m.Name)
	}
	return err
}

// claimVLAN takes the one that the operator has chosen, whoever's ports are in it.
func (s *networking) claimVLAN(ctx context.Context, n *api.Subnet, m *fabric.Manager, segments fabric.Segments) error {
	if m == nil {
		return refused("NotSupported", "spec.vlan: the network's manager does not let Metalbus choose VLANs")
	}
	if first, last := segments.SegmentRange(); n.Spec.VLAN < first || n.Spec.VLAN > last {
		return waiting("NoSegmentFree", "spec.vlan: the manager %q has only the VLANs %d to %d: ask the operator to widen the range", m.Name, first, last)
	}
	c := claims.Claim{Of: segmentsOf(m), Holder: claims.PartyOf(n), Item: strconv.Itoa(n.Spec.VLAN)}
	err := s.book.Take(ctx, s.reader(n), c)
	if _, taken := errors.AsType[*claims.TakenError](err); taken { // its holder may be another tenant's
		return waiting("NoSegmentFree", "spec.vlan: another subnet has the VLAN %d", n.Spec.VLAN)
	}
	return err
}

func (s *networking) buildSubnet(ctx context.Context, n *api.Subnet) error {
	sub, err := s.wholeSubnet(n)
	if err != nil {
		return err
	}
	if !s.calls.Tried(s.reader(n), sub.network.key) {
		return errNotYet
	}
	return s.ensure(ctx, n, "build the subnet", calls.Subnet, sub.Subnet, sub.atEachManager(fabric.Networks.EnsureSubnet))
}

func (sub subnet) atEachManager(call func(fabric.Networks, context.Context, fabric.Subnet) error) func(context.Context) error {
	return func(ctx context.Context) error {
		for _, m := range sub.network.route.all() {
			if err := call(m.Driver, ctx, sub.Subnet); err != nil {
				return err
			}
		}
		return nil
	}
}

func (s *networking) reportSubnet(ctx context.Context, n *api.Subnet) reconcile.Result {
	sub, err := s.wholeSubnet(n)
	if err != nil {
		return resultOf(err)
	}
	r := sub.network.route
	n.Status.Gateway, n.Status.Domain, n.Status.DNSServers = sub.Gateway.String(), sub.Network.Domain, nil
	for _, server := range sub.DNS {
		n.Status.DNSServers = append(n.Status.DNSServers, server.String())
	}
	reportIsolation(n, r)
	if err := s.dropUnwanted6(ctx, n, kindNetwork, n.Spec.IPv6CIDR, n.Status.IPv6CIDR); err != nil {
		return resultOf(err)
	}
	if sub.CIDR6.IsValid() {
		n.Status.IPv6Gateway = sub.Gateway6().String()
	} else if n.Spec.IPv6CIDR != "" {
		return pinned(s.pinSubnet6(ctx, n, r))
	}
	if r.namer() == nil {
		return reconcile.Done("Built", "the subnet is in place; the manager %q resolves no names of instances", r.main().Name)
	}
	return reconcile.Done("Built", "the subnet is in place")
}

// removeSubnet has nothing to do if a claim is missing: all are taken before
// the subnet is built, and released after it is removed.
func (s *networking) removeSubnet(ctx context.Context, n *api.Subnet) error {
	sub, err := s.wholeSubnet(n)
	if err != nil {
		return err
	}
	if m, _ := sub.network.route.segmenter(); m != nil && sub.Segment == 0 {
		return nil
	}
	return s.undo(ctx, n, "remove the subnet", sub.atEachManager(fabric.Networks.RemoveSubnet))
}

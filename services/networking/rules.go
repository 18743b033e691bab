package networking

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// rulesOf gives a group's rules as the managers of its network take them. It leaves out
// each that can open nothing there, and so one such rule never keeps the others from a host.
func (s *networking) rulesOf(r *eventlog.Reader, g *api.SecurityGroup, net network) (ingress, egress []fabric.Rule, err error) {
	peer := func(name string) string { return peerID(r, g, name) }
	// Over IPv4 the outside also needs an external address to get in. Over IPv6 only the
	// rules are in its way, so one must name it.
	if ingress, err = expand(g.Spec.Ingress, net, net.CIDR6, peer); err != nil {
		return nil, nil, err
	}
	egress, err = expand(g.Spec.Egress, net, netip.PrefixFrom(netip.IPv6Unspecified(), 0), peer)
	if len(egress) == 0 && len(g.Spec.Egress) > 0 {
		egress = []fabric.Rule{toNowhere}
	}
	return ingress, egress, err
}

// peerID gives "" unless g's network has a group of that name. A rule takes no claim on
// the group, or two that name each other could never be deleted.
func peerID(r *eventlog.Reader, g *api.SecurityGroup, name string) string {
	peer, ok := eventlog.Follow[*api.SecurityGroup](r, tenant(g), name)
	if !ok || peer.Spec.VirtualNetwork != g.Spec.VirtualNetwork {
		return ""
	}
	return uid(peer)
}

// expand gives a rule that names no other end all of IPv4, and unnamed6 if the network has IPv6.
func expand(rules []api.Rule, net network, unnamed6 netip.Prefix, peerID func(name string) string) (all []fabric.Rule, err error) {
	for _, r := range rules {
		rule := fabric.Rule{Protocol: r.Protocol, PortFrom: uint16(r.PortFrom), PortTo: uint16(max(r.PortFrom, r.PortTo))}
		if r.FromGroup != "" {
			if rule.Group = peerID(r.FromGroup); rule.Group != "" && net.route.need(capabilityFromGroup, "") == nil {
				all = append(all, rule)
			}
			continue
		}
		peers := []netip.Prefix{netip.PrefixFrom(netip.IPv4Unspecified(), 0), unnamed6}
		if r.CIDR != "" {
			peer, err := netip.ParsePrefix(r.CIDR)
			if err != nil {
				return nil, refused("InvalidRange", "a rule's cidr: %q is no range such as 10.0.0.0/24", r.CIDR)
			}
			// The network's whole range stands for its hosts, as in the group default. A
			// neighbour's name gives both its addresses, and most programs try IPv6 first.
			if peers = []netip.Prefix{peer.Masked()}; peer.Masked() == net.CIDR {
				peers = append(peers, net.CIDR6)
			}
		}
		for _, rule.Peer = range peers {
			if rule.Peer.Addr().Is4() || net.CIDR6.IsValid() {
				all = append(all, rule)
			}
		}
	}
	return all, nil
}

// rulesByField has a group's rules under names such as spec.ingress[0].
func rulesByField(g *api.SecurityGroup) map[string]api.Rule {
	all := map[string]api.Rule{}
	for side, rules := range map[string][]api.Rule{"ingress": g.Spec.Ingress, "egress": g.Spec.Egress} {
		for i, rule := range rules {
			all[fmt.Sprintf("spec.%s[%d]", side, i)] = rule
		}
	}
	return all
}

// checkRules refuses the first rule that a manager cannot express, and gives the fields that name no group.
func (s *networking) checkRules(g *api.SecurityGroup, r route) (dangling []string, err error) {
	rules := rulesByField(g)
	for _, field := range slices.Sorted(maps.Keys(rules)) {
		switch rule := rules[field]; {
		case rule.FromGroup != "":
			err = r.need(capabilityFromGroup, field+".fromGroup")
			if peerID(s.reader(g), g, rule.FromGroup) == "" {
				dangling = append(dangling, fmt.Sprintf("%s.fromGroup (%s)", field, rule.FromGroup))
			}
		case resource.IsRange6(rule.CIDR):
			err = r.need(capabilityIPv6, field+".cidr")
		}
		if err != nil {
			return nil, err
		}
	}
	return dangling, nil
}

package linux

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

// protocols are those that a rule can name, beside "all", with their numbers.
var protocols = map[string]byte{"icmp": 1, "tcp": 6, "udp": 17}

func isRange(p netip.Prefix) bool { return p.IsValid() && p.Addr().Is4() && p == p.Masked() }

func checkNetwork(n fabric.Network) error {
	if !isRange(n.CIDR) {
		return fmt.Errorf("the network's range %s is not an IPv4 range", n.CIDR)
	}
	return checkID(n.ID)
}

func (s Settings) checkSubnet(subnet fabric.Subnet) error {
	switch network := subnet.Network.CIDR; {
	case !isRange(subnet.CIDR) || !network.Contains(subnet.CIDR.Addr()) || subnet.CIDR.Bits() < network.Bits():
		return fmt.Errorf("the subnet's range %s is not an IPv4 range inside %s", subnet.CIDR, network)
	case !subnet.CIDR.Contains(subnet.Gateway):
		return fmt.Errorf("gateway %s is not in %s", subnet.Gateway, subnet.CIDR)
	case slices.ContainsFunc(subnet.DNS, func(a netip.Addr) bool { return !a.Is4() }):
		return fmt.Errorf("DNS servers %v are not all IPv4", subnet.DNS)
	case s.Switching != nil && !s.Switching.VLANs.Has(subnet.Segment):
		return fmt.Errorf("VLAN %d is outside switching.vlans (%d to %d)", subnet.Segment, s.Switching.VLANs.First, s.Switching.VLANs.Last)
	}
	return errors.Join(checkID(subnet.ID), checkNetwork(subnet.Network))
}

func (s Settings) checkWiring(w fabric.Wiring) error {
	if w.HostID == "" {
		return errors.New("the host has no ID")
	}
	places := map[string]string{}
	for _, p := range w.Links {
		if other, taken := places[s.place(p)]; taken && p.SwitchPort != "" {
			return fmt.Errorf("interfaces %s and %s both name switch port %s", other, p.Name, p.SwitchPort)
		}
		places[s.place(p)] = p.Name
		if p.Untagged() == nil {
			continue
		}
		if err := s.checkAttachment(p.MAC, *p.Untagged()); err != nil {
			return fmt.Errorf("interface %s: %w", p.Name, err)
		}
	}
	return nil
}

// place identifies where a port's cable ends.
func (s Settings) place(p fabric.Link) string {
	if s.Switching == nil {
		return digest(p.SwitchPort)
	}
	return digest(fmt.Sprintf("%q %q", switchKeys(p.SwitchID, p.SwitchName), p.SwitchPort))
}

func (s Settings) checkAttachment(macText string, a fabric.Attachment) error {
	if mac, err := net.ParseMAC(macText); err != nil || len(mac) != 6 || mac[0]&1 != 0 {
		return fmt.Errorf("%q is not the MAC of one Ethernet port", macText)
	}
	for _, address := range append([]netip.Addr{a.Address}, a.Shared...) {
		if !a.Subnet.CIDR.Contains(address) || address == a.Subnet.Gateway {
			return fmt.Errorf("%s is not a host's address in %s", address, a.Subnet.CIDR)
		}
	}
	for _, r := range slices.Concat(a.Ingress, a.Egress) {
		if err := checkRule(r); err != nil {
			return err
		}
	}
	return s.checkSubnet(a.Subnet)
}

func checkRule(r fabric.Rule) error {
	switch {
	case protocols[r.Protocol] == 0 && r.Protocol != "all":
		return fmt.Errorf("a rule's protocol %q is not tcp, udp, icmp or all", r.Protocol)
	case r.PortFrom > r.PortTo || r.PortTo != 0 && r.Protocol != "tcp" && r.Protocol != "udp":
		return fmt.Errorf("a rule for %s cannot have ports %d to %d", r.Protocol, r.PortFrom, r.PortTo)
	case !isRange(r.Peer.Masked()):
		return fmt.Errorf("a rule's peer %s is not an IPv4 range", r.Peer)
	}
	return nil
}

func (s Settings) checkTranslation(t fabric.Translation) error {
	switch {
	case s.Uplink == "":
		return errors.New("external addresses need the setting uplink")
	case !t.External.Is4() || !t.External.IsGlobalUnicast():
		return fmt.Errorf("%s is not an IPv4 unicast address", t.External)
	case t.Target.IsValid() && !t.Network.CIDR.Contains(t.Target):
		return fmt.Errorf("target %s is not in the network %s", t.Target, t.Network.CIDR)
	}
	return errors.Join(checkID(t.ID), checkNetwork(t.Network))
}

// routeFor is what port i reaches through its subnet's gateway. The primary
// reaches everything. Another port reaches the rest of its own network, unless
// that would draw traffic away from the primary or from an earlier port.
func routeFor(ports []fabric.Link, i int) netip.Prefix {
	own := ports[i].Untagged()
	if own.Primary {
		return netip.PrefixFrom(netip.IPv4Unspecified(), 0)
	}
	network := own.Subnet.Network.CIDR
	for j, other := range ports {
		if a := other.Untagged(); a != nil && (a.Primary || j < i) && a.Subnet.Network.CIDR.Overlaps(network) {
			return netip.Prefix{}
		}
	}
	if network == own.Subnet.CIDR || network.Bits() == 0 {
		return netip.Prefix{}
	}
	return network
}

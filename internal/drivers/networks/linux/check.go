package linux

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/switches/leaves"
)

// A stamp, which holds a host's name or a digest for each of a bond's ports, has room for this much.
const (
	maxHostname  = 128
	maxBondPorts = 16
)

func isRange(p netip.Prefix) bool { return p.IsValid() && p.Addr().Is4() && p == p.Masked() }

func isRange6(p netip.Prefix) bool {
	return p.IsValid() && p.Addr().Is6() && !p.Addr().Is4In6() && p == p.Masked()
}

func within(inner, outer netip.Prefix) bool {
	return outer.Contains(inner.Addr()) && inner.Bits() >= outer.Bits()
}

func checkNetwork(n fabric.Network) error {
	switch {
	case !isRange(n.CIDR):
		return fmt.Errorf("the network's range %s is not an IPv4 range", n.CIDR)
	case (n.CIDR6.IsValid() || n.Routed) && (!isRange6(n.CIDR6) || !n.CIDR6.Addr().IsGlobalUnicast()):
		return fmt.Errorf("the network's range %s is not an IPv6 unicast range", n.CIDR6)
	}
	return checkID(n.ID)
}

func (s Settings) checkSubnet(subnet fabric.Subnet) error {
	if s.Switching != nil && !s.Switching.VLANs.Has(subnet.Segment) {
		return fmt.Errorf("VLAN %d is outside switching.vlans (%d to %d)", subnet.Segment, s.Switching.VLANs.First, s.Switching.VLANs.Last)
	}
	return checkAddressing(subnet)
}

func checkAddressing(subnet fabric.Subnet) error {
	switch network := subnet.Network.CIDR; {
	case !isRange(subnet.CIDR) || !within(subnet.CIDR, network):
		return fmt.Errorf("the subnet's range %s is not an IPv4 range inside %s", subnet.CIDR, network)
	case !subnet.CIDR.Contains(subnet.Gateway):
		return fmt.Errorf("gateway %s is not in %s", subnet.Gateway, subnet.CIDR)
	case subnet.CIDR6.IsValid() && (!isRange6(subnet.CIDR6) || subnet.CIDR6.Bits() != 64 || !within(subnet.CIDR6, subnet.Network.CIDR6)):
		return fmt.Errorf("the subnet's range %s is not a /64 inside %s", subnet.CIDR6, subnet.Network.CIDR6)
	case slices.Contains(subnet.DNS, netip.Addr{}):
		return fmt.Errorf("DNS servers %v are not all addresses", subnet.DNS)
	}
	return errors.Join(checkID(subnet.ID), checkNetwork(subnet.Network))
}

// checkWiring leaves to the panel whether the cables and switches can carry it.
func (Settings) checkWiring(w fabric.Wiring) error {
	if w.HostID == "" {
		return errors.New("the host has no ID")
	}
	for l, a := range w.Attachments() {
		if len(l.Others) >= maxBondPorts {
			return fmt.Errorf("interface %s: a bond has at most %d ports", l.Name, maxBondPorts)
		}
		if err := checkAttachment(l.MAC, *a); err != nil {
			return fmt.Errorf("interface %s: %w", l.Name, err)
		}
	}
	return nil
}

// places identify where a link's cables end.
func (s Settings) places(l fabric.Link) (digests []string) {
	if s.Switching == nil {
		return []string{digest(l.SwitchPort)}
	}
	for _, p := range l.Ports() {
		digests = append(digests, digest(leaves.Place(p)))
	}
	return digests
}

func checkAttachment(macText string, a fabric.Attachment) error {
	if mac, err := net.ParseMAC(macText); err != nil || len(mac) != 6 || mac[0]&1 != 0 {
		return fmt.Errorf("%q is not the MAC of one Ethernet port", macText)
	}
	for _, address := range append([]netip.Addr{a.Address}, a.Shared...) {
		if !a.Subnet.CIDR.Contains(address) || address == a.Subnet.Gateway {
			return fmt.Errorf("%s is not a host's address in %s", address, a.Subnet.CIDR)
		}
	}
	if len(a.Hostname) > maxHostname {
		return fmt.Errorf("the host name is longer than %d bytes", maxHostname)
	}
	for _, r := range slices.Concat(a.Ingress, a.Egress) {
		if err := checkRule(r); err != nil {
			return err
		}
	}
	return checkAddressing(a.Subnet)
}

func checkRule(r fabric.Rule) error {
	switch {
	case !slices.Contains([]string{"tcp", "udp", "icmp", "all"}, r.Protocol):
		return fmt.Errorf("a rule's protocol %q is not tcp, udp, icmp or all", r.Protocol)
	case r.PortFrom > r.PortTo || r.PortTo != 0 && r.Protocol != "tcp" && r.Protocol != "udp":
		return fmt.Errorf("a rule for %s cannot have ports %d to %d", r.Protocol, r.PortFrom, r.PortTo)
	case r.Group == "" && !isRange(r.Peer.Masked()) && !isRange6(r.Peer.Masked()):
		return fmt.Errorf("a rule's peer %s is not a range", r.Peer)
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

package fabric

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
)

// The checks here are for a manager that builds on a system which takes whatever it is given.

func isRange4(p netip.Prefix) bool { return p.IsValid() && p.Addr().Is4() && p == p.Masked() }

func isRange6(p netip.Prefix) bool {
	return p.IsValid() && p.Addr().Is6() && !p.Addr().Is4In6() && p == p.Masked()
}

// Within reports whether all of inner lies in outer.
func Within(inner, outer netip.Prefix) bool {
	return outer.Contains(inner.Addr()) && inner.Bits() >= outer.Bits()
}

// Check refuses ranges that no network can have.
func (n Network) Check() error {
	switch {
	case !isRange4(n.CIDR):
		return fmt.Errorf("the network's range %s is not an IPv4 range", n.CIDR)
	case (n.CIDR6.IsValid() || n.Routed) && (!isRange6(n.CIDR6) || !n.CIDR6.Addr().IsGlobalUnicast()):
		return fmt.Errorf("the network's range %s is not an IPv6 unicast range", n.CIDR6)
	}
	return nil
}

// Check refuses ranges and addresses that do not fit together, the network's too.
func (s Subnet) Check() error {
	switch n := s.Network; {
	case !isRange4(s.CIDR) || !Within(s.CIDR, n.CIDR):
		return fmt.Errorf("the subnet's range %s is not an IPv4 range inside %s", s.CIDR, n.CIDR)
	case !s.CIDR.Contains(s.Gateway):
		return fmt.Errorf("gateway %s is not in %s", s.Gateway, s.CIDR)
	case s.CIDR6.IsValid() && (!isRange6(s.CIDR6) || s.CIDR6.Bits() != 64 || !Within(s.CIDR6, n.CIDR6)):
		return fmt.Errorf("the subnet's range %s is not a /64 inside %s", s.CIDR6, n.CIDR6)
	case slices.Contains(s.DNS, netip.Addr{}):
		return fmt.Errorf("DNS servers %v are not all addresses", s.DNS)
	}
	return s.Network.Check()
}

// Check refuses a MAC, address, rule or subnet that cannot be, and any attachment
// that the manager's own check refuses.
func (w Wiring) Check(own func(Link, Attachment) error) error {
	for l, a := range w.Attachments() {
		if err := cmp.Or(a.check(l), own(l, *a)); err != nil {
			return fmt.Errorf("interface %s: %w", l.Name, err)
		}
	}
	return nil
}

func (a Attachment) check(l Link) error {
	if mac, err := net.ParseMAC(l.MAC); err != nil || len(mac) != 6 || mac[0]&1 != 0 {
		return fmt.Errorf("%q is not the MAC of one Ethernet port", l.MAC)
	}
	for _, address := range append([]netip.Addr{a.Address}, a.Shared...) {
		if !a.Subnet.CIDR.Contains(address) || address == a.Subnet.Gateway {
			return fmt.Errorf("%s is not a host's address in %s", address, a.Subnet.CIDR)
		}
	}
	for _, r := range slices.Concat(a.Ingress, a.Egress) {
		switch {
		case !slices.Contains([]string{"tcp", "udp", "icmp", "all"}, r.Protocol):
			return fmt.Errorf("a rule's protocol %q is not tcp, udp, icmp or all", r.Protocol)
		case r.PortFrom > r.PortTo || r.PortTo != 0 && r.Protocol != "tcp" && r.Protocol != "udp":
			return fmt.Errorf("a rule for %s cannot have ports %d to %d", r.Protocol, r.PortFrom, r.PortTo)
		case r.Group == "" && !isRange4(r.Peer.Masked()) && !isRange6(r.Peer.Masked()):
			return errors.New("a rule has neither a range nor a group")
		}
	}
	return a.Subnet.Check()
}

// Check refuses addresses that cannot be translated, and a network that cannot be.
func (t Translation) Check() error {
	switch {
	case !t.External.Is4() || !t.External.IsGlobalUnicast():
		return fmt.Errorf("%s is not an IPv4 unicast address", t.External)
	case t.Target.IsValid() && !t.Network.CIDR.Contains(t.Target):
		return fmt.Errorf("target %s is not in the network %s", t.Target, t.Network.CIDR)
	}
	return t.Network.Check()
}

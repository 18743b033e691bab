package ovn

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

// OVN stores whatever it is given, and passes over what it cannot read. So all that
// goes into a match or an option is checked here.

var (
	plainID   = regexp.MustCompile(`^[0-9A-Za-z-]{1,64}$`)
	plainName = regexp.MustCompile(`^[0-9A-Za-z._-]{0,253}$`)
)

func checkText(form *regexp.Regexp, what string, all ...string) error {
	for _, text := range all {
		if !form.MatchString(text) {
			return fmt.Errorf("%q cannot be %s", text, what)
		}
	}
	return nil
}

func isRange(p netip.Prefix) bool { return p.IsValid() && p == p.Masked() }

func (s site) checkNetwork(n fabric.Network) error {
	switch {
	case !isRange(n.CIDR) || !n.CIDR.Addr().Is4():
		return fmt.Errorf("the network's range %s is not an IPv4 range", n.CIDR)
	case (n.CIDR6.IsValid() || n.Routed) && (!isRange(n.CIDR6) || !n.CIDR6.Addr().Is6()):
		return fmt.Errorf("the network's range %s is not an IPv6 range", n.CIDR6)
	case n.Routed && len(s.uplinks) < 2:
		return errors.New("a routed IPv6 range needs the settings uplink.address6 and uplink.router6")
	case n.Routed && s.uplinks[1].address.Overlaps(n.CIDR6):
		return errOnUplink(n.CIDR6, s.uplinks[1])
	}
	return cmp.Or(checkText(plainID, "an ID", n.ID), checkText(plainName, "a domain", n.Domain))
}

func errOnUplink(public any, u uplink) error {
	return fmt.Errorf("%s is in the uplink's own range %s, where nothing would answer for it: a pool is a range that is routed to %s",
		public, u.address.Masked(), u.address.Addr())
}

func (s site) checkSubnet(subnet fabric.Subnet) error {
	switch n := subnet.Network; {
	case !isRange(subnet.CIDR) || !covers([]netip.Prefix{n.CIDR}, subnet.CIDR):
		return fmt.Errorf("the subnet's range %s is not a range inside %s", subnet.CIDR, n.CIDR)
	case subnet.CIDR6.IsValid() && (!isRange(subnet.CIDR6) || subnet.CIDR6.Bits() != 64 || !covers([]netip.Prefix{n.CIDR6}, subnet.CIDR6)):
		return fmt.Errorf("the subnet's range %s is not a /64 inside the network's IPv6 range", subnet.CIDR6)
	case !subnet.CIDR.Contains(subnet.Gateway):
		return fmt.Errorf("gateway %s is not in %s", subnet.Gateway, subnet.CIDR)
	}
	return cmp.Or(checkText(plainID, "an ID", subnet.ID), s.checkNetwork(subnet.Network))
}

func (s site) checkWiring(w fabric.Wiring) error {
	for link, a := range w.Attachments() {
		if err := s.checkAttachment(link.MAC, *a); err != nil {
			return failed("interface "+link.Name, err)
		}
	}
	return nil
}

func (s site) checkAttachment(macText string, a fabric.Attachment) error {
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
	return cmp.Or(checkText(plainName, "a host's name", a.Hostname), checkText(plainID, "a group's ID", a.Groups...), s.checkSubnet(a.Subnet))
}

func checkRule(r fabric.Rule) error {
	switch {
	case !slices.Contains([]string{"tcp", "udp", "icmp", "all"}, r.Protocol):
		return fmt.Errorf("a rule's protocol %q is not tcp, udp, icmp or all", r.Protocol)
	case r.PortFrom > r.PortTo || r.PortTo != 0 && r.Protocol != "tcp" && r.Protocol != "udp":
		return fmt.Errorf("a rule for %s cannot have ports %d to %d", r.Protocol, r.PortFrom, r.PortTo)
	case r.Group != "":
		return checkText(plainID, "a group's ID", r.Group)
	case !r.Peer.IsValid():
		return errors.New("a rule has neither a range nor a group")
	}
	return nil
}

func (s site) checkTranslation(t fabric.Translation) error {
	switch {
	case !t.External.Is4() || !t.External.IsGlobalUnicast():
		return fmt.Errorf("%s is not an IPv4 unicast address", t.External)
	case s.uplinks[0].address.Contains(t.External):
		return errOnUplink(t.External, s.uplinks[0])
	case t.Target.IsValid() && !t.Network.CIDR.Contains(t.Target):
		return fmt.Errorf("target %s is not in the network %s", t.Target, t.Network.CIDR)
	}
	return cmp.Or(checkText(plainID, "an ID", t.ID), s.checkNetwork(t.Network))
}

package ovs

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

var (
	arp  = etherType(0x0806)
	ipv4 = etherType(0x0800)
	ipv6 = etherType(0x86dd)

	neighbourAdvertisement = icmpv6(136)
)

// neverSent is what no host sends, in any VLAN.
var neverSent = []match{
	// A second tag. The next switch or host would take it for the frame's VLAN, and it
	// hides the rest of the frame from these rules.
	etherType(0x8100), etherType(0x88a8), etherType(0x9100),
	// Answers of DHCP and DHCPv6 servers, and router advertisements.
	ipv4.and(udpTo(68)), ipv6.and(udpTo(546)), icmpv6(134),
	// What Open vSwitch cannot parse has zeros in its fields, although a host may accept it.
	arp.and(arpOperation(0)), ipv4.and(protocol(0)), ipv6.and(protocol(0)), neighbourAdvertisement.and(target(netip.IPv6Unspecified())),
}

// forbidden gives the frames that a port is to drop. It names no address of the host's
// own, so the host may share or move those as it likes.
func forbidden(to fabric.Access) []match {
	if to.Isolated() {
		return nil
	}
	rules := slices.Clone(neverSent)
	if to.VLAN != 0 {
		// The untagged VLAN has no second way in.
		rules = append(rules, tag(to.VLAN))
	}
	for _, vlan := range slices.Sorted(maps.Keys(to.Gateways)) {
		in, gateway := tag(vlan), to.Gateways[vlan]
		if vlan == to.VLAN {
			in = tag(0)
		}
		rules = append(rules, in.and(sourceMAC(gateway.MAC)))
		for _, address := range gateway.Addresses {
			if address.Is4() {
				rules = append(rules, in.and(ipv4, source(address)), in.and(arp, arpSender(address)))
			} else {
				rules = append(rules, in.and(ipv6, source(address)), in.and(neighbourAdvertisement, target(address)))
			}
		}
	}
	return rules
}

package guestnet

import (
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"slices"
)

type object = map[string]any

// document is OpenStack's network_data.json.
type document struct {
	Links    []object `json:"links"`
	Networks []object `json:"networks"`
	Services []object `json:"services"`
	// primaryServices counts those at the start, which are the primary attachment's.
	primaryServices int
}

// NetworkData describes attachments as OpenStack's network_data.json.
func NetworkData(attachments []Attachment) ([]byte, error) {
	d := document{Links: []object{}, Networks: []object{}, Services: []object{}}
	linkOf := map[string]string{}
	for n, a := range attachments {
		if linkOf[a.MAC] == "" {
			tagged := slices.ContainsFunc(attachments, func(b Attachment) bool { return b.MAC == a.MAC && b.VLAN != 0 })
			linkOf[a.MAC] = d.addLink(n, a, tagged)
		}
		link := linkOf[a.MAC]
		if a.VLAN != 0 {
			vlan := fmt.Sprint("vlan", n)
			d.Links = append(d.Links, object{"id": vlan, "type": "vlan", "vlan_link": link, "vlan_id": a.VLAN, "vlan_mac_address": a.MAC})
			link = vlan
		}
		network := object{"id": fmt.Sprint("network", n), "link": link, "network_id": a.SubnetID, "type": "ipv4_dhcp"}
		if !a.DHCP {
			d.setStatic(network, attachments, n, func(a Attachment) Addressing { return a.IPv4 })
		}
		d.Networks = append(d.Networks, network)
		// Static even with DHCP: images differ in whether and when they ask for IPv6.
		if a.IPv6.Address.IsValid() {
			network = object{"id": fmt.Sprint("network", n, "-ipv6"), "link": link, "network_id": a.SubnetID}
			d.setStatic(network, attachments, n, func(a Attachment) Addressing { return a.IPv6 })
			d.Networks = append(d.Networks, network)
		}
	}
	return json.Marshal(d)
}

// addLink adds the port or the bond of attachment n, and returns its id.
func (d *document) addLink(n int, a Attachment, tagged bool) string {
	port := func(id, mac string) object { return object{"id": id, "type": "phy", "ethernet_mac_address": mac} }
	if a.Bond == nil {
		id := fmt.Sprint("port", n)
		link := port(id, a.MAC)
		if tagged {
			// cloud-init names a VLAN after its port, and enp59s0f1np1.101 is too long for Linux.
			link["name"] = id
		}
		d.Links = append(d.Links, link)
		return id
	}
	id, members := fmt.Sprint("bond", n), []string{}
	for m, mac := range a.Bond.MACs {
		members = append(members, fmt.Sprint(id, "-port", m))
		d.Links = append(d.Links, port(members[m], mac))
	}
	d.Links = append(d.Links, object{
		"id": id, "type": "bond", "ethernet_mac_address": a.MAC, "bond_links": members,
		"bond_mode": BondMode(a.Bond), "bond_miimon": 100, "bond_xmit_hash_policy": "layer3+4",
	})
	return id
}

// setStatic gives a network what attachment n has in one address family.
func (d *document) setStatic(network object, attachments []Attachment, n int, family func(Attachment) Addressing) {
	a, own := attachments[n], family(attachments[n])
	network["type"], network["ip_address"], network["netmask"] = "ipv4", own.Address, netmask(own.Subnet)
	if own.Address.Is6() {
		network["type"] = "ipv6"
	}
	network["routes"] = []object{}
	if to := reach(attachments, n, family); to.IsValid() {
		network["routes"] = []object{{"network": to.Addr(), "netmask": netmask(to), "gateway": own.Gateway}}
	}
	// Some of cloud-init's renderers find resolvers only on the network, where
	// its versions look under different keys, and others only at the top.
	var addresses []string
	var services []object
	for _, server := range a.Resolvers {
		if address, err := netip.ParseAddr(server); err != nil || address.Is6() != own.Address.Is6() {
			continue
		}
		service := object{"type": "dns", "address": server}
		if a.Domain != "" {
			service["search"] = []string{a.Domain}
		}
		addresses, services = append(addresses, server), append(services, service)
	}
	if len(services) == 0 {
		return
	}
	network["services"], network["dns_nameservers"] = services, addresses
	if a.Domain != "" {
		network["dns_search"] = []string{a.Domain}
	}
	if a.Primary { // A resolv.conf asks its first server about every name.
		d.Services = slices.Insert(d.Services, d.primaryServices, services...)
		d.primaryServices += len(services)
	} else {
		d.Services = append(d.Services, services...)
	}
}

// reach is what attachment n reaches through its gateway, as DHCP would have it. The
// primary reaches everything. Another reaches the rest of its own network, unless
// that would draw traffic away from the primary or from an earlier one.
func reach(attachments []Attachment, n int, family func(Attachment) Addressing) netip.Prefix {
	own := family(attachments[n])
	if attachments[n].Primary {
		return netip.PrefixFrom(own.Address, 0).Masked()
	}
	for m, other := range attachments {
		if (other.Primary || m < n) && family(other).Network.Overlaps(own.Network) {
			return netip.Prefix{}
		}
	}
	if own.Network == own.Subnet || own.Network.Bits() == 0 {
		return netip.Prefix{}
	}
	return own.Network
}

func netmask(p netip.Prefix) string {
	return net.IP(net.CIDRMask(p.Bits(), p.Addr().BitLen())).String()
}

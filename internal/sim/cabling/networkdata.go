package cabling

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
)

// portPlan is how a booting host sets up one link. A host's plans are those of its
// ports, in order, and then those of its bonds and VLANs.
type portPlan struct {
	dhcp, firmware bool
	static         []addressing
	virtual        *virtualLink
}

// virtualLink is a VLAN if it has a tag, and else a bond.
type virtualLink struct {
	Port
	// lower are the numbers of a bond's ports, or of the link that a VLAN is on.
	lower []int
	tag   uint16
	lacp  bool
}

// addressing is an address, and what comes with it.
type addressing struct {
	address   netip.Prefix
	routes    []route
	resolvers []netip.Addr
	search    []string
}

// route has an unspecified via if its destination is on the link.
type route struct {
	to  netip.Prefix
	via netip.Addr
}

// networkData is the part of OpenStack's network_data.json that a simulated host follows.
type networkData struct {
	Links    []linkEntry    `json:"links"`
	Networks []networkEntry `json:"networks"`
}

type linkEntry struct {
	ID        string   `json:"id"`
	Type      string   `json:"type"`
	MAC       string   `json:"ethernet_mac_address"`
	BondLinks []string `json:"bond_links"`
	BondMode  string   `json:"bond_mode"`
	VLANLink  string   `json:"vlan_link"`
	VLAN      uint16   `json:"vlan_id"`
}

type networkEntry struct {
	Link    string `json:"link"`
	Type    string `json:"type"`
	Address string `json:"ip_address"`
	Netmask string `json:"netmask"`
	Routes  []struct {
		Network string     `json:"network"`
		Netmask string     `json:"netmask"`
		Gateway netip.Addr `json:"gateway"`
	} `json:"routes"`
	Resolvers []netip.Addr `json:"dns_nameservers"`
	Search    []string     `json:"dns_search"`
}

func dhcpEverywhere(ports []Port) []portPlan {
	return slices.Repeat([]portPlan{{dhcp: true}}, len(ports))
}

// planPorts gives a plan for each port. One that the data leaves out gets no address.
func planPorts(ports []Port, text []byte) ([]portPlan, error) {
	var data networkData
	if len(bytes.TrimSpace(text)) > 0 {
		if err := json.Unmarshal(text, &data); err != nil {
			return nil, err
		}
	}
	if len(data.Networks) == 0 {
		return dhcpEverywhere(ports), nil
	}
	plans, numberOf, err := planLinks(ports, data.Links)
	if err != nil {
		return nil, err
	}
	for n, network := range data.Networks {
		i, ok := numberOf[network.Link]
		if !ok {
			return nil, fmt.Errorf("networks[%d].link: no link of that id has one of the host's MACs", n)
		}
		switch network.Type {
		case "ipv4_dhcp":
			plans[i].dhcp = true
		case "ipv4", "ipv6":
			static, err := network.addressing()
			if err != nil {
				return nil, fmt.Errorf("networks[%d].%w", n, err)
			}
			plans[i].static = append(plans[i].static, static)
		}
	}
	return plans, nil
}

// planLinks gives plans without addresses, and the number of each link's by its id.
// Bonds and VLANs get the names that cloud-init gives them.
func planLinks(ports []Port, entries []linkEntry) ([]portPlan, map[string]int, error) {
	plans, numberOf, links := make([]portPlan, len(ports)), map[string]int{}, slices.Clone(ports)
	for _, entry := range entries {
		mac, _ := net.ParseMAC(entry.MAC) // A link without one matches no port.
		if i := slices.IndexFunc(ports, func(p Port) bool { return bytes.Equal(p.hardwareAddr(), mac) }); i >= 0 && entry.Type != "bond" && entry.Type != "vlan" {
			numberOf[entry.ID] = i
		}
	}
	for _, kind := range []string{"bond", "vlan"} {
		below := len(plans)
		for n, entry := range entries {
			if entry.Type != kind {
				continue
			}
			made, ids := &virtualLink{lacp: entry.BondMode == "802.3ad"}, entry.BondLinks
			if kind == "vlan" {
				made.tag, ids = entry.VLAN, []string{entry.VLANLink}
			}
			for _, id := range ids {
				if i, ok := numberOf[id]; ok && i < below {
					made.lower = append(made.lower, i)
				}
			}
			if len(ids) == 0 || len(made.lower) != len(ids) || kind == "vlan" && (made.tag < 1 || made.tag > 4094) {
				return nil, nil, fmt.Errorf("links[%d]: a bond needs ports of the host, and a VLAN needs a port or a bond, and an id from 1 to 4094", n)
			}
			lower := links[made.lower[0]]
			made.Port = Port{Name: fmt.Sprint("bond", len(plans)-below), MAC: lower.MAC}
			if kind == "vlan" {
				made.Name = fmt.Sprint(lower.Name, ".", made.tag)
			} else if mac, err := net.ParseMAC(entry.MAC); err == nil && len(mac) == 6 {
				made.MAC = entry.MAC
			}
			numberOf[entry.ID] = len(plans)
			plans, links = append(plans, portPlan{virtual: made}), append(links, made.Port)
		}
	}
	return plans, numberOf, nil
}

func (n networkEntry) addressing() (addressing, error) {
	address, ok := maskedAddress(n.Address, n.Netmask)
	if !ok {
		return addressing{}, errors.New("ip_address: not an address with a netmask")
	}
	a := addressing{address: address, resolvers: n.Resolvers, search: n.Search}
	for i, r := range n.Routes {
		to, ok := maskedAddress(r.Network, r.Netmask)
		if !ok || r.Gateway.BitLen() != to.Addr().BitLen() {
			return addressing{}, fmt.Errorf("routes[%d]: not a network, a netmask and a gateway", i)
		}
		a.routes = append(a.routes, route{to: to.Masked(), via: r.Gateway})
	}
	return a, nil
}

// maskedAddress reads an address with a netmask, or with a prefix length.
func maskedAddress(address, netmask string) (netip.Prefix, bool) {
	if !strings.Contains(address, "/") {
		mask, _ := netip.ParseAddr(netmask) // One that is not valid has no bits.
		ones, bits := net.IPMask(mask.AsSlice()).Size()
		if bits == 0 {
			return netip.Prefix{}, false
		}
		address = fmt.Sprintf("%s/%d", address, ones)
	}
	prefix, err := netip.ParsePrefix(address)
	return prefix, err == nil
}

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

// portPlan is how a booting host sets up one port.
type portPlan struct {
	dhcp, firmware bool
	static         []addressing
}

// addressing is an address, and the routes that come with it.
type addressing struct {
	address netip.Prefix
	routes  []route
}

// route has an unspecified via if its destination is on the link.
type route struct {
	to  netip.Prefix
	via netip.Addr
}

// networkData is the part of OpenStack's network_data.json that a simulated host follows.
type networkData struct {
	Links []struct {
		ID  string `json:"id"`
		MAC string `json:"ethernet_mac_address"`
	} `json:"links"`
	Networks []networkEntry `json:"networks"`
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
	portOf := map[string]int{}
	for _, link := range data.Links {
		mac, _ := net.ParseMAC(link.MAC) // A link without one matches no port.
		if i := slices.IndexFunc(ports, func(p Port) bool { return bytes.Equal(p.hardwareAddr(), mac) }); i >= 0 {
			portOf[link.ID] = i
		}
	}
	plans := make([]portPlan, len(ports))
	for n, network := range data.Networks {
		i, ok := portOf[network.Link]
		if !ok {
			return nil, fmt.Errorf("networks[%d].link: no link of that id has one of the host's MACs", n)
		}
		switch network.Type {
		case "ipv4_dhcp":
			plans[i].dhcp = true
		case "ipv4":
			static, err := network.addressing()
			if err != nil {
				return nil, fmt.Errorf("networks[%d].%w", n, err)
			}
			plans[i].static = append(plans[i].static, static)
		}
	}
	return plans, nil
}

func (n networkEntry) addressing() (addressing, error) {
	address, ok := maskedAddress(n.Address, n.Netmask)
	if !ok {
		return addressing{}, errors.New("ip_address: not an IPv4 address with a netmask")
	}
	a := addressing{address: address}
	for i, r := range n.Routes {
		to, ok := maskedAddress(r.Network, r.Netmask)
		if !ok || !r.Gateway.Is4() {
			return addressing{}, fmt.Errorf("routes[%d]: not an IPv4 network, netmask and gateway", i)
		}
		a.routes = append(a.routes, route{to: to.Masked(), via: r.Gateway})
	}
	return a, nil
}

// maskedAddress reads an address with a dotted netmask, or with a prefix length.
func maskedAddress(address, netmask string) (netip.Prefix, bool) {
	if !strings.Contains(address, "/") {
		ones, bits := net.IPMask(net.ParseIP(netmask).To4()).Size()
		if bits == 0 {
			return netip.Prefix{}, false
		}
		address = fmt.Sprintf("%s/%d", address, ones)
	}
	prefix, err := netip.ParsePrefix(address)
	return prefix, err == nil && prefix.Addr().Is4()
}

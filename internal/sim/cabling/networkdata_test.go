package cabling

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNetworkDataDecidesEachPort(t *testing.T) {
	onSecondPort := func(network string) string {
		return `{"links": [{"id": "b", "ethernet_mac_address": "52-54-00-00-01-01"}], "networks": [{"link": "b", ` + network + `}]}`
	}
	address := netip.MustParsePrefix("10.0.0.5/24")
	viaGateway := route{to: netip.MustParsePrefix("0.0.0.0/0"), via: netip.MustParseAddr("10.0.0.1")}
	for name, c := range map[string]struct {
		data    string
		want    []portPlan
		problem string
	}{
		"none":          {data: "", want: []portPlan{{dhcp: true}, {dhcp: true}}},
		"empty":         {data: `{"links": [], "networks": []}`, want: []portPlan{{dhcp: true}, {dhcp: true}}},
		"DHCP on one":   {data: onSecondPort(`"type": "ipv4_dhcp"`), want: []portPlan{{}, {dhcp: true}}},
		"prefix length": {data: onSecondPort(`"type": "ipv4", "ip_address": "10.0.0.5/24"`), want: []portPlan{{}, {static: []addressing{{address: address}}}}},
		"netmask and route": {
			data: onSecondPort(`"type": "ipv4", "ip_address": "10.0.0.5", "netmask": "255.255.255.0",
				"routes": [{"network": "0.0.0.0", "netmask": "0.0.0.0", "gateway": "10.0.0.1"}]`),
			want: []portPlan{{}, {static: []addressing{{address: address, routes: []route{viaGateway}}}}},
		},
		"no netmask":   {data: onSecondPort(`"type": "ipv4", "ip_address": "10.0.0.5"`), problem: "networks[0].ip_address"},
		"no gateway":   {data: onSecondPort(`"type": "ipv4", "ip_address": "10.0.0.5/24", "routes": [{"network": "0.0.0.0/0"}]`), problem: "networks[0].routes[0]"},
		"unknown link": {data: `{"networks": [{"link": "c", "type": "ipv4_dhcp"}]}`, problem: "networks[0].link"},
		"IPv6": {
			data: onSecondPort(`"type": "ipv6", "ip_address": "fd00::5", "netmask": "ffff:ffff:ffff:ffff::", "dns_nameservers": ["fd00::1"]`),
			want: []portPlan{{}, {static: []addressing{{address: netip.MustParsePrefix("fd00::5/64"), resolvers: []netip.Addr{netip.MustParseAddr("fd00::1")}}}}},
		},
		"VLAN on nothing": {data: `{"links": [{"id": "v", "type": "vlan", "vlan_link": "v", "vlan_id": 5}], "networks": [{"link": "v"}]}`, problem: "links[0]"},
		"bond of nothing": {data: `{"links": [{"id": "b", "type": "bond"}], "networks": [{"link": "b"}]}`, problem: "links[0]"},
		"not JSON":        {data: "links:", problem: "invalid character"},
	} {
		t.Run(name, func(t *testing.T) {
			plans, err := planPorts(Hosts(1, 2)[0].Ports, []byte(c.data))
			if c.problem != "" {
				assert.ErrorContains(t, err, c.problem)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, c.want, plans)
		})
	}
}

func TestARackThatCannotBeCabledIsRefused(t *testing.T) {
	for problem, spoil := range map[string]func(*Options){
		"needs a folder":            func(o *Options) { o.Dir = "" },
		`switch "hub"`:              func(o *Options) { o.Switch = "hub" },
		`"outside": the name is`:    func(o *Options) { o.Hosts[0].Name = Outside },
		"not an Ethernet address":   func(o *Options) { o.Hosts[0].Ports[0].MAC = "52:54" },
		`switch port "Ethernet1/1"`: func(o *Options) { o.Hosts[0].Ports[0].SwitchPort = "Ethernet1/1" },
		"h1p0 has a cable already":  func(o *Options) { o.Hosts[1].Ports[0].SwitchPort = "h1p0" },
	} {
		o := Options{Dir: "rack", Hosts: Hosts(2, 1)}
		require.NoError(t, o.validate())
		spoil(&o)
		assert.ErrorContains(t, o.validate(), problem)
	}
}

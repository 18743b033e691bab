package guestnet

import (
	"encoding/json"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/pkg/api"
)

var macs = []string{"52:54:00:00:01:00", "52:54:00:00:01:01", "52:54:00:00:01:02"}

func at(address, network string) Addressing {
	own := netip.MustParsePrefix(address)
	return Addressing{Address: own.Addr(), Subnet: own.Masked(), Gateway: own.Masked().Addr().Next(), Network: netip.MustParsePrefix(network)}
}

// server has a bond with an untagged and a tagged subnet of one network, and a port
// with a tagged subnet of another.
func server(mode api.BondMode) []Attachment {
	bond := &api.BondStatus{Mode: mode, MACs: macs[:2]}
	return []Attachment{
		{MAC: macs[0], Bond: bond, DHCP: true, IPv4: at("10.0.0.5/24", "10.0.0.0/16"), IPv6: at("fd00::5/64", "fd00::/48"), Resolvers: []string{"10.0.0.1"}, Domain: "net.internal"},
		{MAC: macs[2], VLAN: 102, IPv4: at("10.1.0.5/24", "10.1.0.0/16"), IPv6: at("fd01::5/64", "fd01::/48"), Resolvers: []string{"10.1.0.1"}, Domain: "other.internal"},
		{
			MAC: macs[0], Bond: bond, VLAN: 101, Primary: true, IPv4: at("10.0.1.5/24", "10.0.0.0/16"), IPv6: at("fd00:0:0:1::5/64", "fd00::/48"),
			Resolvers: []string{"10.0.1.1", "fd00:0:0:1::1"}, Domain: "net.internal",
		},
	}
}

type decoded struct {
	Networks []struct {
		Address string `json:"ip_address"`
		Routes  []struct{ Network, Netmask, Gateway string }
	}
	Services []struct{ Address string }
}

func decode(t *testing.T, attachments []Attachment) (d decoded) {
	text, err := NetworkData(attachments)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &d))
	return d
}

func TestOnlyThePrimaryHasDefaultRoutesAndAnotherNetworkIsReachedWhole(t *testing.T) {
	var routes []string
	for _, network := range decode(t, server(api.BondLACP)).Networks {
		for _, r := range network.Routes {
			routes = append(routes, r.Network+"/"+r.Netmask+" via "+r.Gateway)
		}
	}
	assert.Equal(t, []string{
		"10.1.0.0/255.255.0.0 via 10.1.0.1", "fd01::/ffff:ffff:ffff:: via fd01::1", "0.0.0.0/0.0.0.0 via 10.0.1.1", "::/:: via fd00:0:0:1::1",
	}, routes)
}

func TestThePrimarysResolversComeFirstAndDHCPGivesItsOwn(t *testing.T) {
	var resolvers []string
	for _, service := range decode(t, server(api.BondLACP)).Services {
		resolvers = append(resolvers, service.Address)
	}
	assert.Equal(t, []string{"10.0.1.1", "fd00:0:0:1::1", "10.1.0.1"}, resolvers)
}

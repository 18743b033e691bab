package ironic

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend/guestnet"
	"github.com/metalbus/metalbus/pkg/api"
)

func TestTheRescueSystemIsToldOfEachLinkAfterTheFiveFixedFields(t *testing.T) {
	at := func(address string) guestnet.Addressing {
		own := netip.MustParsePrefix(address)
		return guestnet.Addressing{Address: own.Addr(), Subnet: own.Masked(), Gateway: own.Masked().Addr().Next()}
	}
	sites := at("10.0.0.5/24")
	sites.Address = netip.Addr{}
	for want, a := range map[string]guestnet.Attachment{
		"A,dhcp,10.0.0.5/32,10.0.0.1,other":   {MAC: "A", DHCP: true, IPv4: at("10.0.0.5/24")},
		"A,dhcp,10.0.0.0/24,10.0.0.1,primary": {MAC: "A", DHCP: true, Primary: true, IPv4: sites, Resolvers: []string{"10.0.0.1"}},
		"A,static,10.0.0.5/24,10.0.0.1,primary,bond=802.3ad+A+B,vlan=101,ipv6=fd00::5/64+fd00::1,dns=10.0.0.1+fd00::1": {
			MAC: "A", Bond: &api.BondStatus{Mode: api.BondLACP, MACs: []string{"A", "B"}}, VLAN: 101, Primary: true,
			IPv4: at("10.0.0.5/24"), IPv6: at("fd00::5/64"), Resolvers: []string{"10.0.0.1", "fd00::1"},
		},
	} {
		assert.Equal(t, want, portArgument(a))
	}
}

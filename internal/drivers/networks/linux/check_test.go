package linux

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/pkg/api"
)

var (
	ip   = netip.MustParseAddr
	cidr = netip.MustParsePrefix
)

func portOn(network, subnet string, primary bool) fabric.Link {
	gateway := cidr(subnet).Addr().Next()
	return fabric.Link{
		Interface: api.Interface{Name: "eth0", MAC: "52:54:00:00:00:01", SwitchPort: "p1"},
		Attachments: []fabric.Attachment{{
			Subnet:  fabric.Subnet{ID: "s", Network: fabric.Network{ID: "n", CIDR: cidr(network)}, CIDR: cidr(subnet), Gateway: gateway},
			Address: gateway.Next(), Primary: primary,
		}},
	}
}

func TestASecondaryPortGetsOnlyRoutesThatDivertNothing(t *testing.T) {
	ports := []fabric.Link{
		portOn("10.0.0.0/16", "10.0.1.0/24", false),
		{},
		portOn("10.0.0.0/16", "10.0.0.0/24", true),
		portOn("10.1.0.0/16", "10.1.0.0/24", false),
		portOn("10.1.0.0/16", "10.1.1.0/24", false),
		portOn("10.2.0.0/24", "10.2.0.0/24", false),
	}
	for i, want := range map[int]netip.Prefix{0: {}, 2: cidr("0.0.0.0/0"), 3: cidr("10.1.0.0/16"), 4: {}, 5: {}} {
		assert.Equal(t, want, fabric.Wiring{Links: ports}.Route(ports[i].Untagged()), "port %d", i)
	}
}

func TestABadWiringIsRefusedWithItsCause(t *testing.T) {
	rule := func(r fabric.Rule) func(*fabric.Link) {
		return func(p *fabric.Link) { p.Untagged().Egress = []fabric.Rule{r} }
	}
	all := cidr("0.0.0.0/0")
	for want, spoil := range map[string]func(*fabric.Link){
		"not the MAC":                      func(p *fabric.Link) { p.MAC = "ff:ff:ff:ff:ff:ff" },
		"10.0.1.5 is not a host's":         func(p *fabric.Link) { p.Untagged().Address = ip("10.0.1.5") },
		"10.0.0.1 is not a host's":         func(p *fabric.Link) { p.Untagged().Shared = []netip.Addr{ip("10.0.0.1")} },
		`ID "../x"`:                        func(p *fabric.Link) { p.Untagged().Subnet.Network.ID = "../x" },
		"inside 10.9.0.0/16":               func(p *fabric.Link) { p.Untagged().Subnet.Network.CIDR = cidr("10.9.0.0/16") },
		"not all addresses":                func(p *fabric.Link) { p.Untagged().Subnet.DNS = []netip.Addr{{}} },
		"fd00::/64 is not a /64 inside":    func(p *fabric.Link) { p.Untagged().Subnet.CIDR6 = cidr("fd00::/64") },
		"fe80::/48 is not an IPv6 unicast": func(p *fabric.Link) { p.Untagged().Subnet.Network.CIDR6 = cidr("fe80::/48") },
		`protocol "gre"`:                   rule(fabric.Rule{Protocol: "gre", Peer: all}),
		"ports 9 to 8":                     rule(fabric.Rule{Protocol: "tcp", PortFrom: 9, PortTo: 8, Peer: all}),
		"all cannot have ports":            rule(fabric.Rule{Protocol: "all", PortFrom: 1, PortTo: 8, Peer: all}),
		"neither a range":                  rule(fabric.Rule{Protocol: "all"}),
	} {
		port := portOn("10.0.0.0/16", "10.0.0.0/24", true)
		wiring := fabric.Wiring{HostID: "h", Links: []fabric.Link{port}}
		assert.NoError(t, checkWiring(wiring))
		spoil(&wiring.Links[0])
		assert.ErrorContains(t, checkWiring(wiring), want)
	}
}

package ovn

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/switches/ovsdb"
	"github.com/metalbus/metalbus/pkg/api"
)

func sound(t *testing.T) (s Settings) {
	require.NoError(t, config.Decode([]byte(`{
		"northbound": ["unix:/nowhere/nb"], "southbound": ["unix:/nowhere/sb"],
		"gateways": [{"chassis": "a", "ovsdb": "unix:/nowhere/a"}, {"chassis": "b", "ovsdb": "unix:/nowhere/b"}], "witness": "w",
		"physicalNetwork": "rack", "uplink": {"physicalNetwork": "rack", "vlan": 20, "address": "203.0.113.2/29", "router": "203.0.113.1"},
		"resolvers": ["10.9.0.53"], "blocked": ["172.22.0.0/24"],
		"switching": {"vlans": {"first": 100, "last": 199}, "provisioningVLAN": 10,
			"switches": [{"name": "leaf", "isolation": {"vlan": 4001}, "ovs": {"ovsdb": "unix:/nowhere/leaf", "bridge": "rack"}}]}}`), &s))
	return s
}

func TestSettingsThatOVNWouldAcceptAndNotCarryOutAreRefused(t *testing.T) {
	_, err := New(sound(t), zap.NewNop())
	require.NoError(t, err)
	for want, spoil := range map[string]func(*Settings){
		"northbound: list":                     func(s *Settings) { s.Northbound = nil },
		"southbound: \"ssl:a:1\" needs":        func(s *Settings) { s.Southbound = []string{"ssl:a:1"} },
		"gateways: list":                       func(s *Settings) { s.Gateways = nil },
		"witness: is required":                 func(s *Settings) { s.Witness = "" },
		"witness: would stop":                  func(s *Settings) { s.Gateways = s.Gateways[:1] },
		"gateways[1].chassis: is also":         func(s *Settings) { s.Witness = "b" },
		"gateways[0].ovsdb":                    func(s *Settings) { s.Gateways[0].OVSDB = "" },
		"physicalNetwork: is required":         func(s *Settings) { s.PhysicalNetwork = "" },
		"uplink.vlan: on the trunk":            func(s *Settings) { s.Uplink.VLAN = 150 },
		"the outside needs a VLAN":             func(s *Settings) { s.Uplink.VLAN = 10 },
		"uplink.address: \"203.0.113.2\"":      func(s *Settings) { s.Uplink.Address = "203.0.113.2" },
		"uplink.router: \"203.0.113.9\"":       func(s *Settings) { s.Uplink.Router = "203.0.113.9" },
		"uplink.address6":                      func(s *Settings) { s.Uplink.Router6 = "2001:db8::1" },
		"blocked: list":                        func(s *Settings) { s.Blocked = nil },
		"allowed[0]: 169.254.1.0/24 lies in":   func(s *Settings) { s.Allowed = []string{"169.254.1.0/24"} },
		"resolvers: list":                      func(s *Settings) { s.Resolvers = nil },
		"resolvers[0]: 172.22.0.1 is blocked":  func(s *Settings) { s.Resolvers = []string{"172.22.0.1"} },
		"switching.provisioningVLAN: VLAN 100": func(s *Settings) { s.Switching.ProvisioningVLAN = 100 },
	} {
		s := sound(t)
		spoil(&s)
		_, err := New(s, zap.NewNop())
		assert.ErrorContains(t, err, want)
	}
}

// Each is refused before anything is contacted.
func TestWhatOVNWouldStoreAndPassOverIsRefused(t *testing.T) {
	d, err := New(sound(t), zap.NewNop())
	require.NoError(t, err)
	n := fabric.Network{ID: "n", CIDR: netip.MustParsePrefix("10.0.0.0/16")}
	assert.ErrorContains(t, d.EnsureTranslation(t.Context(), fabric.Translation{ID: "t", Network: n, External: netip.MustParseAddr("203.0.113.5")}), "uplink's own range")
	routed := n
	routed.CIDR6, routed.Routed = netip.MustParsePrefix("2001:db8:100::/56"), true
	assert.ErrorContains(t, d.EnsureNetwork(t.Context(), routed), "uplink.address6")

	for want, spoil := range map[string]func(*fabric.Attachment){
		"a host's name":  func(a *fabric.Attachment) { a.Hostname = `web", router = 1.2.3.4` },
		"a domain":       func(a *fabric.Attachment) { a.Subnet.Network.Domain = "a b" },
		"a group's ID":   func(a *fabric.Attachment) { a.Ingress = []fabric.Rule{{Protocol: "all", Group: "g || 1"}} },
		"protocol":       func(a *fabric.Attachment) { a.Egress = []fabric.Rule{{Protocol: "1", Peer: n.CIDR}} },
		"neither":        func(a *fabric.Attachment) { a.Ingress = []fabric.Rule{{Protocol: "all"}} },
		"host's address": func(a *fabric.Attachment) { a.Address = a.Subnet.Gateway },
	} {
		a := fabric.Attachment{
			Subnet:  fabric.Subnet{ID: "s", Network: n, CIDR: netip.MustParsePrefix("10.0.0.0/24"), Gateway: netip.MustParseAddr("10.0.0.1"), Segment: 100},
			Address: netip.MustParseAddr("10.0.0.2"),
		}
		spoil(&a)
		link := fabric.Link{Interface: api.Interface{Name: "eth0", MAC: "52:54:00:00:00:01"}, Attachments: []fabric.Attachment{a}}
		assert.ErrorContains(t, d.Wire(t.Context(), fabric.Wiring{HostID: "h", Links: []fabric.Link{link}}), want)
	}
}

func TestOnlyAKnownAndRecentVersionPasses(t *testing.T) {
	for version, passes := range map[string]bool{"25.03.0-20.41.0-79.8": true, "26.03.2-21.8.0-81.10": true, "24.09.3-20.37.0-77.7": false, "": false} {
		assert.Equal(t, passes, checkVersion(ovsdb.Map{"northd_internal_version": version}) == nil, version)
	}
}

func TestAnOldChassisIsAFinding(t *testing.T) {
	s, err := sound(t).parse()
	require.NoError(t, err)
	s.Gateways, s.Witness = nil, "w"
	seen := survey{options: ovsdb.Map{"northd_internal_version": "25.03.0"}, chassis: map[string]ovsdb.Map{"w": {"ct-next-zone": "true"}}}
	found := s.judge(seen)
	require.Len(t, found, 1)
	assert.Equal(t, "OVNTooOld", found[0].Reason)
	seen.chassis["w"][newestFeature] = "false"
	assert.Empty(t, s.judge(seen))
}

//go:build linux

package linux

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/switches/leaves"
	"github.com/metalbus/metalbus/internal/drivers/switches/ovs"
	"github.com/metalbus/metalbus/pkg/api"
)

func switchedSettings() Settings {
	bridge := func() *ovs.Settings { return &ovs.Settings{OVSDB: "unix:/nonexistent/db.sock", Bridge: "br0"} }
	return Settings{Uplink: "eth0", Blocked: []string{"172.22.0.0/24"}, Switching: &Switching{Trunk: *bridge(), Settings: leaves.Settings{
		VLANs: fabric.VLANRange{First: 100, Last: 199}, ProvisioningVLAN: 10,
		Switches: []leaves.Switch{
			{Name: "Leaf-1", ID: "0A:00:00:00:00:01", ProvisioningVLAN: 11, Isolation: leaves.Isolation{VLAN: 4001}, OVS: bridge()},
			{Name: "leaf-2", ProvisioningVLAN: 12, Isolation: leaves.Isolation{VLAN: 4002}, OVS: bridge()},
		},
	}}}
}

func TestBadSettingsAreRefusedByName(t *testing.T) {
	for want, spoil := range map[string]func(*Settings){
		"namespaceDir":                           func(s *Settings) { s.NamespaceDir = "netns" },
		"uplink: \"mbus-x\" starts with":         func(s *Settings) { s.Uplink = "mbus-x" },
		"uplink: \"a/b\" is no link name":        func(s *Settings) { s.Uplink = "a/b" },
		"uplink: is the provisioning bridge":     func(s *Settings) { s.Switching, s.ProvisioningBridge = nil, s.Uplink },
		"allowed[0]: \"lan\"":                    func(s *Settings) { s.Allowed = []string{"lan"} },
		"allowed[0]: 169.254.169.254/32 lies in": func(s *Settings) { s.Allowed = []string{"169.254.169.254/32"} },
		"blocked[1]":                             func(s *Settings) { s.Blocked = append(s.Blocked, "::ffff:10.0.0.0/104") },
		"allowed[0]: fd00:ec2::254/128 lies in":  func(s *Settings) { s.Allowed = []string{"fd00:ec2::254/128"} },
		"allowed[0]: 64:ff9b::/96 lies in":       func(s *Settings) { s.Allowed = []string{"64:ff9b::/96"} },
		"resolvers[2]":                           func(s *Settings) { s.Resolvers = []string{"::1", "192.0.2.1:5353", "dns.example"} },
		"blocked: list the provisioning":         func(s *Settings) { s.Blocked = nil },
		"provisioningBridge: is for bridge mode": func(s *Settings) { s.ProvisioningBridge = "br1" },
		"switching.vlans":                        func(s *Settings) { s.Switching.VLANs.Last = 4095 },
		"provisioningVLAN: VLAN 150 lies in":     func(s *Settings) { s.Switching.ProvisioningVLAN = 150 },
		"switching.trunk.ovsdb":                  func(s *Settings) { s.Switching.Trunk.OVSDB = "tcp:no-port" },
		"switching.switches: list":               func(s *Settings) { s.Switching.Switches = nil },
		"switches[1]: give a name":               func(s *Settings) { s.Switching.Switches[1].Name = "" },
		"switches[1]: an earlier switch":         func(s *Settings) { s.Switching.Switches[1].Name = "LEAF-1" },
		"switches[1]: give a driver":             func(s *Settings) { s.Switching.Switches[1].OVS = nil },
		"switches[1].ovs.bridge":                 func(s *Settings) { s.Switching.Switches[1].OVS.Bridge = "" },
		"switches[1].isolation.method":           func(s *Settings) { s.Switching.Switches[1].Isolation.Method = "hope" },
		"switches[1].isolation.vlan: VLAN 4001":  func(s *Settings) { s.Switching.Switches[1].Isolation.VLAN = 4001 },
		"switches[0].isolation.vlan: VLAN 10":    func(s *Settings) { s.Switching.Switches[0].Isolation.VLAN = 10 },
	} {
		settings := switchedSettings()
		spoil(&settings)
		_, err := New(settings, zap.NewNop())
		assert.ErrorContains(t, err, want)
	}
}

func TestSwitchesShareAProvisioningVLANOnlyWithConsent(t *testing.T) {
	settings := switchedSettings()
	for vlan, want := range map[int]string{0: "accept.sharedProvisioningNetwork", 10: "each needs its own", 11: "each needs its own"} {
		settings.Switching.Switches[1].ProvisioningVLAN = vlan
		_, err := New(settings, zap.NewNop())
		assert.ErrorContains(t, err, "switching.switches[1].provisioningVLAN")
		assert.ErrorContains(t, err, want)
	}
	settings.Switching.Switches[1].ProvisioningVLAN, settings.Accept.SharedProvisioningNetwork = 0, true
	_, err := New(settings, zap.NewNop())
	assert.NoError(t, err)
}

func TestACallBeforeStartIsRefused(t *testing.T) {
	d, err := New(Settings{NamespaceDir: t.TempDir()}, zap.NewNop())
	require.NoError(t, err)
	assert.ErrorContains(t, d.RemoveNetwork(t.Context(), "n"), "not running")
}

func TestBridgeModeRefusesByNameWhatACableCannotCarry(t *testing.T) {
	for want, spoil := range map[string]func(*fabric.Wiring){
		"bonds need the setting switching":          func(w *fabric.Wiring) { w.Links[0].Bonding = api.BondLACP },
		"tagged subnets need the setting switching": func(w *fabric.Wiring) { w.Links[0].Attachments[0].Tagged = true },
		"both name switch port p1":                  func(w *fabric.Wiring) { w.Links = append(w.Links, w.Links[0]) },
	} {
		wiring := fabric.Wiring{HostID: "h", Links: []fabric.Link{portOn("10.0.0.0/16", "10.0.0.0/24", true)}}
		assert.NoError(t, cablePanel{}.check(wiring))
		spoil(&wiring)
		assert.ErrorContains(t, cablePanel{}.check(wiring), want)
	}
}

//go:build linux

package linux

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/switches/ovs"
	"github.com/metalbus/metalbus/pkg/api"
)

func switchedSettings() Settings {
	bridge := func() *ovs.Settings { return &ovs.Settings{OVSDB: "unix:/nonexistent/db.sock", Bridge: "br0"} }
	return Settings{Uplink: "eth0", Blocked: []string{"172.22.0.0/24"}, Switching: &Switching{
		Trunk: *bridge(), VLANs: fabric.VLANRange{First: 100, Last: 199}, ProvisioningVLAN: 10,
		Switches: []SwitchSettings{
			{Name: "Leaf-1", ID: "0A:00:00:00:00:01", ProvisioningVLAN: 11, Isolation: Isolation{VLAN: 4001}, OVS: bridge()},
			{Name: "leaf-2", ProvisioningVLAN: 12, Isolation: Isolation{VLAN: 4002}, OVS: bridge()},
		},
	}}
}

func TestBadSettingsAreRefusedByName(t *testing.T) {
	for want, spoil := range map[string]func(*Settings){
		"namespaceDir":                           func(s *Settings) { s.NamespaceDir = "netns" },
		"uplink: \"mbus-x\" starts with":         func(s *Settings) { s.Uplink = "mbus-x" },
		"uplink: \"a/b\" is no link name":        func(s *Settings) { s.Uplink = "a/b" },
		"uplink: is the provisioning bridge":     func(s *Settings) { s.Switching, s.ProvisioningBridge = nil, s.Uplink },
		"allowed[0]: \"lan\"":                    func(s *Settings) { s.Allowed = []string{"lan"} },
		"allowed[0]: 169.254.169.254/32 lies in": func(s *Settings) { s.Allowed = []string{"169.254.169.254/32"} },
		"blocked[1]":                             func(s *Settings) { s.Blocked = append(s.Blocked, "fd00::/8") },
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

func TestASwitchIsFoundByIDOrNameAndNeverGuessed(t *testing.T) {
	d, err := New(switchedSettings(), zap.NewNop())
	require.NoError(t, err)
	find := func(id, name string) string {
		sw, err := d.panel.(*switchPanel).switchOf(fabric.Link{Interface: api.Interface{SwitchID: id, SwitchName: name}})
		if err != nil {
			return err.Error()
		}
		return sw.label
	}
	assert.Equal(t, "switch Leaf-1", find("0a00.0000.0001", ""))
	assert.Equal(t, "switch Leaf-1", find("0a-00-00-00-00-01", "a description"))
	assert.Equal(t, "switch leaf-2", find("00:00:00:00:00:00", "LEAF-2"))
	assert.Contains(t, find("0a:00:00:00:00:01", "leaf-2"), "but its switch name means switch leaf-2")
	assert.Contains(t, find("", ""), "no switch has")
}

func TestACallBeforeStartIsRefused(t *testing.T) {
	d, err := New(Settings{NamespaceDir: t.TempDir()}, zap.NewNop())
	require.NoError(t, err)
	assert.ErrorContains(t, d.RemoveNetwork(t.Context(), "n"), "not running")
}

//go:build real

package sim_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/networks/netns"
	"github.com/metalbus/metalbus/internal/sim"
	"github.com/metalbus/metalbus/internal/sim/cabling"
	"github.com/metalbus/metalbus/internal/sim/control"
)

func init() { prepare = netns.Isolate }

func TestCabledHostUsesItsConfigDriveWhileItIsOn(t *testing.T) {
	o := sim.Options{Dir: t.TempDir(), Hosts: 1, Packets: true}
	rack, c := start(t, o)
	assert.Equal(t, "linux", rack.Manager.Driver.Driver)
	hasAddress := func() bool {
		about, err := control.Describe.Do(t.Context(), control.NewClient(rack.URL), control.None{})
		require.NoError(t, err)
		code, err := cabling.Exec(t.Context(), about.ExecSocket, cabling.Command{
			Place: "host-1", Args: []string{"grep", "-q", "10.9.8.7", "/proc/net/fib_trie"},
		})
		require.NoError(t, err)
		return code == 0
	}
	c.must("PUT", provision, object{"target": "active", "deploy_steps": withoutBoot, "configdrive": object{"network_data": object{
		"links":    []object{{"id": "l", "type": "phy", "ethernet_mac_address": rack.Machines()[0].Ports[1].MAC}},
		"networks": []object{{"id": "n", "link": "l", "type": "ipv4", "ip_address": "10.9.8.7", "netmask": "255.255.255.0"}},
	}}})
	assert.False(t, hasAddress())
	c.power("host-1", "power on")
	assert.True(t, hasAddress())

	require.NoError(t, rack.Close())
	rack, c = start(t, o)
	assert.True(t, hasAddress())
	assert.Equal(t, 1, show(t, rack, "host-1").Boots)
	c.power("host-1", "power off")
	assert.False(t, hasAddress())
}

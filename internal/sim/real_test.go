//go:build real

package sim_test

import (
	"net"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/drivers"
	"github.com/metalbus/metalbus/internal/sim"
	"github.com/metalbus/metalbus/internal/sim/control"
)

func realIronic(t *testing.T) ironic {
	url := os.Getenv("METALBUS_TEST_IRONIC")
	require.NotEmpty(t, url, "METALBUS_TEST_IRONIC must be the URL of a real Ironic")
	return ironic{t: t, url: url, version: "1.109"}
}

func TestRealIronicGivesTheAgreedAnswers(t *testing.T) {
	agreedAnswers(t, realIronic(t))
}

func TestRealIronicDrivesAnEnrolledRack(t *testing.T) {
	c := realIronic(t)
	enrolled := func(o sim.Options) *sim.Rack {
		o.IronicURL, o.Hosts = c.url, 1
		rack, _ := start(t, o)
		t.Cleanup(func() { c.forget(rack.NodeID("host-1")) })
		return rack
	}
	dir := t.TempDir()
	neighbour, rack := enrolled(sim.Options{}), enrolled(sim.Options{Dir: dir})
	id := rack.NodeID("host-1")
	c.has(id, object{"provision_state": "available", "resource_class": "small", "power_state": "power off"})
	assert.NotEqual(t, c.node(neighbour.NodeID("host-1"))["name"], c.node(id)["name"])

	driver, err := drivers.Backend(rack.Backend, zap.NewNop())
	require.NoError(t, err)
	hosts, err := driver.List(t.Context())
	require.NoError(t, err)
	var selected []string
	for _, h := range hosts {
		if h.Selected {
			selected = append(selected, h.ID)
		}
	}
	assert.Equal(t, []string{id}, selected)
	ports, err := driver.Interfaces(t.Context())
	require.NoError(t, err)
	require.Len(t, ports[id], 3)
	assert.Equal(t, "eth0", ports[id][0].Name)

	require.Equal(t, 202, c.unlocked("PUT", "/v1/nodes/"+id+"/states/power", object{"target": "power on"}).status)
	c.await(id, "power_state", "power on")
	assert.Equal(t, control.Host{Power: "On", Boots: 1}, show(t, rack, "host-1"))
	require.Equal(t, 204, c.unlocked("PUT", "/v1/nodes/"+id+"/management/boot_device", object{"boot_device": "pxe"}).status)
	assert.Equal(t, "Pxe", rack.Machines()[0].BootOverride["BootSourceOverrideTarget"])
	require.NoError(t, rack.SetHealth("Critical", "host-1"))
	c.await(id, "health", "Critical")

	// While the rack is stopped, something else takes its port.
	require.NoError(t, rack.Close())
	squatter, err := net.Listen("tcp", strings.TrimPrefix(rack.URL, "http://"))
	require.NoError(t, err)
	defer squatter.Close()
	again := enrolled(sim.Options{Dir: dir})
	require.NotEqual(t, rack.URL, again.URL)
	c.has(id, object{"provision_state": "available", "maintenance": false})
	assert.Subset(t, c.node(id)["driver_info"], object{"redfish_address": again.URL})
	assert.Len(t, c.must("GET", "/v1/ports?node="+id, nil)["ports"], 3)
	assert.Equal(t, control.Host{Power: "On", Boots: 1}, show(t, again, "host-1"))
}

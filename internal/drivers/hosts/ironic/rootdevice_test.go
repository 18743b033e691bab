package ironic_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backendtest"
	"github.com/metalbus/metalbus/internal/drivers/hosts/ironic"
	"github.com/metalbus/metalbus/pkg/api"
)

func onDisk(serial int64, root api.RootDevice) backend.Deployment {
	d := backendtest.NewDeployment(serial)
	d.RootDevice = &root
	return d
}

func TestARootDeviceOutranksTheNodesHintAndGoesWithItsOwner(t *testing.T) {
	c := claimMachine(t, ironic.Settings{})
	c.set("/properties/root_device", object{"serial": "SIM-A"})
	require.True(t, c.failure(c.deploy(onDisk(1, api.RootDevice{Serial: "absent"}))).Untouched)
	c.counts(0, 0)
	// The kernel's names change with each boot.
	for serial := range int64(2) {
		require.NoError(t, c.deploy(onDisk(1+serial, api.RootDevice{Name: "/dev/sdb"})))
		require.Equal(t, "SIM-B", c.machine().Disk.Drive)
	}
	require.NoError(t, c.wipe(1))
	c.release()
	require.NotContains(t, c.Record()["instance_info"], "root_device")
}

func TestAnEditOfTheNodesHintDoesNotMoveAReinstall(t *testing.T) {
	c := claimMachine(t, ironic.Settings{})
	c.set("/properties/root_device", object{"serial": "SIM-B"})
	c.running().set("/properties/root_device", object{"serial": "SIM-A"})
	require.NoError(t, c.deploy(backendtest.NewDeployment(2)))
	require.Equal(t, "SIM-B", c.machine().Disk.Drive)
}

package ironic_test

import (
	"maps"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backendtest"
	"github.com/metalbus/metalbus/internal/drivers/hosts/ironic"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/pkg/api"
)

// adopt has a new owner take the node.
func (c *claimed) adopt() error {
	c.owner = backendtest.NewOwner()
	return backendtest.Finish(c.T, func() (bool, error) { return backend.Adopt(c.Context(), c.driver, c.id, c.owner) })
}

// requireAdopted also takes the node through the rest of an owner's life.
func (c *claimed) requireAdopted() {
	found := c.get()
	require.Equal(c, []any{&c.owner, int64(backend.AdoptedSerial), false, ""}, []any{found.Stamp, found.Serial, found.Foreign, found.Altered})
	require.Subset(c, c.Record(), object{"provision_state": "active", "protected": true})
	require.NoError(c, c.wipe(1))
	c.release()
	require.Subset(c, c.Record(), object{"provision_state": "available", "instance_uuid": nil, "protected": false})
}

func init() {
	maps.Copy(ironicRules, map[string]func(*claimed){
		"AnOrphanIsAdoptedWithItsSerialsBegunAnew": func(c *claimed) {
			require.NoError(c, c.deploy(backendtest.NewDeployment(4)))
			require.NoError(c, c.adopt())
			c.counts(1, 0)
			c.requireAdopted()
		},

		"ANodeThatIsWipedOrWasNeverInstalledIsNotAdopted": func(c *claimed) {
			owner := c.owner
			require.Contains(c, c.failure(c.adopt()).Cause, "no install was finished")
			c.owner = owner
			require.NoError(c, c.deployed().wipe(1))
			require.Contains(c, c.failure(c.adopt()).Cause, "wipe had begun")
		},

		"AManageableNodeIsAdoptedByIronic": func(c *claimed) {
			c.release()
			c.move("manage", "manageable")
			require.NoError(c, c.adopt())
			c.counts(0, 0)
			c.requireAdopted()
		},

		"OnlyOurOwnMaintenanceIsEnded": func(c *claimed) {
			set := func(on bool) bool {
				c.must(func() error { return backend.SetMaintenance(c.Context(), c.driver, c.id, on) })
				return c.get().Maintenance
			}
			require.Equal(c, []bool{true, false}, []bool{set(true), set(false)})
			c.SetMaintenance(true)
			require.Equal(c, []bool{true, true}, []bool{set(true), set(false)})
			c.SetMaintenance(false)
		},
	})
}

func TestAnAdoptionThatIronicFailsLeavesTheMachineRunningAndTheNodeUnstamped(t *testing.T) {
	c := claimMachine(t, ironic.Settings{})
	c.release()
	c.move("manage", "manageable")
	c.do(http.MethodPut, "nodes/"+c.id+"/states/power", object{"target": "power on"})
	backendtest.Poll(t, "for the power", func() bool { return c.get().Power == api.PowerOn })
	c.fail(hardware.FailDeploy)
	require.Contains(t, c.failure(c.adopt()).Detail, "attempting to adopt")
	require.Subset(t, c.Record(), object{"provision_state": "manageable", "instance_uuid": nil})
	require.Nil(t, c.get().Stamp)
	require.Equal(t, []any{hardware.System, 1}, []any{c.machine().Running, c.machine().Boots})
}

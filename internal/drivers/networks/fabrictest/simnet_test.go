package fabrictest_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabrictest"
	"github.com/metalbus/metalbus/internal/drivers/networks/simnet"
	"github.com/metalbus/metalbus/internal/sim"
	"github.com/metalbus/metalbus/internal/sim/cabling"
)

func TestSimnet(t *testing.T) {
	fabrictest.Run(t, func(t *testing.T) (fabric.Networks, []cabling.Host) {
		rack, err := sim.Start(t.Context(), sim.Options{Hosts: fabrictest.Hosts, Instant: true})
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, rack.Close()) })
		hosts := rack.Cables()
		driver, err := simnet.New(simnet.Settings{URL: rack.URL}, zap.NewNop())
		require.NoError(t, err)
		return driver, hosts
	})
}

package fabrictest_test

import (
	"context"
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

// inOrder lets a wiring that was sent arrive before the next is made. The rack
// applies one whole or not at all, but could otherwise apply an abandoned one last.
type inOrder struct{ *simnet.Driver }

func (d inOrder) Wire(ctx context.Context, w fabric.Wiring) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return d.Driver.Wire(context.WithoutCancel(ctx), w)
}

func TestSimnet(t *testing.T) {
	fabrictest.Run(t, func(t *testing.T) (fabric.Networks, []cabling.Host) {
		rack, err := sim.Start(t.Context(), sim.Options{Hosts: fabrictest.Hosts, Instant: true})
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, rack.Close()) })
		hosts := rack.Cables()
		driver, err := simnet.New(simnet.Settings{URL: rack.URL}, zap.NewNop())
		require.NoError(t, err)
		return inOrder{driver}, hosts
	})
}

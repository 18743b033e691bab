//go:build real && linux

package fabrictest_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/drivers/linux"
	"github.com/metalbus/metalbus/internal/fabric"
	"github.com/metalbus/metalbus/internal/fabric/fabrictest"
	"github.com/metalbus/metalbus/internal/netns"
	"github.com/metalbus/metalbus/internal/sim/cabling"
)

func TestMain(m *testing.M) {
	if err := netns.Isolate(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	m.Run()
}

func linuxManager(t *testing.T, rack *cabling.Rack) fabric.Networks {
	var settings linux.Settings
	require.NoError(t, config.Decode(rack.ManagerSettings(), &settings))
	driver, err := linux.New(settings, zaptest.NewLogger(t, zaptest.Level(zap.InfoLevel)))
	require.NoError(t, err)
	return driver
}

func TestLinuxOnBridges(t *testing.T) { fabrictest.RunOnRack(t, cabling.Bridges, linuxManager) }

func TestLinuxOnOVS(t *testing.T) { fabrictest.RunOnRack(t, cabling.OVS, linuxManager) }

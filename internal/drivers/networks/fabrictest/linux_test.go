//go:build real && linux

package fabrictest_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabrictest"
	"github.com/metalbus/metalbus/internal/drivers/networks/linux"
	"github.com/metalbus/metalbus/internal/drivers/networks/netns"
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

// A user namespace forbids some of what root may do, and `dev` must work in one.
func TestLinuxWithoutRoot(t *testing.T) {
	const nobody = 65534
	dir, err := os.MkdirTemp("", "rootless")
	require.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	require.NoError(t, os.Chown(dir, nobody, nobody))
	self, err := os.Executable()
	require.NoError(t, err)
	program := filepath.Join(dir, "suite")
	require.NoError(t, exec.Command("install", "-m", "755", self, program).Run())

	suite := exec.CommandContext(t.Context(), program, "-test.v", "-test.run", "TestLinuxOnBridges/(Restart|Reboot|Released|Pose|LeavesNothing|Busybox)")
	suite.Dir, suite.Env = dir, append(os.Environ(), "TMPDIR="+dir, "GOTMPDIR="+dir, "GOCOVERDIR="+dir)
	suite.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	out, err := suite.CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Contains(t, string(out), "--- PASS: TestLinuxOnBridges/")
}

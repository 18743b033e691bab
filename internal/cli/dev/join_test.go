//go:build real && linux

package dev_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
)

const instanceManifest = "{apiVersion: metalbus.io/v1, kind: Instance, metadata: {name: web}, spec: {hostType: small, template: noop}}"

func TestNetworkingJoinsTheRackFromItsOwnProcess(t *testing.T) {
	const nobody = 65534
	// Unlike the test's own folder, this one can be opened to another user.
	shared, err := os.MkdirTemp("", "metalbus-join-")
	require.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(shared) })
	require.NoError(t, os.Chmod(shared, 0o755))
	binary, manifest := filepath.Join(shared, "metalbus"), filepath.Join(shared, "web.yaml")
	require.NoError(t, os.WriteFile(manifest, []byte(instanceManifest), 0o644))
	build := exec.Command("go", "build", "-buildvcs=false", "-o", binary, "../../../cmd/metalbus")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	built, err := build.CombinedOutput()
	require.NoError(t, err, "%s", built)

	for name, id := range map[string]uint32{"root": 0, "nobody": nobody} {
		t.Run(name, func(t *testing.T) {
			home := filepath.Join(shared, name)
			require.NoError(t, os.Mkdir(home, 0o700))
			require.NoError(t, os.Chown(home, int(id), int(id)))
			metalbus := func(ctx context.Context, args ...string) *exec.Cmd {
				cmd := exec.CommandContext(ctx, binary, args...)
				cmd.Dir, cmd.Stderr, cmd.Env = home, t.Output(), []string{"PATH=" + os.Getenv("PATH")}
				cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: id, Gid: id}}
				cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, logtest.Patience
				return cmd
			}
			background := func(args ...string) {
				ctx, stop := context.WithCancel(context.Background())
				cmd := metalbus(ctx, args...)
				require.NoError(t, cmd.Start())
				t.Cleanup(func() {
					stop()
					assert.ErrorIs(t, cmd.Wait(), context.Canceled, "%s must stop cleanly", args[0])
				})
			}

			background("dev", "--hosts", "1", "--instant", "--without", "networking")
			require.Eventually(t, func() bool {
				_, err := os.Stat(filepath.Join(home, ".metalbus/context.json"))
				return err == nil
			}, 2*logtest.Patience, 50*time.Millisecond)
			background("serve", "networking", "--config", ".metalbus/metalbus.yaml")
			require.NoError(t, metalbus(t.Context(), "apply", "-f", manifest, "--wait", "--timeout", "1m").Run())

			addresses, err := metalbus(t.Context(), "sim", "exec", "host-1", "--", "cat", "/proc/net/fib_trie").Output()
			require.NoError(t, err)
			assert.Contains(t, string(addresses), "10.0.0.2")
		})
	}
}

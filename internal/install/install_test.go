package install_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/bus"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/drivers"
	"github.com/metalbus/metalbus/internal/eventlog/logtest"
	"github.com/metalbus/metalbus/internal/install"
	"github.com/metalbus/metalbus/pkg/client"
)

const url = "nats://127.0.0.1:4333"

func initialise(t *testing.T, embedded bool) (dir string, c *config.Config) {
	dir = filepath.Join(t.TempDir(), "new")
	require.NoError(t, install.Init(install.Options{Dir: dir, URL: url, Embedded: embedded}))
	c, err := config.Load(filepath.Join(dir, install.ConfigFile))
	require.NoError(t, err)
	_, err = drivers.Backend(c.Backend, zap.NewNop())
	require.NoError(t, err)
	return dir, c
}

// logIn starts the services' side, and connects as the operator on whichever port it got.
func logIn(t *testing.T, dir string, c config.NATS) {
	b, err := bus.Open(t.Context(), c, zap.NewNop())
	require.NoError(t, err)
	defer b.Close()
	operator, err := client.LoadContext(filepath.Join(dir, install.OperatorFile))
	require.NoError(t, err)
	assert.Equal(t, []string{url, "fleet"}, []string{operator.URL, operator.Tenant})
	operator.URL = b.URL
	connected, err := client.Connect(operator, nats.Timeout(logtest.Patience))
	require.NoError(t, err)
	connected.Close()
}

func TestFilesWorkTogetherWithAnOutsideServer(t *testing.T) {
	dir, c := initialise(t, false)
	opts, err := server.ProcessConfigFile(filepath.Join(dir, install.ServerFile))
	require.NoError(t, err)
	assert.True(t, opts.SyncAlways)
	assert.Equal(t, 4333, opts.Port)
	assert.Equal(t, []string{url}, c.NATS.URLs)

	opts.Port, opts.NoSigs = server.RANDOM_PORT, true
	outside, err := server.NewServer(opts)
	require.NoError(t, err)
	outside.Start()
	defer outside.Shutdown()
	require.True(t, outside.ReadyForConnections(logtest.Patience))
	c.NATS.URLs = []string{outside.ClientURL()}
	logIn(t, dir, c.NATS)
}

func TestFilesWorkTogetherWithTheEmbeddedServer(t *testing.T) {
	dir, c := initialise(t, true)
	assert.NoFileExists(t, filepath.Join(dir, install.ServerFile))
	assert.Equal(t, "127.0.0.1:4333", c.NATS.Listen)
	c.NATS.Listen = "127.0.0.1:0"
	logIn(t, dir, c.NATS)
}

func TestFilesArePrivateAndNeverReplaced(t *testing.T) {
	dir, _ := initialise(t, false)
	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, files, 5)
	for _, file := range files {
		info, err := file.Info()
		require.NoError(t, err)
		assert.Equal(t, os.FileMode(0o600), info.Mode(), file.Name())
	}
	assert.ErrorContains(t, install.Init(install.Options{Dir: dir, URL: url}), "replaces nothing")
}

package bus_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/bus"
	"github.com/metalbus/metalbus/internal/config"
)

func TestKeyCanComeFromTheEnvironment(t *testing.T) {
	c := embeddedConfig(t)
	b, _ := open(t, c)
	b.Close()
	key, err := os.ReadFile(c.KeyFile)
	require.NoError(t, err)
	c.KeyFile, c.KeyEnv = "", "METALBUS_TEST_KEY"
	for value, want := range map[string]string{"": "is not set", "hunter2": "hex digits", strings.Repeat("0", 64): "put that key back"} {
		t.Setenv(c.KeyEnv, value)
		_, err = bus.Open(t.Context(), c, zap.NewNop())
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	t.Setenv(c.KeyEnv, string(key))
	open(t, c)
}

func TestPasswordComesFromAFileOrTheEnvironmentAndIsNeverShown(t *testing.T) {
	s, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, JetStream: true, StoreDir: t.TempDir(), Username: "metalbus", Password: "hunter2",
	})
	require.NoError(t, err)
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	require.True(t, s.ReadyForConnections(patience))

	c := config.NATS{URLs: []string{s.ClientURL()}, Username: "metalbus", PasswordFile: filepath.Join(t.TempDir(), "password")}
	require.NoError(t, os.WriteFile(c.PasswordFile, []byte("\ufeffhunter2\r\n"), 0o600))
	open(t, c)

	c.PasswordFile, c.PasswordEnv = "", "METALBUS_TEST_PASSWORD"
	t.Setenv(c.PasswordEnv, "hunter22")
	_, err = bus.Open(t.Context(), c, zap.NewNop())
	require.ErrorContains(t, err, "nats.username")
	assert.NotContains(t, err.Error(), "hunter2")
}

// Package bustest gives tests a NATS server that Metalbus did not start.
package bustest

import (
	"net"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/identity/account"
)

// Outside is a server with an installation's accounts.
type Outside struct {
	// Config is how a process reaches it.
	Config config.NATS

	text   string
	port   int
	server *server.Server
}

// New starts a server from the file that `metalbus init` would write.
func New(t testing.TB) *Outside {
	t.Helper()
	dir := t.TempDir()
	o := &Outside{Config: config.Default().NATS, port: server.RANDOM_PORT}
	o.Config.KeyFile = filepath.Join(dir, "key")
	keys, err := account.CreateKeys(o.Config.KeyFile)
	require.NoError(t, err)
	o.text, err = keys.ServerConfig(account.ServerPlace{Listen: "127.0.0.1:4222", StoreDir: filepath.Join(dir, "nats")})
	require.NoError(t, err)
	o.Start(t)
	t.Cleanup(o.Stop)
	o.Config.URLs = []string{o.server.ClientURL()}
	return o
}

// Start starts a stopped server again, on the same port and store.
func (o *Outside) Start(t testing.TB) {
	t.Helper()
	opts := &server.Options{NoSigs: true}
	require.NoError(t, opts.ProcessConfigString(o.text))
	opts.Port = o.port
	var err error
	o.server, err = server.NewServer(opts)
	require.NoError(t, err)
	o.server.Start()
	require.True(t, o.server.ReadyForConnections(time.Minute))
	o.port = o.server.Addr().(*net.TCPAddr).Port
}

// Account finds one that the server has.
func (o *Outside) Account(t testing.TB, id string) *server.Account {
	found, err := o.server.LookupAccount(id)
	require.NoError(t, err)
	return found
}

// Stop stops the server.
func (o *Outside) Stop() {
	o.server.Shutdown()
	o.server.WaitForShutdown()
}

package install_test

import (
	"crypto/x509"
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/bus"
	"github.com/metalbus/metalbus/internal/cli/install"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/drivers"
	"github.com/metalbus/metalbus/internal/identity/member"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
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
	require.NoError(t, b.OpenAccounts(t.Context(), member.First(member.Fleet()))) // as each start of the services does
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

func TestServerBeyondLoopbackGetsACertificateThatCanBeRenewed(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, install.Init(install.Options{Dir: dir, URL: "nats://0.0.0.0:4333", TLSNames: []string{"metal.example"}}))
	ca, err := os.ReadFile(filepath.Join(dir, install.CAFile))
	require.NoError(t, err)
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM(ca))
	require.NoError(t, install.Renew(dir, []string{"192.0.2.7"}))

	opts, err := server.ProcessConfigFile(filepath.Join(dir, install.ServerFile))
	require.NoError(t, err)
	for _, name := range []string{"metal.example", "192.0.2.7", "127.0.0.1"} {
		_, err := opts.TLSConfig.Certificates[0].Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: name})
		assert.NoError(t, err, name)
	}
	opts.Host, opts.Port, opts.NoSigs = "127.0.0.1", server.RANDOM_PORT, true
	outside, err := server.NewServer(opts)
	require.NoError(t, err)
	outside.Start()
	defer outside.Shutdown()
	require.True(t, outside.ReadyForConnections(logtest.Patience))
	c, err := config.Load(filepath.Join(dir, install.ConfigFile))
	require.NoError(t, err)
	c.NATS.URLs = []string{outside.ClientURL()}
	b, err := bus.Open(t.Context(), c.NATS, zap.NewNop())
	require.NoError(t, err)
	defer b.Close()
	assert.True(t, b.Conn.TLSRequired())
}

func TestPlaintextMustBeAskedFor(t *testing.T) {
	for _, plaintext := range []bool{false, true} {
		dir := t.TempDir()
		require.NoError(t, install.Init(install.Options{Dir: dir, URL: "nats://metal.example:4333", Embedded: true, Plaintext: plaintext}))
		c, err := config.Load(filepath.Join(dir, install.ConfigFile))
		require.NoError(t, err)
		assert.Equal(t, plaintext, c.NATS.TLSCertFile == "")
	}
}

func TestHandoutReplacesOnlyTheSameTenantsContextAndStaysPrivate(t *testing.T) {
	login := install.Login{URL: url, Tenant: "acme", ContextFile: filepath.Join(t.TempDir(), "acme.json")}
	require.NoError(t, os.WriteFile(login.ContextFile, []byte(`{"url": "x", "tenant": "other"}`), 0o644))
	_, err := install.PlanHandout(login)
	require.ErrorContains(t, err, "is no context of tenant acme")

	require.NoError(t, os.WriteFile(login.ContextFile, []byte(`{"url": "x", "tenant": "acme"}`), 0o644))
	handout, err := install.PlanHandout(login)
	require.NoError(t, err)
	_, err = handout.Write([]byte("creds"))
	require.NoError(t, err)
	info, err := os.Stat(login.ContextFile)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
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

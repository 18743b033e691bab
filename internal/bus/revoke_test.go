package bus_test

import (
	"fmt"
	"net/url"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/identity/account"
	"github.com/metalbus/metalbus/internal/identity/member"
	"github.com/metalbus/metalbus/internal/identity/signing"
	"github.com/metalbus/metalbus/internal/testkit/testport"
)

func dialWith(t *testing.T, url string, creds []byte) (*nats.Conn, error) {
	conn, err := nats.Connect(url, nats.UserCredentialBytes(creds), nats.Timeout(patience), nats.NoReconnect(), nats.IgnoreDiscoveredServers(),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	t.Cleanup(conn.Close)
	return conn, err
}

// cluster returns a function that starts one of three servers, also again.
func cluster(t *testing.T, keys *account.Keys) func(n int) *server.Server {
	dir := t.TempDir()
	var routes []*url.URL
	var ports []int
	for range 3 {
		port := testport.Free(t)
		routes = append(routes, &url.URL{Scheme: "nats", Host: fmt.Sprint("127.0.0.1:", port)})
		ports = append(ports, port)
	}
	return func(n int) *server.Server {
		text, err := keys.ServerConfig(account.ServerPlace{Listen: "127.0.0.1:4222", StoreDir: filepath.Join(dir, fmt.Sprint(n))})
		require.NoError(t, err)
		opts := &server.Options{NoSigs: true}
		require.NoError(t, opts.ProcessConfigString(text))
		opts.Port, opts.ServerName, opts.Routes = server.RANDOM_PORT, fmt.Sprint("n", n), routes
		opts.Cluster = server.ClusterOpts{Name: "metalbus", Host: "127.0.0.1", Port: ports[n]}
		s, err := server.NewServer(opts)
		require.NoError(t, err)
		s.Start()
		t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
		require.True(t, s.ReadyForConnections(patience))
		return s
	}
}

func TestRevocationReachesEveryServerOfAClusterAlsoOneThatWasAway(t *testing.T) {
	t.Parallel()
	c := config.NATS{KeyFile: filepath.Join(t.TempDir(), "key")}
	keys, err := account.CreateKeys(c.KeyFile)
	require.NoError(t, err)
	start := cluster(t, keys)
	own, other, away := start(0), start(1), start(2)
	c.URLs = []string{own.ClientURL()}
	b, _ := open(t, c)
	acme := named("acme")
	require.NoError(t, b.OpenAccounts(t.Context(), member.First(acme)))
	old, err := keys.Credentials(acme)
	require.NoError(t, err)
	admits := func(s *server.Server, creds []byte) (conn *nats.Conn) {
		require.Eventually(t, func() bool { conn, err = dialWith(t, s.ClientURL(), creds); return err == nil }, patience, 50*time.Millisecond)
		return conn
	}
	conn := admits(other, old)
	admits(away, old)
	away.Shutdown()
	away.WaitForShutdown()

	acme.Spec.RevokeTrigger++
	require.NoError(t, b.OpenAccounts(t.Context(), member.First(acme)))
	require.Eventually(t, conn.IsClosed, patience, 10*time.Millisecond)
	fresh, err := keys.Credentials(acme)
	require.NoError(t, err)
	for _, s := range []*server.Server{own, other, start(2)} {
		admits(s, fresh)
		_, err := dialWith(t, s.ClientURL(), old)
		assert.ErrorIs(t, err, nats.ErrAuthorization)
	}
}

func TestRevokedOrExpiredCredentialsStayOutAndFillNoLog(t *testing.T) {
	t.Parallel()
	b, logs := open(t, embeddedConfig(t))
	before, after := named("acme"), named("acme")
	after.Spec.RevokeTrigger = 1
	require.NoError(t, b.OpenAccounts(t.Context(), member.First(after)))
	require.NoError(t, b.OpenLostAccounts(t.Context(), member.First(before)))

	revoked, err := b.Keys.Credentials(before)
	require.NoError(t, err)
	expired, err := signing.Issue(signing.Grant{Expires: time.Now().Add(-time.Hour)}, func(g signing.Grant) (string, error) { return b.Keys.SignFirst(after, g) })
	require.NoError(t, err)
	for _, creds := range [][]byte{revoked, expired} {
		_, err = dialWith(t, b.URL, creds)
		assert.ErrorIs(t, err, nats.ErrAuthorization)
	}
	assert.Empty(t, logs.All())
}

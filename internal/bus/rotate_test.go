package bus_test

import (
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/bus"
	"github.com/metalbus/metalbus/internal/cli/install"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/identity/account"
)

func TestRotationCarriesAClustersStreamsWithTheirSequences(t *testing.T) {
	t.Parallel()
	c := config.NATS{KeyFile: filepath.Join(t.TempDir(), "key"), Replicas: 3, URLs: []string{""}}
	rotation := bus.Rotation{Config: c}
	keys, err := account.CreateKeys(c.KeyFile)
	require.NoError(t, err)
	text, err := keys.ServerConfig(account.ServerPlace{})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(rotation.ServerFile(), []byte(text), 0o600))
	var servers []*server.Server
	restart := func(keys *account.Keys) {
		for _, s := range servers {
			s.Shutdown()
		}
		start := cluster(t, keys)
		servers = []*server.Server{start(0), start(1), start(2)}
		c.URLs[0] = servers[0].ClientURL() // the rotation shares the list
	}
	restart(keys)

	old, _ := open(t, c)
	var stream jetstream.Stream
	require.Eventually(t, func() bool {
		stream, err = old.JS.CreateStream(t.Context(), jetstream.StreamConfig{Name: "METALBUS_A", Subjects: []string{"a.*"}, Replicas: 3})
		return err == nil
	}, patience, patience/1000)
	for n := range 4 {
		require.NoError(t, bus.Patiently(t.Context(), zap.NewNop(), "", func() error {
			_, err := old.JS.Publish(t.Context(), fmt.Sprint("a.", n), make([]byte, 200<<10), jetstream.WithMsgID(fmt.Sprint(n)))
			return err
		}))
	}
	require.NoError(t, stream.DeleteMsg(t.Context(), 2))
	want, err := stream.GetMsg(t.Context(), 3)
	require.NoError(t, err)
	old.Close()

	rotation.Before = func(step string) error {
		if step == bus.AwaitServers {
			next, err := account.KeysOf(config.NATS{KeyFile: c.KeyFile + ".next"})
			require.NoError(t, err)
			restart(next)
		}
		return nil
	}
	require.NoError(t, rotation.Run(t.Context()))
	next, _ := open(t, c)
	require.NoError(t, next.CheckNotRotating(t.Context()))
	stream, err = next.JS.Stream(t.Context(), "METALBUS_A")
	require.NoError(t, err)
	got, err := stream.GetMsg(t.Context(), 3)
	require.NoError(t, err)
	assert.Equal(t, want, got)
	assert.Equal(t, 3, stream.CachedInfo().Config.Replicas)
}

func TestRenewedCertificateIsShownWithoutARestart(t *testing.T) {
	t.Parallel()
	dir, c := t.TempDir(), embeddedConfig(t)
	require.NoError(t, install.Renew(dir, nil))
	c.TLSCertFile, c.TLSKeyFile = filepath.Join(dir, install.CertFile), filepath.Join(dir, install.CertKeyFile)
	b, _ := open(t, c)
	creds, err := b.Keys.KeyCredentials()
	require.NoError(t, err)
	connect := func() (*nats.Conn, tls.ConnectionState) {
		conn, err := nats.Connect(b.URL, nats.UserCredentialBytes(creds), nats.RootCAs(filepath.Join(dir, install.CAFile)), nats.Timeout(patience), nats.NoReconnect())
		require.NoError(t, err)
		t.Cleanup(conn.Close)
		state, err := conn.TLSConnectionState()
		require.NoError(t, err)
		return conn, state
	}
	first, _ := connect()
	require.NoError(t, install.Renew(dir, []string{"renewed.example"}))
	_, state := connect()
	assert.Contains(t, state.PeerCertificates[0].DNSNames, "renewed.example")
	require.NoError(t, first.FlushTimeout(patience))

	require.NoError(t, os.WriteFile(c.TLSKeyFile, []byte("half written"), 0o600))
	_, state = connect()
	assert.Contains(t, state.PeerCertificates[0].DNSNames, "renewed.example", "the last pair serves on")
}

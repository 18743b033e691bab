package bus_test

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"golang.org/x/sync/errgroup"

	"github.com/metalbus/metalbus/internal/bus"
	"github.com/metalbus/metalbus/internal/bus/bustest"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/identity/account"
	"github.com/metalbus/metalbus/internal/identity/member"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/pkg/api"
)

const patience = logtest.Patience

func embeddedConfig(t *testing.T) config.NATS {
	dir := t.TempDir()
	return config.NATS{Listen: "127.0.0.1:0", StoreDir: filepath.Join(dir, `the "störe" $HOME\`), KeyFile: filepath.Join(dir, "key")}
}

func open(t *testing.T, c config.NATS) (*bus.Bus, *observer.ObservedLogs) {
	core, logs := observer.New(zap.InfoLevel)
	b, err := bus.Open(t.Context(), c, zap.New(core))
	require.NoError(t, err)
	t.Cleanup(b.Close)
	return b, logs
}

func named(name string) *api.Tenant {
	return &api.Tenant{Header: api.Header{Metadata: api.Metadata{Name: name}}}
}

func credsFile(t *testing.T, b *bus.Bus, tenant string) string {
	creds, err := b.Keys.Credentials(named(tenant))
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "user.creds")
	require.NoError(t, os.WriteFile(path, creds, 0o600))
	return path
}

func login(t *testing.T, b *bus.Bus, tenant string) *nats.Conn {
	conn, err := nats.Connect(b.URL, nats.UserCredentials(credsFile(t, b, tenant)), nats.Timeout(patience),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	return conn
}

func createStream(t *testing.T, b *bus.Bus, c jetstream.StreamConfig) jetstream.Stream {
	stream, err := b.JS.CreateStream(t.Context(), c)
	require.NoError(t, err)
	return stream
}

func awaitLog(t *testing.T, logs *observer.ObservedLogs, snippet string) {
	require.Eventually(t, func() bool { return logs.FilterMessageSnippet(snippet).Len() > 0 }, patience, 10*time.Millisecond)
}

func TestStoreIsEncryptedAndSurvivesARestartWithItsAccounts(t *testing.T) {
	const marker = "a-secret-in-user-data"
	c := embeddedConfig(t)
	b, logs := open(t, c)
	require.NoError(t, b.OpenAccounts(t.Context(), member.First(named("acme"))))
	createStream(t, b, jetstream.StreamConfig{Name: "S", Subjects: []string{"s"}})
	_, err := b.JS.Publish(t.Context(), "s", []byte(marker))
	require.NoError(t, err)
	b.Close()
	assert.Empty(t, logs.All())

	blocks := 0
	require.NoError(t, filepath.WalkDir(c.StoreDir, func(path string, _ fs.DirEntry, err error) error {
		data, _ := os.ReadFile(path)
		assert.NotContains(t, string(data), marker, path)
		if strings.HasSuffix(path, ".blk") {
			blocks++
		}
		return err
	}))
	require.Positive(t, blocks)

	b, _ = open(t, c)
	login(t, b, "acme")
	stream, err := b.JS.Stream(t.Context(), "S")
	require.NoError(t, err)
	msg, err := stream.GetMsg(t.Context(), 1)
	require.NoError(t, err)
	assert.Equal(t, marker, string(msg.Data))
}

func TestStoreHasOneUserAtATime(t *testing.T) {
	c := embeddedConfig(t)
	open(t, c)
	_, err := bus.Open(t.Context(), c, zap.NewNop())
	assert.ErrorContains(t, err, "another process uses")
}

func TestStoreIsNeverOpenedWithoutItsKey(t *testing.T) {
	c := embeddedConfig(t)
	b, _ := open(t, c)
	b.Close()
	_, err := account.CreateKeys(c.KeyFile)
	require.ErrorContains(t, err, "exists")

	c.KeyFile += ".other"
	_, err = bus.Open(t.Context(), c, zap.NewNop())
	assert.ErrorContains(t, err, "put that key back")
	_, err = account.CreateKeys(c.KeyFile)
	require.NoError(t, err)
	_, err = bus.Open(t.Context(), c, zap.NewNop())
	assert.ErrorContains(t, err, "put that key back")
}

func TestTakenPortIsAnErrorThatLeavesTheStoreFree(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	c := embeddedConfig(t)
	c.Listen = taken.Addr().String()
	_, err = bus.Open(t.Context(), c, zap.NewNop())
	require.ErrorIs(t, err, bus.ErrCannotListen)
	c.Listen = "127.0.0.1:0"
	open(t, c)
}

func TestNobodyConnectsWithoutAnAdmittedAccount(t *testing.T) {
	b, _ := open(t, embeddedConfig(t))
	_, err := nats.Connect(b.URL, nats.Timeout(patience))
	assert.ErrorIs(t, err, nats.ErrAuthorization)
	_, err = nats.Connect(b.URL, nats.Timeout(patience), nats.UserCredentials(credsFile(t, b, "stranger")))
	assert.Error(t, err)
}

func TestTenantNameCannotWidenItsSubjects(t *testing.T) {
	b, _ := open(t, embeddedConfig(t))
	for _, name := range []string{"*", ">", "a.b", "", "a b", "../x"} {
		assert.Error(t, b.OpenAccounts(t.Context(), member.First(named(name))), name)
		_, err := b.Keys.Credentials(named(name))
		assert.Error(t, err, name)
	}
}

func TestProcessesAgreeOnAnAccountOnAnOutsideServer(t *testing.T) {
	outside := bustest.New(t)
	first, _ := open(t, outside.Config)
	second, _ := open(t, outside.Config)
	var admissions errgroup.Group
	for _, b := range []*bus.Bus{first, second, first, second} {
		admissions.Go(func() error { return b.OpenAccounts(t.Context(), member.First(named("acme"))) })
	}
	require.NoError(t, admissions.Wait())
	createStream(t, first, jetstream.StreamConfig{Name: "R", Subjects: []string{"metalbus.requests.acme.>"}})

	acme := login(t, second, "acme")
	require.NoError(t, first.OpenAccounts(t.Context(), member.First(named("acme"))))
	ack, err := acme.Request("metalbus.requests.acme.instance.a", nil, patience)
	require.NoError(t, err)
	assert.Contains(t, string(ack.Data), `"seq":1`)
}

func TestOutageIsLoggedWhenItStartsAndEnds(t *testing.T) {
	outside := bustest.New(t)
	b, logs := open(t, outside.Config)
	outside.Stop()
	awaitLog(t, logs, "is lost")
	outside.Start(t)
	awaitLog(t, logs, "is back")
	require.NoError(t, b.OpenAccounts(t.Context(), member.First(named("acme"))))
	assert.Equal(t, 2, logs.Len())
}

func TestOpenWaitsForAnOutsideServer(t *testing.T) {
	outside := bustest.New(t)
	outside.Stop()
	core, logs := observer.New(zap.InfoLevel)
	var opening errgroup.Group
	opening.Go(func() error {
		b, err := bus.Open(t.Context(), outside.Config, zap.New(core))
		if err == nil {
			b.Close()
		}
		return err
	})
	awaitLog(t, logs, "waiting for NATS")
	outside.Start(t)
	assert.NoError(t, opening.Wait())
}

func TestOpenWaitsForALeaderThatHasNotLoadedTheAccount(t *testing.T) {
	outside := bustest.New(t)
	first, _ := open(t, outside.Config)
	services := outside.Account(t, first.Keys.ServicesID())
	_, err := first.Conn.Subscribe("leader", func(m *nats.Msg) {
		services.RemoveMapping("$JS.API.INFO")
		_ = m.Respond([]byte(`{"error": {"code": 503, "err_code": 10039, "description": "jetstream not enabled for account"}}`))
	})
	require.NoError(t, errors.Join(err, first.Conn.Flush(), services.AddMapping("$JS.API.INFO", "leader")))
	_, logs := open(t, outside.Config)
	assert.Equal(t, 1, logs.FilterMessage("waiting for NATS").Len())
}

func TestWrongKeyForAnOutsideServerFailsAtOnce(t *testing.T) {
	c := bustest.New(t).Config
	c.KeyFile += ".other"
	_, err := account.CreateKeys(c.KeyFile)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	_, err = bus.Open(ctx, c, zap.NewNop())
	assert.ErrorContains(t, err, "nats.keyFile")

	c.URLs = []string{logtest.New(t).Server.ClientURL()}
	_, err = bus.Open(ctx, c, zap.NewNop())
	assert.ErrorContains(t, err, "the server has no accounts")
}

func TestPlainServerWorksAndSaysOnceThatTenantsAreNotIsolated(t *testing.T) {
	b, logs := open(t, config.NATS{URLs: []string{logtest.New(t).Server.ClientURL()}})
	require.NoError(t, b.OpenAccounts(t.Context(), member.First(named("acme"))))
	require.Equal(t, 1, logs.Len())
	assert.Contains(t, logs.All()[0].Message, "not isolated")
}

func TestAClusterThatLacksAServerIsWaitedForAndOneThatLacksRoomIsNot(t *testing.T) {
	unplaced := func(why string) error {
		return &jetstream.APIError{Code: 400, ErrorCode: 10005, Description: "no suitable peers for placement, " + why}
	}
	assert.True(t, bus.Transient(unplaced("peer offline")))
	assert.False(t, bus.Transient(unplaced("insufficient storage")))
}

package dev_test

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/cli/install"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/daemon"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

const request = `{"specversion": "1.0", "id": "1", "source": "test", "type": "io.metalbus.instance.requested",
	"data": {"spec": {"hostType": "small", "template": "noop"}}}`

func start(t *testing.T, opts dev.Options) *dev.Dev {
	opts.Instant = true
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	d, err := dev.Start(ctx, opts)
	require.NoError(t, err)
	t.Cleanup(func() { cancel(); assert.NoError(t, d.Close()) })
	return d
}

// requestInstance publishes as the tenant of the context file, and waits for the stream's ack.
func requestInstance(t *testing.T, d *dev.Dev) {
	login, err := client.LoadContext(filepath.Join(d.Dir, dev.ContextFile))
	require.NoError(t, err)
	conn, err := nats.Connect(login.URL, nats.UserCredentials(login.Creds), nats.Timeout(logtest.Patience))
	require.NoError(t, err)
	defer conn.Close()
	ack, err := conn.Request(events.RequestSubject(login.Tenant, "instance", "web"), []byte(request), logtest.Patience)
	require.NoError(t, err)
	require.NotContains(t, string(ack.Data), "error")
}

func awaitInstance(t *testing.T, d *dev.Dev) *api.Instance {
	return logtest.Await(t, d.Daemon.Log, dev.Tenant, "web", func(i *api.Instance) bool { return i.Status.Phase == api.PhaseReady })
}

func TestAllIsReadyBeforeTheContextFilesAppear(t *testing.T) {
	dir := t.TempDir()
	stale := filepath.Join(dir, dev.ContextFile)
	require.NoError(t, os.WriteFile(stale, []byte("{}"), 0o600))
	d := start(t, dev.Options{Dir: dir, Hosts: 3, Announce: func(d *dev.Dev) {
		assert.NoFileExists(t, stale)
		log := d.Daemon.Log
		assert.Len(t, eventlog.List[*api.Host](log), 3)
		pool, _ := eventlog.Get[*api.ExternalIPPool](log, api.Fleet, "default")
		assert.Positive(t, pool.Status.Available)
		assert.Positive(t, pool.Status.IPv6Total)
		subnet, _ := eventlog.Get[*api.Subnet](log, dev.Tenant, "default")
		assert.Equal(t, api.PhaseReady, subnet.Status.Phase)
	}})
	operator, err := os.ReadFile(filepath.Join(dir, install.OperatorFile))
	require.NoError(t, err)
	assert.Contains(t, string(operator), `"sim": "`+d.Rack.URL+`"`)

	_, err = dev.Start(t.Context(), dev.Options{Dir: dir})
	assert.ErrorContains(t, err, "already running")
	assert.FileExists(t, stale)
}

func TestRestartFindsEverythingAsItWas(t *testing.T) {
	dir := t.TempDir()
	first := start(t, dev.Options{Dir: dir, Hosts: 2})
	requestInstance(t, first)
	before := awaitInstance(t, first)
	require.NoError(t, first.Close())

	// Another test may take the port meanwhile, so only the intent is certain.
	var wanted, wantedHTTP string
	second := start(t, dev.Options{Dir: dir, Configure: func(c *config.Config) {
		wanted, wantedHTTP = "nats://"+c.NATS.Listen, "http://"+c.API.HTTP.Listen
	}})
	assert.Equal(t, []string{first.Tenant.URL, first.Tenant.HTTPURL}, []string{wanted, wantedHTTP})
	assert.Equal(t, []string{first.Tenant.Token, first.Operator.Token}, []string{second.Tenant.Token, second.Operator.Token})
	assert.Len(t, second.Rack.Hosts(), 2)
	after := awaitInstance(t, second)
	assert.Equal(t, before.Metadata.UID, after.Metadata.UID)
	assert.Equal(t, before.Status.Host, after.Status.Host)
}

func TestRestartMovesToAFreePortIfItsOwnIsTaken(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	d := start(t, dev.Options{Dir: t.TempDir(), Hosts: 1, Configure: func(c *config.Config) { c.NATS.Listen = taken.Addr().String() }})
	assert.False(t, strings.HasSuffix(d.Tenant.URL, taken.Addr().String()))
	requestInstance(t, d)
}

func TestLeftOutServicesRunFromTheWrittenConfiguration(t *testing.T) {
	for _, without := range [][]string{{service.API}, {service.Networking}, daemon.Services()} {
		t.Run(strings.Join(without, ","), func(t *testing.T) {
			d := start(t, dev.Options{Dir: t.TempDir(), Hosts: 1, Without: without})
			requestInstance(t, d)
			c, err := config.Load(filepath.Join(d.Dir, install.ConfigFile))
			require.NoError(t, err)
			logtest.Run(t, func(ctx context.Context) error { return daemon.Serve(ctx, daemon.Options{Config: c}, without) })
			awaitInstance(t, d)
		})
	}
}

func TestRealInstallationsFolderIsRefused(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, install.Init(install.Options{Dir: dir, URL: "nats://127.0.0.1:4222", Embedded: true}))
	_, err := dev.Start(t.Context(), dev.Options{Dir: dir})
	assert.ErrorContains(t, err, "was not written by `metalbus dev`")
	assert.FileExists(t, filepath.Join(dir, install.OperatorFile))
}

func TestBadOptionNamesItsFlag(t *testing.T) {
	assert.ErrorContains(t, dev.Options{Dir: "d", Without: []string{"apii"}}.Validate(), `--without: there is no service "apii"`)
	assert.ErrorContains(t, dev.Options{Dir: "d", Switch: "cisco"}.Validate(), `--switch: "cisco" is unknown`)
}

func TestIronicURLIsCheckedBeforeAnythingStarts(t *testing.T) {
	for _, bad := range []string{"localhost:6385", "127.0.0.1:6385", "http://", "http://me:secret@127.0.0.1:6385"} {
		err := dev.Options{Dir: "d", IronicURL: bad}.Validate()
		assert.EqualError(t, err, "--ironic: must look like http://127.0.0.1:6385, without credentials", bad)
	}
	assert.NoError(t, dev.Options{Dir: "d", IronicURL: "http://localhost:6385/v1"}.Validate())
}

package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/bus/bustest"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/pkg/api"
)

func outsideConfig(t *testing.T) *config.Config {
	c := config.Default()
	c.NATS = bustest.New(t).Config
	c.NATS.LeaseTTL = api.Duration(time.Hour)
	return c
}

func open(t *testing.T, opts Options) *Daemon {
	d, err := Open(t.Context(), opts)
	require.NoError(t, err)
	t.Cleanup(d.Close)
	return d
}

func run(t *testing.T, d *Daemon, names ...string) (stop func()) {
	return logtest.Run(t, func(ctx context.Context) error { return d.Run(ctx, names) })
}

func register(t *testing.T, name string, f service.Func) {
	services[name] = f
	t.Cleanup(func() { delete(services, name) })
}

// probe registers a service that tells of each start, and then idles.
func probe(t *testing.T, name string) (awaitStart func() service.Env) {
	starts := make(chan service.Env, 10)
	register(t, name, func(ctx context.Context, env service.Env) error {
		starts <- env
		<-ctx.Done()
		return ctx.Err()
	})
	return func() (env service.Env) {
		select {
		case env = <-starts:
		case <-time.After(logtest.Patience):
			require.FailNow(t, "the service did not start")
		}
		return env
	}
}

func TestStandbyTakesOverWithItsPredecessorsWritesInView(t *testing.T) {
	c, awaitStart := outsideConfig(t), probe(t, "probe")
	first, second := open(t, Options{Config: c}), open(t, Options{Config: c})
	stop := run(t, first, "probe")
	before := awaitStart()
	run(t, second, "probe")
	tenant := logtest.Create(t, first.Log, api.Fleet, "acme", &api.Tenant{})
	stop()

	after := awaitStart()
	assert.Same(t, second.Bus.Conn, after.NATS)
	assert.Len(t, after.Log.Entries(api.KindOf(tenant)), 1)
	assert.Error(t, before.CheckLease())
	assert.NoError(t, after.CheckLease())
}

func TestHooksReachTheLogTheLeaseAndTheService(t *testing.T) {
	c, awaitStart := outsideConfig(t), probe(t, "probe")
	crash := errors.New("crash")
	hooks := Hooks{LeaseIdentity: "test"}
	run(t, open(t, Options{Config: c, Hooks: hooks}), "probe")
	awaitStart()

	hooks.Adapt = func(_ string, env *service.Env) { env.Config = nil }
	hooks.Around = func(subject string, write func() error) error {
		if subject == "metalbus.internal.probe" {
			return crash
		}
		return write()
	}
	run(t, open(t, Options{Config: c, Hooks: hooks}), "probe")
	env := awaitStart()
	assert.Nil(t, env.Config)
	_, err := env.Log.Append(t.Context(), &nats.Msg{Subject: "metalbus.internal.probe"}, 0)
	assert.ErrorIs(t, err, crash)
}

func TestServiceIsStartedAgainAfterAnOutageButAnyOtherFailureEndsAll(t *testing.T) {
	failures := []error{fmt.Errorf("write: %w", nats.ErrTimeout), errors.New("broken")}
	register(t, "failing", func(context.Context, service.Env) (err error) {
		err, failures = failures[0], failures[1:]
		return err
	})
	probe(t, "healthy")
	err := Serve(t.Context(), Options{Config: outsideConfig(t)}, []string{"healthy", "failing"})
	assert.EqualError(t, err, "service failing: broken")
}

func TestMistakesAreReportedWithoutWaitingForNATS(t *testing.T) {
	outside := bustest.New(t)
	outside.Stop()
	c := config.Default()
	c.NATS, c.Backend.Settings = outside.Config, json.RawMessage(`{"uri": "x"}`)
	for want, names := range map[string][]string{
		`there is no service "helth"`:           {"helth"},
		"health-watcher is named twice":         {service.HealthWatcher, service.HealthWatcher},
		`backend.settings: unknown field "uri"`: {service.HealthWatcher},
	} {
		assert.ErrorContains(t, Serve(t.Context(), Options{Config: c}, names), want)
	}
}

func TestFindingOfTheStoreKeepsTheTimeThatItWasFirstSeen(t *testing.T) {
	d := open(t, Options{Config: outsideConfig(t)})
	first := d.storeFindings(t.Context())
	require.NotEmpty(t, first, "no service runs")
	assert.NotZero(t, first[0].Since)
	require.Eventually(t, func() bool { return resource.Now().After(first[0].Since) }, logtest.Patience, time.Millisecond)
	assert.Equal(t, first[0], d.storeFindings(t.Context())[0])
}

func TestTenantInTheLogGetsItsAccountBackAtStart(t *testing.T) {
	c := outsideConfig(t)
	acme := logtest.Create(t, open(t, Options{Config: c}).Log, api.Fleet, "acme", &api.Tenant{})
	d := open(t, Options{Config: c})

	creds, err := d.Bus.Keys.Credentials(acme)
	require.NoError(t, err)
	conn, err := nats.Connect(d.Bus.URL, nats.UserCredentialBytes(creds), nats.Timeout(logtest.Patience))
	require.NoError(t, err)
	conn.Close()
}

func TestNothingIsWrittenToAnOutsideServerWhoseStoreIsUnchecked(t *testing.T) {
	running := open(t, Options{Config: outsideConfig(t)})
	d, writes := &Daemon{Bus: running.Bus, opts: running.opts}, 0
	write := func() error { return d.write("any", func() error { writes++; return nil }) }

	d.examinedServer.Store(new("the server before a restart"))
	require.ErrorContains(t, write(), "its store is being checked")
	assert.Zero(t, writes)

	d.examinedServer.Store(new(d.Bus.Conn.ConnectedServerId()))
	require.NoError(t, write())
	assert.Equal(t, 1, writes)
}

package ops

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/bus"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/daemon"
	"github.com/metalbus/metalbus/internal/identity/account"
	"github.com/metalbus/metalbus/internal/sim"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

// flood sends requests until stop is called, which names those that were acknowledged.
func flood(t *testing.T, conn *nats.Conn) (stop func() []string) {
	ctx, cancel := context.WithCancel(t.Context())
	var (
		running sync.WaitGroup
		stored  []string
	)
	running.Go(func() {
		for n, ticks := 0, time.Tick(20*time.Millisecond); n < 500 && ctx.Err() == nil; n++ {
			name := fmt.Sprint("load-", n)
			attempt, done := context.WithTimeout(ctx, time.Second)
			ack, err := conn.RequestWithContext(attempt, events.RequestSubject("acme", "secret", name), fmt.Appendf(nil,
				`{"specversion": "1.0", "source": "load", "id": %q, "type": "io.metalbus.secret.requested", "data": {"spec": {"data": {"k": "v"}}}}`, name))
			if done(); err == nil && !strings.Contains(string(ack.Data), "error") {
				stored = append(stored, name)
			}
			<-ticks
		}
	})
	return func() []string {
		cancel()
		running.Wait()
		return stored
	}
}

func TestStolenOperatorIsRemovedAndTheKeyRotatedUnderLoadWithACrashAtEveryStep(t *testing.T) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) {
		rotateThroughCrashes(t, initialise(t, sim.Options{Hosts: 1}, "--embedded"), func() {})
	})
	t.Run("outside", func(t *testing.T) {
		in := initialise(t, sim.Options{Hosts: 1})
		server := in.startNATS()
		rotateThroughCrashes(t, in, sync.OnceFunc(func() {
			server.Kill()
			in.startNATS()
		}))
	})
}

func rotateThroughCrashes(t *testing.T, in *installation, restartNATS func()) {
	c, err := config.Load(in.configFile)
	require.NoError(t, err)
	oldKeys, err := account.KeysOf(c.NATS)
	require.NoError(t, err)
	withKey := func(args ...string) string { return site.Run(t, append(args, "--config", in.configFile)...) }
	refused := func(contextFile string, options ...nats.Option) {
		as, err := client.LoadContext(in.path(contextFile))
		require.NoError(t, err)
		if len(options) > 0 {
			as.Creds = ""
		}
		_, err = client.Connect(as, options...)
		assert.ErrorIs(t, err, nats.ErrAuthorization, contextFile)
	}
	serve := site.SpawnServe(t, in.configFile)
	acme := in.tenant()
	web := acme.Up(site.Instance("web", withUserData))
	before := acme.History(web)
	withKey("backup", in.path("backup"))
	site.Run(t, "member", "token", "admin", "--note", "tenants-own", "--context", in.path("acme.json"))
	withKey("member", "token", "admin", "--note", "the-keys", "--tenant", "acme")

	stop := flood(t, acme.Client.Conn())
	withKey("member", "add", "second", "--role", "admin")
	withKey("member", "remove", "admin")
	refused("operator.json")
	site.Await(acme, "load-0", func(*api.Secret) bool { return true })
	require.ErrorContains(t, bus.Rotation{Config: c.NATS, Before: func(string) error { return nil }}.Run(t.Context()), "metalbus serve` first")
	serve.Kill()

	// Each try ends before the first step that no try has ended before.
	errCrash, crashed := errors.New("crash"), map[string]bool{}
	for tries := 0; ; tries++ {
		err := bus.Rotation{Config: c.NATS, Before: func(step string) error {
			if !crashed[step] {
				crashed[step] = true
				return errCrash
			}
			if step == bus.AwaitServers {
				restartNATS()
			}
			return nil
		}}.Run(t.Context())
		if !errors.Is(err, errCrash) {
			require.NoError(t, err)
			break
		}
		if tries > 0 {
			_, err = daemon.Open(t.Context(), daemon.Options{Config: c})
			require.True(t, errors.Is(err, bus.ErrRotating) || errors.Is(err, nats.ErrAuthorization), "a service has started after %v: %v", crashed, err)
		}
		if crashed["fill the new store"] && !crashed["in the middle"] {
			crashed["in the middle"] = killedWhileFilling(t, in)
		}
	}
	stored := stop()
	require.NotEmpty(t, stored)

	site.SpawnServe(t, in.configFile)
	withKey("member", "credentials", "second", "--out", in.path("second.json"))
	withKey("member", "credentials", "admin", "--tenant", "acme", "--out", in.path("new.json"))
	refused("acme.json")
	for _, mint := range []func() ([]byte, error){oldKeys.KeyCredentials, oldKeys.ServicesCredentials, oldKeys.SystemCredentials} {
		creds, err := mint()
		require.NoError(t, err)
		refused("acme.json", nats.UserCredentialBytes(creds))
	}
	acme = in.login("new.json")
	site.AwaitAll(acme, func(all map[string]*api.Secret) bool {
		return all[stored[len(stored)-1]] != nil && len(all) >= len(stored)
	})
	for _, name := range stored {
		site.Get[*api.Secret](acme, name)
	}
	assert.Equal(t, before, acme.History(web)[:len(before)])
	logins := withKey("member", "list", "admin", "--tenant", "acme")
	assert.Regexp(t, `^ID.*\n.* token .*tenants-own\n.* credentials .*\n$`, logins)
	assert.Contains(t, site.Run(t, "audit", "--context", in.path("second.json")), events.AuditKeyRotated)
	site.Run(t, "audit", "--verify", "--context", in.path("second.json"))
	acme.Down(web)          // a doubt about the store would stop this
	if !c.NATS.Embedded() { // the checker opens a connection as a service would
		site.Check(t, in.configFile, in.rack.URL)
	}

	kept, err := filepath.Glob(in.path("metalbus.key.*"))
	require.NoError(t, err)
	require.Len(t, kept, 1)
	elsewhere := initialise(t, sim.Options{Hosts: 1}, "--embedded")
	site.Run(t, "restore", in.path("backup"), "--key", kept[0], "--config", elsewhere.configFile)
}

// killedWhileFilling kills the command somewhere in or after its longest step. It
// works on a rotation that is kept from replacing the key, and so from ending.
func killedWhileFilling(t *testing.T, in *installation) bool {
	old, err := account.KeysOf(config.NATS{KeyFile: in.path("metalbus.key")})
	require.NoError(t, err)
	obstacle := in.path("metalbus.key.old-" + old.ShortID())
	require.NoError(t, os.MkdirAll(filepath.Join(obstacle, "full"), 0o700))
	p := site.Spawn(t, site.Binary(t), "key", "rotate", "--config", in.configFile)
	require.Eventually(t, func() bool { return strings.Contains(p.Output(), "- fill the new store") }, site.Patience, time.Millisecond)
	p.Kill()
	require.NoError(t, os.RemoveAll(obstacle))
	return true
}

func TestAbandonedRotationLeavesTheOldKeyAtWork(t *testing.T) {
	t.Parallel()
	in := initialise(t, sim.Options{Hosts: 1}, "--embedded")
	c, err := config.Load(in.configFile)
	require.NoError(t, err)
	serve := site.SpawnServe(t, in.configFile, "api")
	in.tenant()
	serve.Kill()
	require.Error(t, bus.Rotation{Config: c.NATS, Before: func(step string) error {
		if step == "replace the key" {
			return errors.New("crash")
		}
		return nil
	}}.Run(t.Context()))
	site.Run(t, "key", "rotate", "--abandon", "--config", in.configFile)
	site.SpawnServe(t, in.configFile, "api")
	site.Get[*api.Subnet](in.login("acme.json"), "default")
}

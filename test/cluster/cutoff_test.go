package cluster

import (
	"context"
	"encoding/json"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/bus"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/identity/account"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/internal/store/secretstore"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	apiservice "github.com/metalbus/metalbus/services/api"
	"github.com/metalbus/metalbus/test/site"
)

// startBare starts three servers, and no service.
func startBare(t *testing.T) *cluster {
	c := &cluster{t: t, config: config.Default()}
	site.NATSServer(t) // so that no build comes between picking ports and using them
	c.servers, c.config.NATS.URLs = planServers(t)
	c.config.NATS.StoreDir, c.config.NATS.Replicas, c.config.NATS.KeyFile = "", len(c.servers), filepath.Join(t.TempDir(), "key")
	keys, err := account.CreateKeys(c.config.NATS.KeyFile)
	require.NoError(t, err)
	configure(t, c.servers, keys)
	c.startServers()
	c.awaitElection()
	return c
}

// through gives what a service has when it is connected to that server.
func (c *cluster) through(s *server) service.Env {
	t, settings := c.t, c.config.NATS
	settings.URLs = []string{"nats://" + s.address}
	env := service.Env{Config: c.config, Logger: zap.NewNop(), CheckLease: func() error { return nil }}
	require.NoError(t, bus.Patiently(t.Context(), env.Logger, "NATS", func() error {
		b, err := bus.Open(t.Context(), settings, env.Logger)
		if err != nil {
			return err
		}
		t.Cleanup(b.Close)
		c.js, env.NATS, env.Accounts = b.JS, b.Conn, b
		if env.Log, err = eventlog.Open(t.Context(), b.JS, eventlog.Options{Replicas: settings.Replicas}); err == nil {
			env.SecretStore, err = secretstore.Open(t.Context(), b.JS, env.Log, settings.Replicas)
		}
		return err
	}))
	return env
}

// A leader that is cut off goes on answering reads after the others have replaced it.
func TestQueryThroughAServerThatIsCutOffIsFreshOrRefused(t *testing.T) {
	t.Parallel()
	const name, fresh = "policy", "written-since"
	c := startBare(t)
	c.through(c.servers[0]) // makes the log
	leader := c.leader()
	near, far := c.through(leader), c.through(c.servers[(slices.Index(c.servers, leader)+1)%len(c.servers)])
	logtest.Run(t, func(ctx context.Context) error {
		return bus.Patiently(ctx, near.Logger, "NATS", func() error { return apiservice.Run(ctx, near) })
	})
	// ask gives "" for no reply, and for a refusal that tells the asker to try again.
	ask := func(query events.Query) string {
		reply, err := near.NATS.Request(events.QuerySubject(api.Fleet, query)+".healthpolicy."+name, nil, 2*time.Second)
		var answer events.Answer
		if err != nil || json.Unmarshal(reply.Data, &answer) == nil && answer.Error != nil && answer.Error.Code == events.CodeUnavailable {
			return ""
		}
		return string(reply.Data)
	}
	// Once it has answered a request, the service is past the start that a cut would fail.
	ctx, cancel := context.WithTimeout(t.Context(), site.Patience)
	defer cancel()
	_, err := client.New(near.NATS, api.Fleet).Apply(ctx, site.Named(name, &api.HealthPolicy{Spec: api.HealthPolicySpec{Strategy: "notify"}}))
	require.NoError(t, err)
	c.eventually("queries are answered", func() bool { return ask(events.QueryGet) != "" })

	heal := c.isolate(leader)
	c.eventually("the other two take a write", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := eventlog.Update(ctx, far.Log.Declare(eventlog.Writes{Fields: []string{"metadata"}}), api.Fleet, name, func(p *api.HealthPolicy) (events.What, error) {
			p.Metadata.Labels = map[string]string{fresh: "true"}
			return events.Updated, nil
		})
		return err == nil
	})
	var asking sync.WaitGroup
	for _, query := range []events.Query{events.QueryGet, events.QueryList, events.QueryReplay} {
		asking.Go(func() {
			if answer := ask(query); answer != "" {
				assert.Contains(t, answer, fresh, query)
			}
		})
	}
	asking.Wait()

	heal()
	var answer string
	c.eventually("queries are answered again", func() bool { answer = ask(events.QueryGet); return answer != "" })
	assert.Contains(t, answer, fresh)
}

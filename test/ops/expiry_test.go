package ops

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/bus"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/sim"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/internal/store/tenantstreams"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func expireNow(t *testing.T, s *site.Site, name string) {
	<-s.Daemon.Started(service.Janitor)
	logtest.Edit(t, s.Daemon.Log, dev.Tenant, name, func(i *api.Instance) { i.Spec.ExpiresAt = new(time.Now()) })
}

func TestExpiryOnAFullDiskIsPutOffSinceNoExtensionIsTaken(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	s.Up(site.Instance("db"))
	require.NoError(t, records.Fulls(s.Daemon.Log).Update(s.Ctx(), "test", func(*records.Full) (*records.Full, error) { return &records.Full{}, nil }))
	expireNow(t, s, "db")
	assert.False(t, resource.Deleting(site.Await(s.User, "db", site.Says[*api.Instance](api.ConditionExpiring, "ExpiryPutOff"))))
}

func TestExpiryIsPutOffWhileOnlyTheAPIIsDown(t *testing.T) {
	t.Parallel()
	in := initialise(t, sim.Options{Hosts: 1})
	in.startNATS()
	front := site.SpawnServe(t, in.configFile, service.API)
	site.SpawnServe(t, in.configFile, service.Janitor)
	in.tenant().Apply(site.Instance("db", func(spec *api.InstanceSpec) { spec.ExpiresAt = new(time.Now().Add(time.Minute)) }))
	site.Await(in.login("acme.json"), "db", site.Says[*api.Instance](api.ConditionExpiring, "ExpiresSoon"))
	front.Kill()

	c, err := config.Load(in.configFile)
	require.NoError(t, err)
	b, err := bus.Join(t.Context(), c.NATS)
	require.NoError(t, err)
	defer b.Close()
	log, err := eventlog.Open(t.Context(), b.JS, eventlog.Options{})
	require.NoError(t, err)
	logtest.Edit(t, log, "acme", "db", func(i *api.Instance) { i.Spec.ExpiresAt = new(time.Now()) })
	eventually(t, "the expiry is put off", func() bool {
		db, _ := eventlog.Get[*api.Instance](log, "acme", "db")
		return db.Status.Condition(api.ConditionExpiring).Reason == "ExpiryPutOff"
	})
}

func TestExpiryDoesNotPassRequestsThatTheTenantSentInTime(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1, Configure: func(c *config.Config) { c.API.Requests = config.Rate{PerSecond: 1, Burst: 1} }})
	s.Up(site.Instance("db"))
	for range 4 {
		_, err := s.Daemon.Bus.JS.Publish(s.Ctx(), "metalbus.requests.demo.instance.db", []byte("it may be an extension"))
		require.NoError(t, err)
	}
	expireNow(t, s, "db")
	site.AwaitAll(s.User, func(all map[string]*api.Instance) bool { return len(all) == 0 })
	requests, err := s.Daemon.Bus.JS.Stream(s.Ctx(), tenantstreams.RequestStream(dev.Tenant))
	require.NoError(t, err)
	assert.Zero(t, requests.CachedInfo().State.Msgs)
}

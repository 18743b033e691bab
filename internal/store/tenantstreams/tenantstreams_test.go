package tenantstreams

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
)

func TestStreamsAreUpdatedOnlyWhenTheConfigurationChanges(t *testing.T) {
	bus, cfg := logtest.New(t), config.Default()
	updates, err := bus.NATS.SubscribeSync(jetstream.DefaultAPIPrefix + "STREAM.UPDATE.*")
	require.NoError(t, err)
	for _, bytes := range []int64{1 << 20, 1 << 20, 2 << 20, 2 << 20} {
		cfg.API.RequestBytes = bytes
		require.NoError(t, Create(t.Context(), bus.JS, cfg, "demo"))
		requests, err := bus.JS.Stream(t.Context(), RequestStream("demo"))
		require.NoError(t, err)
		assert.Equal(t, bytes, requests.CachedInfo().Config.MaxBytes)
	}
	count, _, err := updates.Pending()
	require.NoError(t, err)
	assert.Equal(t, 1, count)
}

func TestLowerLimitWaitsUntilTheRequestsFit(t *testing.T) {
	bus, cfg := logtest.New(t), config.Default()
	require.NoError(t, Create(t.Context(), bus.JS, cfg, "demo"))
	_, err := bus.JS.Publish(t.Context(), "metalbus.requests.demo.instance.web", make([]byte, 4<<10))
	require.NoError(t, err)
	cfg.API.RequestBytes = 2 << 10
	require.NoError(t, Create(t.Context(), bus.JS, cfg, "demo"))
	requests, err := bus.JS.Stream(t.Context(), RequestStream("demo"))
	require.NoError(t, err)
	require.NoError(t, requests.DeleteMsg(t.Context(), 1), "the request is still there")

	require.NoError(t, Create(t.Context(), bus.JS, cfg, "demo"))
	info, err := requests.Info(t.Context())
	require.NoError(t, err)
	assert.Equal(t, cfg.API.RequestBytes, info.Config.MaxBytes)
}

func TestOlderTenantsStreamsKeepTheirMessagesAndGiveUpTheirReservation(t *testing.T) {
	bus := logtest.New(t)
	for _, old := range []jetstream.StreamConfig{
		{
			Name: RequestStream("demo"), Subjects: []string{"metalbus.requests.demo.>", "metalbus.operator.demo.>"},
			MaxBytes: 64 << 20, Discard: jetstream.DiscardNew, Duplicates: 100 * time.Millisecond,
			RePublish: &jetstream.RePublish{Source: ">", Destination: ArrivalSubjects("demo"), HeadersOnly: true},
		},
		{
			Name: OutcomeStream("demo"), Subjects: []string{OutcomeSubject("demo", ">")}, MaxBytes: 128 << 20, MaxAge: time.Hour,
			RePublish: &jetstream.RePublish{Source: OutcomeSubject("demo", ">"), Destination: "metalbus.status.demo.request.>"},
		},
	} {
		_, err := bus.JS.CreateStream(t.Context(), old)
		require.NoError(t, err)
	}
	publish := func(subject string) string {
		ack, err := bus.JS.Publish(t.Context(), subject, []byte("{}"))
		require.NoError(t, err)
		return ack.Stream
	}
	before := []string{publish("metalbus.operator.demo.instance.a"), publish(OutcomeSubject("demo", "key"))}

	require.NoError(t, Create(t.Context(), bus.JS, config.Default(), "demo"))

	for _, stream := range before {
		_, err := At(t.Context(), bus.NATS, stream, 1)
		require.NoError(t, err)
	}
	assert.Equal(t, OperatorStream("demo"), publish("metalbus.operator.demo.instance.a"))
	assert.Equal(t, "demo", TenantOf(OperatorStream("demo")))
	server, err := bus.Server.Jsz(nil)
	require.NoError(t, err)
	assert.EqualValues(t, 1<<20, server.ReservedStore)
}

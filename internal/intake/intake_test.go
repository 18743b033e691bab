package intake

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/eventlog/logtest"
	"github.com/metalbus/metalbus/pkg/api"
)

func TestStreamsAreUpdatedOnlyWhenTheConfigurationChanges(t *testing.T) {
	bus, cfg := logtest.New(t), config.Default()
	updates, err := bus.NATS.SubscribeSync(jetstream.DefaultAPIPrefix + "STREAM.UPDATE.*")
	require.NoError(t, err)
	for _, retention := range []time.Duration{time.Hour, time.Hour, time.Minute, time.Minute} {
		cfg.Retention = api.Duration(retention)
		require.NoError(t, Create(t.Context(), bus.JS, cfg, "demo"))
		outcomes, err := bus.JS.Stream(t.Context(), OutcomeStream("demo"))
		require.NoError(t, err)
		assert.Equal(t, retention, outcomes.CachedInfo().Config.MaxAge)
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

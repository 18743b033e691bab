package cluster

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

// A paused consumer delivers nothing, but keeps its heartbeats, so the NATS
// client sees no reason to replace it.
func TestSilentConsumerIsNoticedAndItsViewRebuilt(t *testing.T) {
	t.Parallel()
	bus := logtest.New(t)
	core, logs := observer.New(zap.InfoLevel)
	log := bus.Open(t, eventlog.Options{Logger: zap.New(core)})
	stream, err := bus.JS.Stream(t.Context(), eventlog.Stream)
	require.NoError(t, err)
	consumers := stream.ConsumerNames(t.Context())
	for name := range consumers.Name() {
		_, err := stream.PauseConsumer(t.Context(), name, time.Now().Add(time.Hour))
		require.NoError(t, err)
	}
	require.NoError(t, consumers.Err())
	missed := logtest.Create(t, bus.Log, tenant, "missed", &api.Instance{})

	require.Eventually(t, func() bool { return logs.FilterMessage("the event log is back").Len() > 0 }, site.Patience, 50*time.Millisecond)
	assert.Equal(t, "the consumer delivers nothing", logs.FilterMessageSnippet("gone silent").All()[0].ContextMap()["error"])
	assert.Equal(t, []*api.Instance{missed}, eventlog.List[*api.Instance](log))
	logtest.Create(t, bus.Log, tenant, "later", &api.Instance{})
	logtest.Await(t, log, tenant, "later", func(*api.Instance) bool { return true })
}

package eventlog_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/pkg/api"
)

func TestCensusTellsALostEventFromEditsAndPurges(t *testing.T) {
	bus := logtest.New(t)
	incomplete := func() bool {
		later := bus.Open(t, eventlog.Options{})
		lost, err := later.Incomplete(t.Context())
		require.NoError(t, err)
		exceeds, err := bus.Log.Exceeds(t.Context(), later)
		require.NoError(t, err)
		assert.Equal(t, lost, exceeds, "a view from before the loss knows more")
		return lost
	}
	for n := range 20 {
		logtest.Create(t, bus.Log, "acme", fmt.Sprint("i-", n), &api.Instance{})
	}
	logtest.Create(t, bus.Log, "acme", "web", &api.Instance{})
	require.NoError(t, raise(t.Context(), bus.Log))
	require.NoError(t, bus.Log.TakeCensus(t.Context()))
	assert.False(t, incomplete())

	for n := range 10 {
		logtest.Edit(t, bus.Log, "acme", fmt.Sprint("i-", n), bury)
		logtest.Create(t, bus.Log, "acme", fmt.Sprint("new-", n), &api.Instance{})
	}
	_, err := bus.Log.Purge(t.Context(), time.Now().Add(time.Hour))
	require.NoError(t, err)
	assert.False(t, incomplete())

	require.NoError(t, bus.Log.Sync(t.Context()))
	require.NoError(t, bus.Log.TakeCensus(t.Context()))
	stream, err := bus.JS.Stream(t.Context(), eventlog.Stream)
	require.NoError(t, err)
	require.NoError(t, stream.DeleteMsg(t.Context(), bus.Log.Peek(web).Seq))
	assert.True(t, incomplete())
}

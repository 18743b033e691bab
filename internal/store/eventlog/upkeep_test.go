package eventlog_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/pkg/api"
)

func TestNameThatIsUsedAgainLosesItsOldHistoryAfterRetention(t *testing.T) {
	bus := logtest.New(t)
	logtest.Create(t, bus.Log, "acme", "web", &api.Instance{})
	logtest.Edit(t, bus.Log, "acme", "web", bury)
	logtest.Create(t, bus.Log, "acme", "web", &api.Instance{})
	for _, step := range []struct {
		cutoff time.Duration
		left   int
	}{{-time.Hour, 3}, {time.Hour, 1}, {time.Hour, 1}} {
		_, err := bus.Log.Purge(t.Context(), time.Now().Add(step.cutoff))
		require.NoError(t, err)
		assert.Len(t, bus.History(t, web), step.left)
	}
}

func TestPurgeReadsOnlyTheHistoryOfNamesThatWereUsedAgain(t *testing.T) {
	bus := logtest.New(t)
	logtest.Create(t, bus.Log, "acme", "db", &api.Instance{})
	logtest.Create(t, bus.Log, "acme", "web", &api.Instance{})
	logtest.Edit(t, bus.Log, "acme", "web", bury)
	logtest.Create(t, bus.Log, "acme", "web", &api.Instance{})
	for range 5 {
		require.NoError(t, raise(t.Context(), bus.Log))
	}
	reads, err := bus.NATS.SubscribeSync("$JS.API.STREAM.MSG.GET." + eventlog.Stream)
	require.NoError(t, err)

	purged, err := bus.Log.Purge(t.Context(), time.Now().Add(time.Hour))
	require.NoError(t, err)
	assert.Equal(t, 1, purged)

	require.NoError(t, bus.NATS.Flush())
	count, _, err := reads.Pending()
	require.NoError(t, err)
	require.NotZero(t, count)
	for range count {
		read, err := reads.NextMsgWithContext(t.Context())
		require.NoError(t, err)
		assert.NotContains(t, string(read.Data), "instance.db")
	}
	assert.Len(t, bus.History(t, web), 6)
}

func TestViewOfAStoreThatWasReplacedNeverSyncsAgain(t *testing.T) {
	bus := logtest.New(t)
	logtest.Create(t, bus.Log, "acme", "web", &api.Instance{})
	for range 100 {
		require.NoError(t, raise(t.Context(), bus.Log))
	}
	require.NoError(t, bus.Log.Sync(t.Context()))
	require.NoError(t, bus.JS.DeleteStream(t.Context(), eventlog.Stream))
	bus.Open(t, eventlog.Options{})

	assert.ErrorIs(t, bus.Log.Sync(t.Context()), eventlog.ErrReplaced)
	assert.ErrorIs(t, bus.Log.AwaitReplaced(t.Context()), eventlog.ErrReplaced)
	assert.False(t, bus.Log.Live())
}

func TestWriterReturnsOnlyOnceTheWatchersKnow(t *testing.T) {
	bus := logtest.New(t)
	telling := make(chan struct{})
	// The writer has its acknowledgement only after the follower has brought the record.
	log := bus.Open(t, eventlog.Options{Around: func(subject string, write func() error) error {
		err := write()
		<-telling
		return err
	}})
	var told atomic.Bool
	claims := eventlog.NewRecords[int](log, "claim")
	returned, hasReturned := context.WithCancel(t.Context())
	claims.Watch(t.Context(), func(string, *int, *int) {
		close(telling)
		// A writer that is right cannot return meanwhile, so this runs out.
		slow, cancel := context.WithTimeout(returned, 200*time.Millisecond)
		defer cancel()
		<-slow.Done()
		told.Store(true)
	})
	require.NoError(t, claims.Update(t.Context(), "a", func(*int) (*int, error) { return new(1), nil }))
	assert.True(t, told.Load())
	hasReturned()
}

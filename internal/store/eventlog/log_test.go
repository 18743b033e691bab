package eventlog_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/pkg/api"
)

var web = resource.KeyFor[*api.Instance]("acme", "web")

func raise(ctx context.Context, log *eventlog.Log) error {
	_, err := eventlog.Update(ctx, log, "acme", "web", func(i *api.Instance) (events.What, error) {
		i.Spec.RestartTrigger++
		return events.Updated, nil
	})
	return err
}

func bury(i *api.Instance) {
	i.Metadata.Deletion = &api.Deletion{RequestedAt: resource.Now(), FinishedAt: resource.Now()}
}

func TestRacingWritersLoseNoUpdateAndLeaveNoGap(t *testing.T) {
	bus := logtest.New(t)
	logtest.Create(t, bus.Log, "acme", "web", &api.Instance{})
	var writers sync.WaitGroup
	for range 4 {
		log := bus.Open(t, eventlog.Options{})
		writers.Go(func() {
			for range 25 {
				assert.NoError(t, raise(t.Context(), log))
			}
		})
	}
	writers.Wait()
	history := bus.History(t, web)
	require.Len(t, history, 101)
	for n, event := range history {
		o, err := event.Object()
		require.NoError(t, err)
		assert.EqualValues(t, n+1, o.Head().Metadata.Revision)
		assert.EqualValues(t, n, o.(*api.Instance).Spec.RestartTrigger)
	}
}

func TestChangeThatChangesNothingWritesNothing(t *testing.T) {
	bus := logtest.New(t)
	logtest.Create(t, bus.Log, "acme", "web", &api.Instance{})
	logtest.Edit(t, bus.Log, "acme", "web", func(*api.Instance) {})
	assert.Len(t, bus.History(t, web), 1)
}

func TestSaveAfterAnotherWriterIsAConflict(t *testing.T) {
	bus := logtest.New(t)
	logtest.Create(t, bus.Log, "acme", "web", &api.Instance{})
	stale := bus.Log.Peek(web)
	require.NoError(t, raise(t.Context(), bus.Log))
	i := stale.Copy().(*api.Instance)
	i.Spec.HostType = "large"
	_, err := bus.Log.Save(t.Context(), stale, i, events.Updated)
	assert.ErrorIs(t, err, eventlog.ErrConflict)
}

func TestRefusalFromAStaleViewIsDecidedAgain(t *testing.T) {
	bus := logtest.New(t)
	ctx, stopView := context.WithCancel(t.Context())
	logtest.Create(t, bus.Log, "acme", "web", &api.Instance{})
	behind, err := eventlog.Open(ctx, bus.JS, eventlog.Options{})
	require.NoError(t, err)
	stopView()
	require.Eventually(t, func() bool { return behind.AwaitLive(ctx) != nil }, logtest.Patience, time.Millisecond)
	require.NoError(t, raise(t.Context(), bus.Log))

	_, err = eventlog.Update(t.Context(), behind, "acme", "web", func(i *api.Instance) (events.What, error) {
		if i.Spec.RestartTrigger == 0 {
			return "", errors.New("decided on the old state")
		}
		return events.Updated, nil
	})
	assert.NoError(t, err)
}

func TestWriterKeepsFieldsThatItDoesNotKnow(t *testing.T) {
	bus := logtest.New(t)
	_, err := bus.JS.Publish(t.Context(), eventlog.Subject(web), []byte(`{"data": {
		"metadata": {"name": "web", "tenant": "acme", "uid": "u", "revision": 1},
		"spec": {"gpu": 9007199254740993},
		"status": {"conditions": [{"type": "Ready", "status": "False", "severity": "low"}], "host": {"name": "h", "rack": 7}}}}`))
	require.NoError(t, err)
	logtest.Edit(t, bus.Log, "acme", "web", func(i *api.Instance) {
		i.Status.Conditions = append([]api.Condition{{Type: "Healthy"}}, i.Status.Conditions...)
		i.Status.Host = nil
	})
	stored := string(bus.Log.Peek(web).JSON)
	assert.Contains(t, stored, `"gpu":9007199254740993`)
	assert.Contains(t, stored, `"severity":"low","status":"False","type":"Ready"`)
	assert.NotContains(t, stored, "rack", "what was removed takes its unknown fields with it")
}

func TestEventsAreRepublishedAndRecordsAreNot(t *testing.T) {
	bus := logtest.New(t)
	sub, err := bus.NATS.SubscribeSync("metalbus.status.>")
	require.NoError(t, err)
	require.NoError(t, eventlog.NewRecords[int](bus.Log, "claim").Update(t.Context(), "a", func(*int) (*int, error) { return new(1), nil }))
	ctx := eventlog.WithCause(t.Context(), eventlog.Cause{CorrelationID: "42", TraceParent: "trace"})
	_, err = bus.Log.Save(ctx, bus.Log.Peek(web), &api.Instance{}, events.Created)
	require.NoError(t, err)
	require.NoError(t, raise(t.Context(), bus.Log))

	for _, want := range []events.What{events.Created, events.Updated} {
		msg, err := sub.NextMsg(logtest.Patience)
		require.NoError(t, err)
		assert.Equal(t, "metalbus.status.acme.instance.web", msg.Subject)
		var event events.Event
		require.NoError(t, json.Unmarshal(msg.Data, &event))
		assert.Equal(t, []any{want, "42", "trace"}, []any{event.What(), event.CorrelationID, event.TraceParent})
	}
}

func TestViewLoadsWholeWhileSubjectsAreRewritten(t *testing.T) {
	bus := logtest.New(t)
	for n := range 300 {
		logtest.Create(t, bus.Log, "acme", fmt.Sprint("i-", n), &api.Instance{})
	}
	logtest.Create(t, bus.Log, "acme", "web", &api.Instance{})
	var loaded atomic.Bool
	var writer sync.WaitGroup
	writer.Go(func() {
		for !loaded.Load() {
			assert.NoError(t, raise(t.Context(), bus.Log))
		}
	})
	second := bus.Open(t, eventlog.Options{})
	assert.Len(t, eventlog.List[*api.Instance](second), 301)
	loaded.Store(true)
	writer.Wait()
	require.NoError(t, second.Sync(t.Context()))
	assert.Equal(t, bus.Log.Peek(web).Seq, second.Peek(web).Seq)
}

func TestStoreOfAnotherFormatIsRefusedUntouched(t *testing.T) {
	bus := logtest.New(t)
	_, err := bus.JS.Publish(t.Context(), "metalbus.internal.log.format", []byte(`{"version": 99, "id": "x"}`))
	require.NoError(t, err)
	_, err = eventlog.Open(t.Context(), bus.JS, eventlog.Options{MaxBytes: 1 << 20})
	assert.ErrorContains(t, err, "format version 99")
	stream, err := bus.JS.Stream(t.Context(), eventlog.Stream)
	require.NoError(t, err)
	assert.EqualValues(t, -1, stream.CachedInfo().Config.MaxBytes)
}

func TestFullStreamRefusesWritesKeepsStateAndStillOpens(t *testing.T) {
	bus := logtest.New(t)
	log := bus.Open(t, eventlog.Options{MaxBytes: 32 << 10})
	logtest.Create(t, log, "acme", "first", &api.Instance{})
	logtest.Create(t, log, "acme", "web", &api.Instance{})
	var err error
	for n := 0; err == nil && n < 900; n++ {
		err = raise(t.Context(), log)
	}
	require.ErrorContains(t, err, "maximum bytes exceeded")
	for n, err := 0, error(nil); err == nil && n < 900; n++ {
		_, err = bus.JS.PublishMsg(t.Context(), &nats.Msg{Subject: "metalbus.internal.log.barrier"})
	}
	assert.Len(t, eventlog.List[*api.Instance](bus.Open(t, eventlog.Options{})), 2)
}

func TestPurgeRemovesOnlyOldTombstonesHistory(t *testing.T) {
	bus := logtest.New(t)
	claims := eventlog.NewRecords[int](bus.Log, "claim")
	for _, value := range []*int{new(1), nil} {
		require.NoError(t, claims.Update(t.Context(), "a", func(*int) (*int, error) { return value, nil }))
	}
	logtest.Create(t, bus.Log, "acme", "alive", &api.Instance{})
	logtest.Create(t, bus.Log, "acme", "web", &api.Instance{})
	logtest.Edit(t, bus.Log, "acme", "web", bury)
	other := bus.Open(t, eventlog.Options{})

	purged, err := bus.Log.Purge(t.Context(), time.Now().Add(-time.Hour))
	require.NoError(t, err)
	assert.Zero(t, purged)
	purged, err = bus.Log.Purge(t.Context(), time.Now().Add(time.Hour))
	require.NoError(t, err)
	assert.Equal(t, 2, purged)
	assert.Empty(t, bus.History(t, web))
	assert.Len(t, bus.History(t, resource.KeyFor[*api.Instance]("acme", "alive")), 1)

	// A view that heard nothing of the purge can use the names again.
	assert.EqualValues(t, 1, logtest.Create(t, other, "acme", "web", &api.Instance{}).Metadata.Revision)
	assert.NoError(t, eventlog.NewRecords[int](other, "claim").Update(t.Context(), "a", func(*int) (*int, error) { return new(2), nil }))
}

func TestRecordHasOneWinner(t *testing.T) {
	bus := logtest.New(t)
	var winners atomic.Int32
	var racers sync.WaitGroup
	for n := range 8 {
		claims := eventlog.NewRecords[int](bus.Open(t, eventlog.Options{}), "claim")
		racers.Go(func() {
			err := claims.Update(t.Context(), "10-0-0-2", func(held *int) (*int, error) {
				if held != nil {
					return nil, errors.New("taken")
				}
				return &n, nil
			})
			if err == nil {
				winners.Add(1)
			}
		})
	}
	racers.Wait()
	assert.EqualValues(t, 1, winners.Load())
}

func TestIndexFollowsChangesAndDeletions(t *testing.T) {
	bus := logtest.New(t)
	logtest.Create(t, bus.Log, "acme", "web", &api.Instance{Spec: api.InstanceSpec{HostType: "small"}})
	byType := eventlog.NewIndex(t.Context(), bus.Log, func(i *api.Instance) []string { return []string{i.Spec.HostType} })
	counts := func() [2]int { return [2]int{byType.Count("small"), len(byType.Get("large"))} }
	assert.Equal(t, [2]int{1, 0}, counts())
	logtest.Edit(t, bus.Log, "acme", "web", func(i *api.Instance) { i.Spec.HostType = "large" })
	assert.Equal(t, [2]int{0, 1}, counts())
	logtest.Edit(t, bus.Log, "acme", "web", bury)
	assert.Equal(t, [2]int{0, 0}, counts())
}

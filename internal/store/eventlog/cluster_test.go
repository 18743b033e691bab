package eventlog_test

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/internal/store/quorum"
	"github.com/metalbus/metalbus/internal/store/quorumtest"
	"github.com/metalbus/metalbus/pkg/api"
)

func TestDeposedLeaderNeitherHidesAResourceNorTurnsItBack(t *testing.T) {
	bus := logtest.New(t)
	cluster := &quorumtest.Cluster{JetStream: bus.JS}
	log, err := eventlog.Open(t.Context(), cluster, eventlog.Options{})
	require.NoError(t, err)
	logtest.Create(t, log, "acme", "web", &api.Instance{})
	created := log.Peek(web).Seq
	require.NoError(t, raise(t.Context(), log))

	for _, lag := range []struct {
		upTo        uint64
		gets, infos int
	}{{created - 1, 1, 1}, {created, 1, 0}} {
		cluster.Lag(lag.upTo, lag.gets, lag.infos)
		entry, err := log.Read(t.Context(), web)
		require.NoError(t, err)
		assert.Greater(t, entry.Seq, created, "%+v", lag)
	}
	cluster.Lag(created-1, 100, 0)
	_, err = log.Read(t.Context(), web)
	assert.ErrorIs(t, err, quorum.ErrBehind)
	assert.True(t, log.Peek(web).Exists(), "the view keeps it")
}

func TestLeaderThatHasYetToStoreWhatTheViewHasDoesNotHideIt(t *testing.T) {
	bus := logtest.New(t)
	cluster := &quorumtest.Cluster{JetStream: bus.JS}
	log, err := eventlog.Open(t.Context(), cluster, eventlog.Options{})
	require.NoError(t, err)
	logtest.Create(t, log, "acme", "web", &api.Instance{})
	cluster.Stall(log.Peek(web).Seq - 1)
	_, err = eventlog.Fetch[*api.Instance](t.Context(), log, "acme", "web")
	assert.NoError(t, err)
}

func TestOnlyALeaderThatHearsFromAMajorityIsBelieved(t *testing.T) {
	const never, fresh, old = 0, time.Second, 5 * time.Second
	for _, c := range []struct {
		leader string
		b, c   time.Duration
		want   bool
	}{
		{"a", fresh, fresh, true}, {"a", old, fresh, true}, {"a", fresh, never, true},
		{"a", old, old, false}, {"a", never, never, false}, {"", fresh, fresh, false}, {"b", fresh, fresh, false},
	} {
		seenByA := &jetstream.ClusterInfo{Leader: c.leader, Replicas: []*jetstream.PeerInfo{{Name: "b", Active: c.b}, {Name: "c", Active: c.c}}}
		assert.Equal(t, c.want, quorum.HasQuorum(seenByA), "%+v", c)
	}
	assert.True(t, quorum.HasQuorum(nil), "a server on its own")
}

func TestLimitBelowWhatTheLogHoldsIsRefusedAndDropsNothing(t *testing.T) {
	bus := logtest.New(t)
	logtest.Create(t, bus.Log, "acme", "web", &api.Instance{})
	for range 10 {
		require.NoError(t, raise(t.Context(), bus.Log))
	}
	_, err := eventlog.Open(t.Context(), bus.JS, eventlog.Options{MaxBytes: 2 << 10})
	assert.ErrorContains(t, err, "nats.maxBytes")
	assert.Len(t, bus.History(t, web), 11)
}

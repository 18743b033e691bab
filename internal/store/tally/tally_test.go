package tally

import (
	"context"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/lease"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/internal/store/tenantstreams"
)

// streams are a tenant's, with five requests waiting.
type streams struct {
	Tally
	t                  *testing.T
	requests, outcomes jetstream.Stream
}

func newStreams(t *testing.T) *streams {
	bus := logtest.New(t)
	require.NoError(t, tenantstreams.Create(t.Context(), bus.JS, config.Default(), "demo"))
	s := &streams{Tally: Tally{Log: bus.Log, JS: bus.JS, Tenant: "demo"}, t: t}
	var err error
	s.requests, err = bus.JS.Stream(t.Context(), tenantstreams.RequestStream("demo"))
	require.NoError(t, err)
	s.outcomes, err = bus.JS.Stream(t.Context(), tenantstreams.OutcomeStream("demo"))
	require.NoError(t, err)
	for range 5 {
		s.publish("metalbus.requests.demo.secret.x")
	}
	return s
}

func (s *streams) publish(subject string) {
	_, err := s.JS.Publish(s.t.Context(), subject, nil)
	require.NoError(s.t, err)
}

func (s *streams) storeOutcome()     { s.publish(tenantstreams.OutcomeSubject("demo", "key")) }
func (s *streams) remove(seq uint64) { require.NoError(s.t, s.requests.DeleteMsg(s.t.Context(), seq)) }

func (s *streams) answer(seqs ...uint64) {
	for _, seq := range seqs {
		s.storeOutcome()
		s.remove(seq)
	}
}

func (s *streams) purge(below uint64) {
	require.NoError(s.t, s.outcomes.Purge(s.t.Context(), jetstream.WithPurgeSequence(below)))
}

// loss checks, and accepts what that finds.
func (s *streams) loss() string {
	require.NoError(s.t, s.Check(s.t.Context()))
	doubt := records.Doubts(s.Log).Get(records.ReasonDamaged)
	if doubt == nil {
		return ""
	}
	require.NoError(s.t, records.EndDoubts(s.t.Context(), s.Log, []string{records.ReasonDamaged}))
	return doubt.Problem
}

func TestRequestThatLeavesWithoutAnOutcomeIsALossAndIsToldOnce(t *testing.T) {
	s := newStreams(t)
	require.Empty(t, s.loss())
	s.answer(1)
	require.NoError(t, s.Repeat(t.Context()))
	s.remove(2)
	require.Empty(t, s.loss())
	s.storeOutcome()
	require.NoError(t, s.Added(t.Context(), 1))
	s.remove(3)
	assert.Equal(t, "tenant demo has lost 1 waiting requests, or their outcomes", s.loss())
	assert.Empty(t, s.loss())
}

func TestOutcomeThatLeavesWithoutATrimIsALossAndIsToldOnce(t *testing.T) {
	s := newStreams(t)
	require.Empty(t, s.loss())
	s.answer(1, 2, 3, 4, 5)
	require.NoError(t, s.Trim(t.Context(), 2))
	require.Empty(t, s.loss(), "the purge may come late")
	s.purge(2)
	require.Empty(t, s.loss())
	require.NoError(t, s.outcomes.DeleteMsg(t.Context(), 4))
	assert.Equal(t, "tenant demo has lost 1 outcomes", s.loss())
	require.NoError(t, s.Trim(t.Context(), 4))
	s.purge(4)
	assert.Empty(t, s.loss(), "a trim up to the hole does not find it again")
}

func TestCrashBetweenOutcomeAndRemovalNeitherAlarmsNorHidesALaterLoss(t *testing.T) {
	s := newStreams(t)
	require.Empty(t, s.loss())
	s.storeOutcome()
	require.Empty(t, s.loss())
	require.NoError(t, s.Repeat(t.Context()))
	s.remove(1)
	s.answer(2, 3, 4, 5)
	require.Empty(t, s.loss())
	s.publish("metalbus.requests.demo.secret.x")
	s.remove(6)
	assert.NotEmpty(t, s.loss())
}

func TestStreamsThatWereNeverCountedHaveLostNothing(t *testing.T) {
	s := newStreams(t)
	s.remove(1)
	require.Empty(t, s.loss())
	require.NoError(t, s.Forget(t.Context()))
	s.remove(2)
	assert.Empty(t, s.loss())
}

func TestReplicaThatWakesWithoutItsLeaseNeitherCountsNorRaisesADoubt(t *testing.T) {
	s := newStreams(t)
	require.Empty(t, s.loss())
	leases, err := lease.Open(t.Context(), s.JS, lease.Options{TTL: time.Minute, Logger: zap.NewNop()})
	require.NoError(t, err)
	var woken context.Context
	require.NoError(t, leases.Run(t.Context(), "api", func(ctx context.Context, _ func() error) error {
		woken = context.WithoutCancel(ctx)
		return nil
	}))
	require.ErrorIs(t, s.Added(woken, 1), lease.ErrLost)
	require.Empty(t, s.loss())
	s.remove(1) // as its successor does with a repeat, of which it has yet to hear
	require.ErrorIs(t, s.Check(woken), lease.ErrLost)
	assert.False(t, records.InDoubt(s.Log))
}

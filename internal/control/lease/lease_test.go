package lease_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/metalbus/metalbus/internal/control/lease"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
)

// forever is a TTL that no test outlasts, so a hand-over owes nothing to it.
const forever = time.Hour

type term struct {
	ctx   context.Context
	check func() error
}

type replica struct {
	conn  *nats.Conn
	terms chan term
	logs  *observer.ObservedLogs
	stop  func()
}

func start(t *testing.T, b *logtest.Bus, ttl time.Duration, identity string) *replica {
	conn, err := nats.Connect(b.Server.ClientURL(), nats.Timeout(logtest.Patience))
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(logtest.Patience))
	require.NoError(t, err)
	core, logs := observer.New(zap.InfoLevel)
	leases, err := lease.Open(t.Context(), js, lease.Options{TTL: ttl, Identity: identity, Logger: zap.New(core)})
	require.NoError(t, err)
	r := &replica{conn: conn, terms: make(chan term, 100), logs: logs}
	r.stop = logtest.Run(t, func(ctx context.Context) error {
		return leases.Run(ctx, "api", func(ctx context.Context, check func() error) error {
			r.terms <- term{ctx, check}
			<-ctx.Done()
			return nil
		})
	})
	return r
}

func receive[T any](t *testing.T, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(logtest.Patience):
		require.FailNow(t, "waited in vain")
	}
	return value
}

func (r *replica) awaitStandby(t *testing.T) {
	require.Eventually(t, func() bool { return r.logs.FilterMessageSnippet("standing by").Len() > 0 }, logtest.Patience, 10*time.Millisecond)
	require.Empty(t, r.terms)
}

func bucket(t *testing.T, b *logtest.Bus) jetstream.KeyValue {
	kv, err := b.JS.KeyValue(t.Context(), "METALBUS_LEASES")
	require.NoError(t, err)
	return kv
}

func TestShutdownHandsOverWithoutWaitingForTheTTL(t *testing.T) {
	b := logtest.New(t)
	first := start(t, b, forever, "")
	held := receive(t, first.terms)
	second := start(t, b, forever, "")
	second.awaitStandby(t)
	require.NoError(t, held.check())

	first.stop()
	assert.ErrorIs(t, held.check(), lease.ErrLost)
	assert.NoError(t, receive(t, second.terms).check())
}

func TestHolderThatIsCutOffStopsBeforeTheStandbyStarts(t *testing.T) {
	b := logtest.New(t)
	first := start(t, b, time.Second, "")
	held := receive(t, first.terms)
	first.conn.Close()

	receive(t, start(t, b, forever, "").terms)
	assert.ErrorIs(t, held.check(), lease.ErrLost)
	receive(t, held.ctx.Done())
}

func TestOnlyTheSameIdentityTakesOverFromADeadHolderAtOnce(t *testing.T) {
	b := logtest.New(t)
	killed := start(t, b, forever, "store-1")
	receive(t, killed.terms)
	killed.conn.Close()

	start(t, b, time.Second, "store-2").awaitStandby(t)
	assert.NoError(t, receive(t, start(t, b, forever, "store-1").terms).check())
}

func TestLoserStandsByAndWorksAgainLater(t *testing.T) {
	b := logtest.New(t)
	first := start(t, b, time.Second, "same")
	held := receive(t, first.terms)
	second := start(t, b, forever, "same")
	taken := receive(t, second.terms)

	receive(t, held.ctx.Done())
	assert.ErrorIs(t, context.Cause(held.ctx), lease.ErrLost)
	require.NoError(t, taken.check())
	second.stop()
	receive(t, first.terms)
}

func TestRenewalWhoseReplyWasLostDoesNotKeepTheLeaseFromBeingReleased(t *testing.T) {
	b := logtest.New(t)
	holder := start(t, b, forever, "")
	receive(t, holder.terms)
	kv := bucket(t, b)
	entry, err := kv.Get(t.Context(), "api")
	require.NoError(t, err)
	_, err = kv.Put(t.Context(), "api", entry.Value())
	require.NoError(t, err)

	holder.stop()
	_, err = kv.Get(t.Context(), "api")
	assert.ErrorIs(t, err, jetstream.ErrKeyNotFound)
}

func TestLeaseIsRenewedWhileWorkIsStillStopping(t *testing.T) {
	b := logtest.New(t)
	leases, err := lease.Open(t.Context(), b.JS, lease.Options{TTL: 10 * time.Second, Logger: zap.NewNop()})
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	require.NoError(t, leases.Run(ctx, "api", func(context.Context, func() error) error {
		writes, err := bucket(t, b).Watch(t.Context(), "api", jetstream.UpdatesOnly())
		require.NoError(t, err)
		stop()
		assert.Equal(t, jetstream.KeyValuePut, receive(t, writes.Updates()).Operation())
		return nil
	}))
}

func TestFailedWorkReleasesTheLeaseAndEndsTheRun(t *testing.T) {
	b := logtest.New(t)
	leases, err := lease.Open(t.Context(), b.JS, lease.Options{TTL: forever, Logger: zap.NewNop()})
	require.NoError(t, err)
	failure := errors.New("failure")
	require.ErrorIs(t, leases.Run(t.Context(), "api", func(context.Context, func() error) error { return failure }), failure)
	receive(t, start(t, b, forever, "").terms)
}

package tenantstreams

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
)

type uncounted struct{}

func (uncounted) Added(context.Context, int) error   { return nil }
func (uncounted) Trim(context.Context, uint64) error { return nil }

func TestMarksOutlastTrimsSlowTheTenantAndEndWithTheRetentionPeriod(t *testing.T) {
	const most, sent = 8 << 10, 300
	bus := logtest.New(t)
	require.NoError(t, Create(t.Context(), bus.JS, config.Default(), "demo"))
	open := func(retention time.Duration) *Trimmer {
		trimmer := &Trimmer{JS: bus.JS, Tenant: "demo", MostBytes: most, Retention: retention, CheckLease: func() error { return nil }, Tally: uncounted{}}
		require.NoError(t, trimmer.Trim(t.Context()))
		return trimmer
	}
	key := func(n int) string { return events.OutcomeKey("test", fmt.Sprint(n), false) }
	trimmer := open(time.Hour)
	_, limited := trimmer.Rate()
	assert.False(t, limited)
	for n := range sent {
		_, err := bus.JS.Publish(t.Context(), OutcomeSubject("demo", key(n)), make([]byte, 400))
		require.NoError(t, err)
		if n%30 == 29 {
			require.NoError(t, trimmer.Trim(t.Context()))
		}
	}

	stream, err := bus.JS.Stream(t.Context(), OutcomeStream("demo"))
	require.NoError(t, err)
	assert.LessOrEqual(t, stream.CachedInfo().State.Bytes, uint64(most))
	for _, knowing := range []*Trimmer{trimmer, open(time.Hour)} {
		for n := range sent {
			_, err := stream.GetLastMsgForSubject(t.Context(), OutcomeSubject("demo", key(n)))
			require.Equal(t, err != nil, knowing.Trimmed(key(n)), "outcome %d is either kept or marked", n)
		}
		assert.False(t, knowing.Trimmed(key(sent)))
		perSecond, limited := knowing.Rate()
		assert.True(t, limited)
		assert.InDelta(t, most/4, perSecond*time.Hour.Seconds()*markBytes, 1)
	}

	later := open(time.Nanosecond)
	assert.False(t, later.Trimmed(key(0)))
	_, limited = later.Rate()
	assert.False(t, limited)
	info, err := stream.Info(t.Context())
	require.NoError(t, err)
	assert.Zero(t, info.State.Msgs)
}

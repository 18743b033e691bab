package lease

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
)

type overtaken struct {
	jetstream.KeyValue
	first func()
}

func (b overtaken) Delete(ctx context.Context, key string, opts ...jetstream.KVDeleteOpt) error {
	b.first()
	return b.KeyValue.Delete(ctx, key, opts...)
}

func TestLeaseIsReleasedAlthoughARenewalLandsLate(t *testing.T) {
	l, err := Open(t.Context(), logtest.New(t).JS, Options{TTL: time.Hour, Logger: zap.NewNop()})
	require.NoError(t, err)
	l.bucket = overtaken{KeyValue: l.bucket, first: sync.OnceFunc(func() {
		_, err := l.bucket.Put(t.Context(), "api", l.value)
		assert.NoError(t, err)
	})}
	require.NoError(t, l.Run(t.Context(), "api", func(context.Context, func() error) error { return nil }))
	_, err = l.bucket.Get(t.Context(), "api")
	assert.ErrorIs(t, err, jetstream.ErrKeyNotFound)
}

package secretstore_test

import (
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/internal/store/secretstore"
	"github.com/metalbus/metalbus/pkg/api"
)

func TestDataStaysWithinItsTenantAndGoesWithItsLastUser(t *testing.T) {
	bus, ctx := logtest.New(t), t.Context()
	first, err := secretstore.Open(ctx, bus.JS, bus.Log, 1)
	require.NoError(t, err)
	second, err := secretstore.Open(ctx, bus.JS, bus.Log, 1)
	require.NoError(t, err)
	data, users := []byte("#cloud-config\r\n"), []api.Owner{{Tenant: "acme", UID: "1"}, {Tenant: "acme", UID: "2"}}

	digest, err := first.Put(ctx, users[0], data)
	require.NoError(t, err)
	again, err := second.Put(ctx, users[1], data)
	require.NoError(t, err)
	assert.Equal(t, digest, again)
	assert.NotEqual(t, digest, first.Digest("other", data))
	for _, ask := range [][2]string{{"other", digest}, {"acme", "*"}} {
		_, err = first.Get(ctx, ask[0], ask[1])
		assert.ErrorIs(t, err, secretstore.ErrNotFound)
	}

	require.NoError(t, first.RemoveAll(ctx, users[0]))
	got, err := first.Get(ctx, "acme", digest)
	require.NoError(t, err)
	assert.Equal(t, data, got)
	require.NoError(t, first.RemoveAll(ctx, users[1]))
	_, err = first.Get(ctx, "acme", digest)
	assert.ErrorIs(t, err, secretstore.ErrNotFound)
}

func TestWriteThatIsOnlyUnderWayDoesNotCountAsStored(t *testing.T) {
	bus := logtest.New(t)
	_, err := secretstore.Open(t.Context(), bus.JS, bus.Log, 1)
	require.NoError(t, err)
	const writeInFlight = 10164
	log := bus.Open(t, eventlog.Options{Around: func(string, func() error) error { return &jetstream.APIError{ErrorCode: writeInFlight} }})
	v, err := secretstore.Open(t.Context(), bus.JS, log, 1)
	require.NoError(t, err)
	_, err = v.Put(t.Context(), api.Owner{Tenant: "acme", UID: "1"}, []byte("data"))
	assert.Error(t, err)
}

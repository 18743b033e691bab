package lease_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/control/lease"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
)

func TestChangeIsNotSentOnceTheLeaseIsGoneThoughTheContextLives(t *testing.T) {
	var arrived atomic.Int64
	backEnd := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { arrived.Add(1) }))
	defer backEnd.Close()
	r := start(t, logtest.New(t), forever, "")
	ctx := context.WithoutCancel(receive(t, r.terms).ctx)
	send := func(method string) error {
		request, err := http.NewRequestWithContext(ctx, method, backEnd.URL, nil)
		require.NoError(t, err)
		response, err := lease.Guard(backEnd.Client().Transport).RoundTrip(request)
		if err == nil {
			err = response.Body.Close()
		}
		return err
	}
	require.NoError(t, send(http.MethodPut))
	r.stop()
	assert.ErrorIs(t, send(http.MethodPut), lease.ErrLost)
	assert.NoError(t, send(http.MethodGet))
	assert.EqualValues(t, 2, arrived.Load())
}

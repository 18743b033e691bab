package web

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/control/reconcile"
)

// streamWriter takes the deadlines that a recorder refuses.
type streamWriter struct{ *httptest.ResponseRecorder }

func (streamWriter) SetWriteDeadline(time.Time) error { return nil }

func TestReplayAfterAChangeIsRepeatedOnceBeforeTheHeartbeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, changed := streamWriter{httptest.NewRecorder()}, reconcile.NewSignal()
		c := &call{Request: httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil), w: w}
		changed.Raise()
		var (
			woken bool
			waits []time.Duration
		)
		for range 3 {
			start := time.Now()
			var err error
			woken, err = awaitChange(c, changed, woken, func(*call) error { return nil })
			require.NoError(t, err)
			waits = append(waits, time.Since(start)-gather)
		}
		assert.Equal(t, []time.Duration{0, tokenCheck, heartbeat}, waits)
		assert.Equal(t, ": alive\n\n", w.Body.String())
	})
}

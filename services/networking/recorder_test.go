package networking

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
)

func TestALeaseTakenWhileTheLogWasAwayCountsForTheBootThatHadBegun(t *testing.T) {
	for name, c := range map[string]struct {
		began time.Duration
		want  int64
	}{"started before": {-time.Minute, 2}, "started after": {time.Minute, 1}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			lease, r := leaseOf(w.running("web", on("main"))), newRecorder(service.Env{Log: w.Log})
			edit(w, "web", func(i *api.Instance) { i.Status.Boot = &api.Boot{Serial: 1} })
			require.NoError(t, r.take(t.Context(), lease))

			away, cancel := context.WithCancel(t.Context())
			cancel()
			require.NoError(t, r.take(away, lease), "the host keeps its address")
			_, err := r.review(away)
			require.NoError(t, err)

			edit(w, "web", func(i *api.Instance) { i.Status.Boot = &api.Boot{Serial: 2, Since: time.Now().Add(c.began)} })
			_, err = r.review(t.Context())
			require.NoError(t, err)
			require.NoError(t, w.Log.Sync(t.Context()))
			assert.Equal(t, c.want, records.Leases(w.Log).Get(records.LeaseKey(lease.MAC)).Boot)
			_, kept := r.unsure.Load(lease)
			assert.False(t, kept)
		})
	}
}

package networking

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/pkg/api"
)

func TestWhereConnectionsOutliveAnAddressItRestsBeforeAnotherTenantGetsIt(t *testing.T) {
	w := newWorld(t, sweeping, func(w *world) { w.fabric.traits.KeepsConnections = true })
	w.pool("public", "198.51.100.0/30")
	takeAndRelease := func(name string) string {
		w.address(name, "")
		address := ready[*api.ExternalIP](w, name).Status.Address
		remove[*api.ExternalIP](w, name)
		deleted[*api.ExternalIP](w, name)
		return address
	}
	released := takeAndRelease("first")
	require.Equal(t, released, takeAndRelease("second"), "a tenant gets its own back, and so cannot empty the pool")
	await(w, "public", func(p *api.ExternalIPPool) bool { return p.Status.Allocated == 0 && p.Status.Available == 1 })

	given := func(e *api.ExternalIP) bool { return e.Status.Address != "" }
	logtest.Create(t, w.Log, "other", "a", &api.ExternalIP{})
	assert.NotEqual(t, released, logtest.Await(t, w.Log, "other", "a", given).Status.Address)
	logtest.Create(t, w.Log, "other", "b", &api.ExternalIP{})
	logtest.Await(t, w.Log, "other", "b", func(e *api.ExternalIP) bool { return e.Status.Condition(api.ConditionReady).Reason == "PoolFull" })

	require.NoError(t, rests(w.Log).Update(t.Context(), released, func(r *rest) (*rest, error) { r.Until = time.Now(); return r, nil }))
	assert.Equal(t, released, logtest.Await(t, w.Log, "other", "b", given).Status.Address)
}

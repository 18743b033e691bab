package ironic_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backendtest"
	"github.com/metalbus/metalbus/internal/drivers/hosts/ironic"
	"github.com/metalbus/metalbus/internal/sim"
	"github.com/metalbus/metalbus/internal/sim/ironicapi"
)

func TestALookAtHostsInTransitionListsTheFleetOnlyIfThatIsCheaper(t *testing.T) {
	rack := newSimBed(t, sim.Options{Instant: true, Hosts: 140}).rack
	d := newDriver(t, ironic.Settings{URL: rack.URL, Nodes: everyNode})
	_, err := d.List(t.Context())
	require.NoError(t, err)
	deploy := func(host string, until ironicapi.Stage) string {
		id, owner := rack.NodeID(host), backendtest.NewOwner()
		rack.Hold(host, until)
		require.NoError(t, d.Claim(t.Context(), id, owner))
		_, err := d.Deploy(t.Context(), id, owner, backendtest.NewDeployment(1))
		require.NoError(t, err)
		return id
	}
	waiting, unseen := map[string]string{}, map[string]string{}
	for _, host := range rack.Hosts()[:10] {
		id := deploy(host, ironicapi.MidDeploy)
		waiting[id], unseen[id] = "wait call-back", ""
	}
	locked, resting := deploy("host-100", ironicapi.Deploying), rack.NodeID("host-101")

	var (
		mu    sync.Mutex
		calls []string
	)
	rack.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		mu.Lock()
		calls = append(calls, strings.TrimPrefix(r.URL.Path, "/v1/")+r.URL.Query().Get("provision_state"))
		mu.Unlock()
		next.ServeHTTP(w, r)
	})
	look := func(last, want map[string]string, wantCalls ...string) {
		t.Helper()
		busy, err := d.Busy(t.Context(), last)
		require.NoError(t, err)
		require.Equal(t, want, busy)
		mu.Lock()
		defer mu.Unlock()
		require.ElementsMatch(t, wantCalls, calls)
		calls = nil
	}
	gone := uuid.NewString()
	look(map[string]string{locked: "", resting: "", gone: ""}, map[string]string{locked: ""}, "nodes/"+locked, "nodes/"+resting, "nodes/"+gone)
	look(unseen, waiting, "nodes")
	look(waiting, waiting, "nodes"+"wait call-back")
}

package ironic_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backendtest"
	"github.com/metalbus/metalbus/internal/drivers/hosts/ironic"
	"github.com/metalbus/metalbus/internal/sim"
)

func TestAnIronicWithRealHostsAndNoAuthenticationIsAFindingOnLoopbackToo(t *testing.T) {
	examine := func(o sim.Options, driver string) map[string]events.Severity {
		o.Instant, o.Hosts = true, 1
		url := backendtest.Proxy(t, newSimBed(t, o).url, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			answer := httptest.NewRecorder()
			next.ServeHTTP(answer, r)
			w.WriteHeader(answer.Code)
			_, _ = w.Write([]byte(strings.ReplaceAll(answer.Body.String(), "fake-hardware", driver)))
		})
		found := map[string]events.Severity{}
		settings := ironic.Settings{URL: url, Nodes: everyNode, Username: "metalbus", PasswordFile: writeFile(t, "secret")}
		for _, f := range newDriver(t, settings).Examine(t.Context(), nil) {
			found[f.Reason] = f.Severity
		}
		return found
	}
	require.Empty(t, examine(sim.Options{}, "fake-hardware"))
	require.Empty(t, examine(sim.Options{User: "metalbus", Password: "secret"}, "redfish"))
	require.Equal(t, map[string]events.Severity{"IronicUnauthenticated": events.SeverityCritical}, examine(sim.Options{}, "redfish"))
}

func TestARootDiskThatARootDeviceNamesIsNotUnknown(t *testing.T) {
	url := backendtest.Proxy(t, newSimBed(t, sim.Options{Instant: true, Hosts: 1}).url, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if !strings.Contains(r.URL.RawQuery, "inspection_finished_at") {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write([]byte(`{"nodes": [{"uuid": "u1", "driver": "fake-hardware", "deploy_interface": "direct"}]}`))
	})
	d := newDriver(t, ironic.Settings{URL: url, Nodes: everyNode})
	found := d.Examine(t.Context(), nil)
	require.Len(t, found, 1)
	require.Equal(t, "RootDiskUnknown", found[0].Reason)
	require.Empty(t, d.Examine(t.Context(), map[string]bool{"u1": true}))
}

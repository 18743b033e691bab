package ops

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/dev"
	"github.com/metalbus/metalbus/internal/sim"
	"github.com/metalbus/metalbus/test/site"
)

func TestDoctorFindsNothingWrongWithDev(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	output := site.Run(t, "doctor", "--context", s.Dir+"/operator.json")
	for _, line := range []string{"NATS: ok", "back end: ok", "network managers: ok", "hosts: ok"} {
		assert.Contains(t, output, line)
	}
}

func TestDoctorSaysHowToMendNATSAndIronic(t *testing.T) {
	t.Parallel()
	in := initialise(t, sim.Options{Hosts: 2, MaxVersion: 108})
	text, err := os.ReadFile(in.path("nats-server.conf"))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(in.path("nats-server.conf"), []byte(strings.Replace(string(text), "sync_interval: always", "", 1)), 0o600))
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPatch, in.rack.URL+"/v1/nodes/host-2",
		strings.NewReader(`[{"op": "add", "path": "/automated_clean", "value": false}]`))
	require.NoError(t, err)
	request.Header = http.Header{"X-Openstack-Ironic-Api-Version": {"1.48"}, "Content-Type": {"application/json"}}
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	response.Body.Close()
	in.startNATS()
	site.SpawnServe(t, in.configFile)

	output := fails(t, "doctor", "--config", in.configFile)
	for _, advice := range []string{"set `sync_interval: always`", "older than 1.109", "node host-2: automated cleaning is off"} {
		assert.Contains(t, output, advice)
	}
}

func TestDoctorGoesOnWithoutNATSAndNamesARefusedLogin(t *testing.T) {
	t.Parallel()
	in := initialise(t, sim.Options{Hosts: 1, User: "metalbus", Password: "secret"})
	output := fails(t, "doctor", "--config", in.configFile)
	assert.Contains(t, output, "NATS with JetStream does not answer")
	assert.Contains(t, output, "it refuses the login")
}

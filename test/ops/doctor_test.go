package ops

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/sim"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/test/site"
)

func TestDoctorFindsNothingWrongWithDev(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	assert.Contains(t, site.Run(t, "doctor", "--context", s.Dir+"/operator.json"), "ok: nothing needs you")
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

	in.doctorSays("set `sync_interval: always`", "older than 1.109", "node host-2: automated cleaning is off")
}

// doctorSays waits, since the services look in their own time.
func (in *installation) doctorSays(all ...string) {
	in.t.Helper()
	require.EventuallyWithT(in.t, func(c *assert.CollectT) {
		output, err := site.Command(in.t, site.Binary(in.t), "doctor", "--config", in.configFile).CombinedOutput()
		assert.Error(c, err)
		for _, text := range all {
			assert.Contains(c, string(output), text)
		}
	}, site.Patience, 500*time.Millisecond)
}

func TestDoctorLooksAtNATSWhenNothingAnswersAndThenNamesARefusedLogin(t *testing.T) {
	t.Parallel()
	in := initialise(t, sim.Options{Hosts: 1, User: "metalbus", Password: "secret"})
	in.doctorSays("NATS with JetStream does not answer", "the services: they cannot be asked", "available for connection\n")
	in.startNATS()
	site.SpawnServe(t, in.configFile)
	in.doctorSays("BackendUnreachable", "401")
}

func TestReadOnlyOperatorSeesFindingsAndCannotAcceptTheStore(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	reader := filepath.Join(t.TempDir(), "reader.json")
	site.Run(t, "tenant", "credentials", "fleet", "--read-only", "--out", reader, "--context", s.Dir+"/operator.json")
	require.NoError(t, records.RaiseDoubt(s.Ctx(), s.Daemon.Log, records.ReasonDamaged, "a test says so"))
	assert.Contains(t, fails(t, "store", "accept", records.ReasonDamaged, "--context", reader), "are read-only")
	assert.Contains(t, fails(t, "doctor", "--context", reader), "a test says so")
}

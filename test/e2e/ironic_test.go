//go:build real

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/daemon"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

type node struct {
	State          string         `json:"provision_state"`
	InstanceUUID   string         `json:"instance_uuid"`
	InstanceInfo   map[string]any `json:"instance_info"`
	Extra          map[string]any `json:"extra"`
	Protected      bool           `json:"protected"`
	AutomatedClean *bool          `json:"automated_clean"`
}

func TestOneRequestOnRealIronicWithSeparateProcessesAndOutsideNATS(t *testing.T) {
	t.Parallel()
	ironic := os.Getenv("METALBUS_TEST_IRONIC")
	require.NotEmpty(t, ironic, "run `make test-real`")
	// This dev only plays the hardware: its own services and NATS stay unused.
	flags := []string{"--hosts", "1", "--ironic", ironic}
	for _, name := range daemon.Services() {
		flags = append(flags, "--without", name)
	}
	rack := site.SpawnDev(t, t.TempDir(), flags...)
	site.UnenrolAtEnd(t, ironic, rack)

	own := site.Install(t, rack.ConfigFile)
	site.Spawn(t, site.NATSServer(t), "-c", filepath.Join(own.Dir, "nats-server.conf"))
	for _, name := range daemon.Services() {
		site.Spawn(t, site.Binary(t), "serve", name, "--config", own.ConfigFile)
	}
	admin, as := own.Admit(t, "demo")
	user := site.Login(t, as)
	var host *api.Host
	for _, host = range site.AwaitAll(admin, func(all map[string]*api.Host) bool { return len(all) == 1 }) {
	}
	read := func() (n node) {
		require.NoError(t, json.Unmarshal(site.CallIronic(t, ironic, http.MethodGet, "nodes/"+host.Status.ExternalID, ""), &n))
		return n
	}
	untouched := read()

	publish(t, as, fmt.Sprintf(`{"specversion": "1.0", "id": "42", "source": "my-script", "type": "io.metalbus.instance.requested",
		"data": {"spec": {"hostType": "small", "image": {"url": "%s/debian.qcow2", "checksum": %q}}}}`, rack.SimURL, site.Image.Checksum))
	web := site.Await(user, "web-1", func(i *api.Instance) bool { return ready(i) && i.Status.IsTrue(api.ConditionHealthy) })
	running := read()
	assert.Equal(t, []any{"active", web.Metadata.UID, true}, []any{running.State, running.InstanceUUID, running.Protected})
	require.Eventually(t, func() bool {
		return site.Command(t, site.Binary(t), "sim", "exec", "--context", rack.OperatorFile, "host-1", "--",
			"sh", "-c", "ip -4 -o addr show eth0 | grep -F ' "+web.Status.PrimaryAddress+"/'").Run() == nil
	}, site.Patience, 50*time.Millisecond, "the host must hold the reported address")

	site.Run(t, "sim", "health", "host-1", "Critical", "--context", rack.OperatorFile)
	site.Await(user, "web-1", site.Says[*api.Instance](api.ConditionHealthy, "CriticalError"))
	user.Down(web)
	assert.Equal(t, []events.What{events.Discovered, events.Claimed, events.HealthChanged, events.Wiped, events.Released}, admin.Milestones(host))
	assert.Equal(t, "available", untouched.State)
	assert.Equal(t, untouched, read())
	site.Check(t, own.ConfigFile, rack.SimURL)
}

func TestTwoRacksShareOneRealIronic(t *testing.T) {
	t.Parallel()
	ironic := os.Getenv("METALBUS_TEST_IRONIC")
	for range 2 {
		d := site.SpawnDev(t, t.TempDir(), "--hosts", "1", "--no-packets", "--ironic", ironic)
		site.UnenrolAtEnd(t, ironic, d)
		hosts := site.AwaitAll(site.Login(t, d.Operator), func(map[string]*api.Host) bool { return true })
		require.Len(t, hosts, 1)
		require.Contains(t, hosts, "host-1")
		assert.Equal(t, "eth0", hosts["host-1"].Status.Interfaces[0].Name)
	}
}

// publish uses plain NATS, as a tenant with no Metalbus library would.
func publish(t *testing.T, as client.Context, request string) {
	conn, err := nats.Connect(as.URL, nats.UserCredentials(as.Creds), nats.Timeout(site.Patience))
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.Publish("metalbus.requests.demo.instance.web-1", []byte(request)))
	require.NoError(t, conn.Flush())
}

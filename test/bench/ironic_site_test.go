//go:build bench

package bench

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/sim"
	"github.com/metalbus/metalbus/internal/testkit/testport"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

// ironicUp starts a real Ironic with an empty database, and gives its URL.
func ironicUp(b *testing.B) string {
	port := cmp.Or(os.Getenv("RIG_IRONIC_PORT"), fmt.Sprint(testport.Free(b)))
	rig := func(verb string) string {
		command := exec.Command("../rig/ironic", verb)
		command.Env, command.Stderr = append(os.Environ(), "RIG_IRONIC_PORT="+port), os.Stderr
		output, err := command.Output()
		require.NoError(b, err)
		return strings.TrimSpace(string(output))
	}
	b.Cleanup(func() { rig("down") })
	return rig("up")
}

// ironicRack plays the hardware in this process, so that it counts for nothing in Metalbus's memory.
func ironicRack(b *testing.B, options sim.Options) *sim.Rack {
	options.Instant = true
	rack, err := sim.Start(b.Context(), options)
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, rack.Close()) })
	return rack
}

// ironicSite is `metalbus serve` with its embedded NATS and default settings, and a tenant.
type ironicSite struct {
	*tenant
	process *site.Process
	meter   *ironicMeter
	hosts   int
}

// ironicServe returns once every host has its health, and the tenant its network.
func ironicServe(b *testing.B, rack *sim.Rack, meter *ironicMeter) *ironicSite {
	dir := b.TempDir()
	file := filepath.Join(dir, "metalbus.yaml")
	site.Run(b, "init", "--dir", dir, "--embedded", "--url", "nats://"+testport.Address(b))
	c, err := config.Load(file)
	require.NoError(b, err)
	var settings map[string]any
	require.NoError(b, json.Unmarshal(rack.Backend.Settings, &settings))
	settings["url"] = meter.url
	c.Backend.Settings, err = json.Marshal(settings)
	require.NoError(b, err)
	c.NetworkManagers = []config.NetworkManager{rack.Manager}
	dev.LiftLimits(c)
	text, err := json.Marshal(c)
	require.NoError(b, err)
	require.NoError(b, os.WriteFile(file, text, 0o600))
	s := &ironicSite{process: site.Spawn(b, site.Binary(b), "serve", "--config", file), meter: meter, hosts: len(rack.Hosts())}

	as, err := client.LoadContext(filepath.Join(dir, "operator.json"))
	require.NoError(b, err)
	var operator *client.Client
	require.Eventually(b, func() bool { operator, _ = client.Connect(as); return operator != nil }, site.Patience, 50*time.Millisecond)
	defer operator.Close()
	reach(b, operator, site.Named("demo", &api.Tenant{}))
	ironicAwait[*api.Host](b, operator, s.hosts, api.ConditionHealthy)

	issue := site.Command(b, site.Binary(b), "tenant", "credentials", "demo", "--config", file)
	issue.Dir = b.TempDir()
	output, err := issue.CombinedOutput()
	require.NoError(b, err, "%s", output)
	as, err = client.LoadContext(filepath.Join(issue.Dir, "demo.json"))
	require.NoError(b, err)
	s.tenant = connect(b, as)
	ironicAwait[*api.Subnet](b, s.client, 1, api.ConditionReady)
	return s
}

// ironicAwait waits until the condition is true of n resources.
func ironicAwait[T api.Object](b *testing.B, c *client.Client, n int, condition string) {
	var none T
	require.Eventually(b, func() bool {
		items, _, err := c.List(b.Context(), api.KindOf(none), client.ListOptions{})
		have := 0
		for _, item := range items {
			if item.Object.Common().IsTrue(condition) {
				have++
			}
		}
		return err == nil && have == n
	}, site.Patience, 500*time.Millisecond)
}

// deploy times n requests at once, and gives the part of that in which Ironic had nothing of theirs to do.
func (s *ironicSite) deploy(n int) (took, added time.Duration, last string) {
	s.meter.reset()
	took, last = s.request(n)
	return took, took - s.meter.ironicsTime(), last
}

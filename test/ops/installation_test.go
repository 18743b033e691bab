package ops

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/sim"
	"github.com/metalbus/metalbus/internal/testkit/testport"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

// installation is what `metalbus init` makes, with a simulated rack.
type installation struct {
	t               *testing.T
	dir, configFile string
	rack            *sim.Rack
}

func initialise(t *testing.T, rack sim.Options, flags ...string) *installation {
	in := &installation{t: t, dir: t.TempDir()}
	in.configFile = in.path("metalbus.yaml")
	site.Run(t, append([]string{"init", "--dir", in.dir, "--url", "nats://" + testport.Address(t)}, flags...)...)
	rack.Instant, rack.Logger = true, site.Logger(t)
	var err error
	in.rack, err = sim.Start(t.Context(), rack)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, in.rack.Close()) })

	c, err := config.Load(in.configFile)
	require.NoError(t, err)
	dev.LiftLimits(c)
	c.Backend, c.NetworkManagers = in.rack.Backend, []config.NetworkManager{in.rack.Manager}
	c.HTTP.Listen, c.NATS.LeaseTTL = "127.0.0.1:0", api.Duration(3*time.Second)
	c.Provisioning.PollInterval = api.Duration(200 * time.Millisecond)
	text, err := yaml.Marshal(c)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(in.configFile, text, 0o600))
	return in
}

func (in *installation) path(name string) string { return filepath.Join(in.dir, name) }

func (in *installation) startNATS() *site.Process {
	return site.Spawn(in.t, site.NATSServer(in.t), "-c", in.path("nats-server.conf"))
}

func (in *installation) login(contextFile string) *site.User {
	as, err := client.LoadContext(in.path(contextFile))
	require.NoError(in.t, err)
	return site.Login(in.t, as)
}

// tenant makes the tenant acme, whose context is acme.json.
func (in *installation) tenant() *site.User {
	site.Run(in.t, "tenant", "create", "acme", "--context", in.path("operator.json"), "--out", in.dir)
	return in.login("acme.json")
}

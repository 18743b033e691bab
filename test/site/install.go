package site

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/drivers"
	"github.com/metalbus/metalbus/internal/testkit/testport"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

// Installation is the files of `metalbus init`, for an outside NATS server.
type Installation struct {
	Dir, ConfigFile string
}

// Install makes an installation for the rack that a dev's configuration names.
func Install(t testing.TB, devConfig string) Installation {
	t.Helper()
	dir := t.TempDir()
	own := Installation{Dir: dir, ConfigFile: filepath.Join(dir, "metalbus.yaml")}
	Run(t, "init", "--dir", dir, "--url", "nats://"+testport.Address(t))
	fresh, err := config.Load(own.ConfigFile)
	require.NoError(t, err)
	c, err := config.Load(devConfig)
	require.NoError(t, err)
	c.NATS = fresh.NATS
	text, err := json.Marshal(c)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(own.ConfigFile, text, 0o600))
	return own
}

// Admit makes a tenant once the services run, and returns the operator and the
// tenant's context.
func (i Installation) Admit(t *testing.T, tenant string) (*User, client.Context) {
	t.Helper()
	operator, err := client.LoadContext(filepath.Join(i.Dir, "operator.json"))
	require.NoError(t, err)
	require.Eventually(t, func() bool {
		c, err := client.Connect(operator)
		if err == nil {
			c.Close()
		}
		return err == nil
	}, Patience, 50*time.Millisecond)
	admin := Login(t, operator)
	admin.Reach(admin.Apply(Named(tenant, &api.Tenant{})))
	issue := Command(t, Binary(t), "tenant", "credentials", tenant, "--config", i.ConfigFile)
	issue.Dir = t.TempDir()
	output, err := issue.CombinedOutput()
	require.NoError(t, err, "%s", output)
	as, err := client.LoadContext(filepath.Join(issue.Dir, tenant+".json"))
	require.NoError(t, err)
	return admin, as
}

// UnenrolAtEnd removes a dev's nodes from a real Ironic that other tests share.
func UnenrolAtEnd(t testing.TB, ironic string, d *DevProcess) {
	c, err := config.Load(d.ConfigFile)
	require.NoError(t, err)
	driver, err := drivers.Backend(c.Backend, zap.NewNop())
	require.NoError(t, err)
	hosts, err := driver.List(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() {
		for _, host := range hosts {
			if !host.Selected {
				continue
			}
			// Maintenance stops the polling of its BMC, and lets it be deleted in any state.
			node := fmt.Sprint("nodes/", host.ID)
			CallIronic(t, ironic, http.MethodPut, node+"/maintenance", `{"reason": "the test has ended"}`)
			CallIronic(t, ironic, http.MethodPatch, node, `[{"op": "add", "path": "/protected", "value": false}]`)
			CallIronic(t, ironic, http.MethodDelete, node, "")
		}
	})
}

//go:build real

package console

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

// markup would run, load or show something if it were ever parsed.
const markup = `<img src=x onerror=alert(1)><b>bold</b>`

const publicKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIN+ijgKzft8n7/d9MSBf0Q/VIiksLOdbmYLFGJlsyP0e example"

// rack is an installation, with a proxy between it and the browser.
type rack struct {
	*site.Site
	t     *testing.T
	proxy *proxy
}

func newRack(t *testing.T, opts dev.Options) *rack {
	t.Helper()
	return &rack{Site: site.Start(t, opts), t: t, proxy: newProxy(t)}
}

func (r *rack) tenant() *tab   { return signedIn(r.t, r.proxy.connect(r.Tenant)) }
func (r *rack) operator() *tab { return signedIn(r.t, r.proxy.connect(r.Operator)) }

func (r *rack) health(host, value string) { require.NoError(r.t, r.Rack.SetHealth(value, host)) }

func (r *rack) fail(host string, fault hardware.Fault) {
	require.NoError(r.t, r.Rack.Fail(host, fault))
}

func (r *rack) instance(name string) *api.Instance { return site.Get[*api.Instance](r.User, name) }

// quarantine fails a wipe, and gives the host that it leaves quarantined.
func (r *rack) quarantine() string {
	r.t.Helper()
	doomed := r.Up(site.Instance("doomed"))
	host := doomed.Status.Host.Name
	r.fail(host, hardware.FailWipe)
	r.Down(doomed)
	site.Await(r.Admin, host, site.In[*api.Host](api.PhaseQuarantined))
	r.fail(host, hardware.FailNone)
	return host
}

// spawnDev is for what needs `metalbus dev` in a process of its own.
func spawnDev(t testing.TB, dir string, hosts int) *site.DevProcess {
	return site.SpawnDev(t, dir, "--instant", "--no-packets", "--hosts", strconv.Itoa(hosts))
}

func withExternalAddress(spec *api.InstanceSpec) { spec.AutoExternalIP = true }

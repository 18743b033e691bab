//go:build real

package console

import (
	"strconv"
	"strings"
	"testing"

	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

// markup would run, load or show something if it were ever parsed.
const markup = `<img src=x onerror=alert(1)><b>bold</b>`

// rack is `metalbus dev`, with its tenant and its operator on NATS beside the browser.
type rack struct {
	*site.DevProcess
	t           *testing.T
	user, admin *site.User
}

func spawnDev(t testing.TB, dir string, hosts int) *site.DevProcess {
	return site.SpawnDev(t, dir, "--instant", "--no-packets", "--hosts", strconv.Itoa(hosts))
}

func newRack(t *testing.T, dir string, hosts int) *rack {
	d := spawnDev(t, dir, hosts)
	return &rack{DevProcess: d, t: t, user: site.Login(t, d.Tenant), admin: site.Login(t, d.Operator)}
}

// operate runs a command as the operator.
func (r *rack) operate(args ...string) string {
	r.t.Helper()
	return strings.TrimSpace(site.Run(r.t, append(args, "--context", r.OperatorFile)...))
}

// quarantine fails a wipe, and gives the host that it leaves quarantined.
func (r *rack) quarantine() string {
	r.t.Helper()
	doomed := r.user.Up(site.Instance("doomed"))
	host := doomed.Status.Host.Name
	r.operate("sim", "fail", host, "wipe")
	r.user.Down(doomed)
	site.Await(r.admin, host, site.In[*api.Host](api.PhaseQuarantined))
	r.operate("sim", "fail", host, "none")
	return host
}

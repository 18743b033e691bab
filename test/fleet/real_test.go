//go:build real

package fleet

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/daemon"
	"github.com/metalbus/metalbus/internal/sim/cabling"
	"github.com/metalbus/metalbus/internal/sim/control"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

// on runs a command in one of the rack's namespaces.
func on(t *testing.T, d *site.DevProcess, place string, command ...string) (string, error) {
	output, err := site.Command(t, site.Binary(t), append([]string{"sim", "exec", "--context", d.OperatorFile, place, "--"}, command...)...).Output()
	return string(output), err
}

// serveName makes a host answer port 80 with its name, until the test ends.
func serveName(t *testing.T, d *site.DevProcess, host string) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "index.html"), []byte(host), 0o644))
	site.Spawn(t, site.Binary(t), "sim", "exec", "--context", d.OperatorFile, host, "--", "busybox", "httpd", "-f", "-h", dir)
}

// fetch gives the name of the host that answers at address, or "".
func fetch(t *testing.T, d *site.DevProcess, from, address string) string {
	name, _ := on(t, d, from, "timeout", "2", "busybox", "wget", "-Y", "off", "-qO-", "http://"+address) // no answer is an answer
	return name
}

func awaitAnswer(t *testing.T, d *site.DevProcess, from, address, host string) {
	t.Helper()
	require.Eventually(t, func() bool { return fetch(t, d, from, address) == host }, site.Patience, 100*time.Millisecond,
		"%s must reach %s at %s", from, host, address)
}

func openToAll(u *site.User) {
	u.Apply(site.Named("default", &api.SecurityGroup{Spec: api.SecurityGroupSpec{
		VirtualNetwork: "default", Ingress: []api.Rule{{Protocol: "tcp", PortFrom: 80, PortTo: 80, CIDR: "0.0.0.0/0"}},
	}}))
}

func TestOnRealIronicTheExternalAddressFollowsAReplacement(t *testing.T) {
	t.Parallel()
	ironic := os.Getenv("METALBUS_TEST_IRONIC")
	require.NotEmpty(t, ironic, "run `make test-real`")
	d := site.SpawnDev(t, t.TempDir(), "--hosts", "2", "--ironic", ironic)
	site.UnenrolAtEnd(t, ironic, d)
	user, admin := site.Login(t, d.Tenant), site.Login(t, d.Operator)
	openToAll(user)
	admin.Apply(policy(api.StrategyReplace))
	before := user.Up(site.Instance("web", replaceable, withExternalAddress, func(spec *api.InstanceSpec) { spec.Image.URL = d.SimURL + "/debian.qcow2" }))
	old := before.Status.Host.Name
	serveName(t, d, old)
	awaitAnswer(t, d, "outside", before.Status.ExternalAddress, old)

	operate(t, d.Dir, "sim", "health", old, "Critical")
	after := site.Await(user, "web", movedFrom(old))
	assert.Equal(t, before.Status.PrimaryAddress, after.Status.PrimaryAddress)
	serveName(t, d, after.Status.Host.Name)
	awaitAnswer(t, d, "outside", before.Status.ExternalAddress, after.Status.Host.Name)

	type node struct {
		State    string `json:"provision_state"`
		Power    string `json:"power_state"`
		Instance string `json:"instance_uuid"`
	}
	read := func(i *api.Instance) (n node) {
		require.NoError(t, json.Unmarshal(site.CallIronic(t, ironic, http.MethodGet, "nodes/"+i.Status.Host.ExternalID, ""), &n))
		return n
	}
	assert.Equal(t, node{"active", "power on", after.Metadata.UID}, read(after))
	assert.Equal(t, "power off", read(before).Power)
	hostIn(admin, old, api.PhaseQuarantined)
	operate(t, d.Dir, "host", "recover", old)
	hostIn(admin, old, api.PhaseAvailable)
	assert.Equal(t, node{"available", "power off", ""}, read(before))
	site.Check(t, d.ConfigFile, d.SimURL)
}

// installation is Metalbus with a store of its own, on a rack that outlasts it.
type installation struct {
	site.Installation
	admin          *site.User
	nats, services *site.Process
}

func installOn(t *testing.T, rack *site.DevProcess) *installation {
	own := &installation{Installation: site.Install(t, rack.ConfigFile)}
	own.nats = site.Spawn(t, site.NATSServer(t), "-c", filepath.Join(own.Dir, "nats-server.conf"))
	own.services = site.Spawn(t, site.Binary(t), "serve", "--config", own.ConfigFile)
	own.admin, _ = own.Admit(t, "first")
	own.admin.Apply(site.Named("default", &api.ExternalIPPool{Spec: api.ExternalIPPoolSpec{CIDRs: []string{cabling.ExternalCIDR}}}))
	return own
}

// All tenants have the same range and open groups, so only the fabric stands
// between them.
func TestNewTenantReachesNoHostThatHasLostItsRecord(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"bridge", "ovs"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			flags := []string{"--hosts", "3", "--instant", "--switch", kind}
			for _, name := range daemon.Services() {
				flags = append(flags, "--without", name)
			}
			rack := site.SpawnDev(t, t.TempDir(), flags...)
			own := installOn(t, rack)
			// up proves that the instance would answer whoever could reach it.
			up := func(tenant, address string) (host string) {
				own.admin.Reach(own.admin.Apply(site.Named(tenant, &api.Tenant{})))
				user := own.admin.For(tenant)
				openToAll(user)
				user.Apply(site.Instance("web", withExternalAddress, func(spec *api.InstanceSpec) {
					spec.NetworkAttachments = []api.NetworkAttachment{{Subnet: "default", Address: address}}
				}))
				// The pool may offer the orphan's address again, which the gateway refuses.
				site.AwaitAll(user, func(all map[string]*api.ExternalIPAttachment) bool {
					return site.Count(all, site.In[*api.ExternalIPAttachment](api.PhaseReady))+
						site.Count(all, site.Says[*api.ExternalIPAttachment](api.ConditionReady, "ManagerError")) > 0
				})
				host = site.Get[*api.Instance](user, "web").Status.Host.Name
				serveName(t, rack, host)
				awaitAnswer(t, rack, host, address, host)
				return host
			}
			orphan := up("first", "10.0.0.11")
			external := site.Await(own.admin.For("first"), "web", ready).Status.ExternalAddress
			awaitAnswer(t, rack, "outside", external, orphan)

			own.services.Kill()
			own.nats.Kill()
			own = installOn(t, rack)
			second := up("second", "10.0.0.12")
			assert.Empty(t, fetch(t, rack, second, "10.0.0.11"))
			awaitAnswer(t, rack, "outside", external, orphan)
			assert.Contains(t, complaints(t, own.Dir), "host "+orphan+": orphaned")

			third := up("third", "10.0.0.13")
			_, err := control.EmptyIronic.Do(own.admin.Ctx(), control.NewClient(rack.SimURL), control.None{})
			require.NoError(t, err)
			site.AwaitAll(own.admin, func(all hosts) bool { return site.Count(all, unavailableFor("Missing")) == 3 })
			assert.Empty(t, fetch(t, rack, third, "10.0.0.11")+fetch(t, rack, third, "10.0.0.12"))
			assert.Equal(t, 3, strings.Count(complaints(t, own.Dir), "has vanished"))
			for _, host := range []string{orphan, second, third} {
				shown, err := control.Show.Do(own.admin.Ctx(), control.NewClient(rack.SimURL), host)
				require.NoError(t, err)
				assert.Equal(t, []any{api.PowerOn, 1, 0}, []any{shown.Power, shown.Boots, shown.Wipes}, host)
			}
		})
	}
}

package ops

import (
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/identity/token"
	"github.com/metalbus/metalbus/internal/sim"
	"github.com/metalbus/metalbus/internal/testkit/testport"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

// watchful is an installation with an embedded store that reads its hosts often.
func watchful(t *testing.T, hosts int) *installation {
	in := initialise(t, sim.Options{Hosts: hosts}, "--embedded")
	c, err := config.Load(in.configFile)
	require.NoError(t, err)
	c.Provisioning.InventoryInterval = api.Duration(300 * time.Millisecond)
	text, err := yaml.Marshal(c)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(in.configFile, text, 0o600))
	return in
}

// clone copies the whole folder, as a snapshot of the machine would, and moves it to another port.
func (in *installation) clone() *installation {
	c, err := config.Load(in.configFile)
	require.NoError(in.t, err)
	other := &installation{t: in.t, dir: in.t.TempDir(), rack: in.rack}
	other.configFile = other.path("metalbus.yaml")
	require.NoError(in.t, os.CopyFS(other.dir, os.DirFS(in.dir)))
	_, port, _ := strings.Cut(c.NATS.Listen, ":")
	_, newPort, _ := strings.Cut(testport.Address(in.t), ":")
	moved := strings.NewReplacer(in.dir, other.dir, ":"+port, ":"+newPort)
	require.NoError(in.t, filepath.WalkDir(other.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if ext := filepath.Ext(path); filepath.Dir(path) == other.dir && (ext == ".yaml" || ext == ".json") {
			text, err := os.ReadFile(path)
			require.NoError(in.t, err)
			require.NoError(in.t, os.WriteFile(path, []byte(moved.Replace(string(text))), 0o600))
		}
		return os.Chmod(path, 0o600)
	}))
	return other
}

func TestACopyOnTheSameBackEndIsNoticedByBothAndNeitherActs(t *testing.T) {
	t.Parallel()
	in := watchful(t, 1)
	served := site.SpawnServe(t, in.configFile)
	in.tenant().Up(site.Instance("web"))
	served.Kill()
	other := in.clone()
	site.SpawnServe(t, in.configFile)
	copied := site.SpawnServe(t, other.configFile)
	in.doctorSays("AnotherInstallation")
	other.doctorSays("AnotherInstallation")
	assert.Contains(t, copied.Output(), `"reason":"AnotherInstallation"`)

	copied.Kill()
	site.Run(t, "store", "accept", "AnotherInstallation", "--context", in.path("operator.json"))
	in.login("acme.json").Up(site.Instance("web", func(spec *api.InstanceSpec) { spec.RunStrategy = api.RunHalted }))
	shown, err := in.rack.Show("host-1")
	require.NoError(t, err)
	assert.Equal(t, 1, shown.Boots)
}

func TestASnapshotOfTheWholeMachineIsToldByTheStampsAndRewiresNothing(t *testing.T) {
	t.Parallel()
	in := watchful(t, 1)
	served := site.SpawnServe(t, in.configFile)
	in.tenant().Up(site.Instance("first"))
	served.Kill()
	snapshot := in.clone()

	served = site.SpawnServe(t, in.configFile)
	in.login("acme.json").Down(site.Instance("first"))
	admin := in.login("operator.json")
	admin.Reach(admin.Apply(site.Named("other", &api.Tenant{})))
	admin.For("other").Up(site.Instance("second"))
	served.Kill()
	wired, known := in.rack.Machines()[0].Ports[0].Subnet, len(in.rack.Journal())

	site.SpawnServe(t, snapshot.configFile)
	snapshot.doctorSays("StampsDisagree", "other/second")
	site.Run(t, "store", "accept", "StampsDisagree", "--context", snapshot.path("operator.json"))
	site.Await(snapshot.login("operator.json"), "host-1", resource.Disputed)
	site.Await(snapshot.login("acme.json"), "first", site.Says[*api.Instance](api.ConditionReady, resource.ReasonDisputed))
	assert.Equal(t, wired, in.rack.Machines()[0].Ports[0].Subnet)
	assert.Empty(t, in.rack.Journal()[known:])
}

func TestASnapshotOfTheWholeMachineIsToldAfterEditsThatReachedNoHost(t *testing.T) {
	t.Parallel()
	for name, edit := range map[string]func(in *installation, tokenID string){
		"protection": func(in *installation, _ string) { in.login("acme.json").Apply(site.Instance("web", protected)) },
		"revocation": func(in *installation, tokenID string) {
			site.Run(in.t, "tenant", "revoke", "acme", "--token", tokenID, "--context", in.path("operator.json"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			in := watchful(t, 1)
			served := site.SpawnServe(t, in.configFile)
			in.tenant().Up(site.Instance("web"))
			secret := strings.Fields(site.Run(t, "tenant", "token", "acme", "--context", in.path("operator.json")))[0]
			signature := func() string {
				return regexp.MustCompile(`"metalbus_signature": ?"[^"]+"`).FindString(string(site.CallIronic(t, in.rack.URL, http.MethodGet, "nodes/host-1", "")))
			}
			eventually(t, "the host is signed", func() bool { return signature() != "" })
			before := signature()
			served.Signal(syscall.SIGSTOP)
			snapshot := in.clone()
			served.Signal(syscall.SIGCONT)

			edit(in, token.ID(secret))
			eventually(t, "the host is signed anew", func() bool { return signature() != before })
			served.Kill()
			site.SpawnServe(t, snapshot.configFile)
			snapshot.doctorSays("StampsDisagree", "edits or revocations")
			site.Run(t, "store", "accept", "StampsDisagree", "--context", snapshot.path("operator.json"))
			snapshot.login("acme.json").Down(site.Instance("web"))
		})
	}
}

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

// often is an interval of surveys for a test that waits for one.
const often = 300 * time.Millisecond

// embedded is an installation with an embedded store.
func embedded(t *testing.T, hosts int, surveys time.Duration) *installation {
	in := initialise(t, sim.Options{Hosts: hosts}, "--embedded")
	c, err := config.Load(in.configFile)
	require.NoError(t, err)
	c.Provisioning.InventoryInterval = api.Duration(surveys)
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
	in := embedded(t, 1, often)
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
	in := embedded(t, 1, often)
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

// snapshotOf copies an installation that runs, once its one host is signed.
func snapshotOf(in *installation, served *site.Replica) *installation {
	eventually(in.t, "the host is signed", func() bool { return in.signature() != "" })
	served.Signal(syscall.SIGSTOP)
	defer served.Signal(syscall.SIGCONT)
	return in.clone()
}

func (in *installation) signature() string {
	return regexp.MustCompile(`"metalbus_signature": ?"[^"]+"`).FindString(string(site.CallIronic(in.t, in.rack.URL, http.MethodGet, "nodes/host-1", "")))
}

func TestASnapshotOfTheWholeMachineIsToldAfterAnEditThatReachedNoHost(t *testing.T) {
	t.Parallel()
	in := embedded(t, 1, time.Hour) // no survey helps
	served := site.SpawnServe(t, in.configFile)
	user := in.tenant()
	user.Up(site.Instance("web"))
	snapshot := snapshotOf(in, served)
	before := in.signature()

	user.Apply(site.Instance("web", protected))
	eventually(t, "the host is signed anew", func() bool { return in.signature() != before })
	served.Kill()
	site.SpawnServe(t, snapshot.configFile)
	snapshot.doctorSays("StampsDisagree", "edits or revocations")
	site.Run(t, "store", "accept", "StampsDisagree", "--context", snapshot.path("operator.json"))
	snapshot.login("acme.json").Down(site.Instance("web"))
}

func TestASnapshotIsToldWithNoHostInUseAsSoonAsRevokeHasReturned(t *testing.T) {
	t.Parallel()
	in := embedded(t, 1, time.Hour)
	served := site.SpawnServe(t, in.configFile)
	in.tenant()
	operator := "--context=" + in.path("operator.json")
	secret := strings.Fields(site.Run(t, "tenant", "token", "acme", operator))[0]
	snapshot := snapshotOf(in, served)

	assert.NotContains(t, succeeds(t, "tenant", "revoke", "acme", "--token", token.ID(secret), operator), "unnoticed")
	served.Kill()
	site.SpawnServe(t, snapshot.configFile)
	snapshot.doctorSays("StampsDisagree", "edits or revocations")
	assert.Contains(t, succeeds(t, "tenant", "revoke", "acme", "--context", snapshot.path("operator.json")), "unnoticed", "nothing is signed in a doubt")
}

func TestSignatureOfAnEarlierInstallationRaisesNoDoubt(t *testing.T) {
	t.Parallel()
	in := embedded(t, 1, time.Hour)
	const theirs = "0a1b2c3d 99 WORD"
	site.CallIronic(t, in.rack.URL, http.MethodPatch, "nodes/host-1", `[{"op": "add", "path": "/extra/metalbus_signature", "value": "`+theirs+`"}]`)
	site.SpawnServe(t, in.configFile)
	in.tenant().Up(site.Instance("web"))
	eventually(t, "the host is signed anew", func() bool { return !strings.Contains(in.signature(), theirs) })
}

func TestARestoreThatUndoesARevocationIsAFindingUntilItIsAccepted(t *testing.T) {
	t.Parallel()
	in := embedded(t, 1, time.Hour)
	served := site.SpawnServe(t, in.configFile)
	in.tenant()
	operator := "--context=" + in.path("operator.json")
	eventually(t, "the host is signed", func() bool { return in.signature() != "" })
	restore := func(file string) {
		served.Kill()
		require.NoError(t, os.RemoveAll(in.path("store")))
		site.Run(t, "restore", in.path(file), "--config", in.configFile)
		before := in.signature()
		served = site.SpawnServe(t, in.configFile)
		eventually(t, "the hosts are reviewed", func() bool { return in.signature() != before })
	}
	site.Run(t, "backup", in.path("first"), "--config", in.configFile)
	site.Run(t, "tenant", "revoke", "acme", operator)
	restore("first")
	in.doctorSays("metalbus store accept Restored")

	// This backup misses nothing, but nobody has seen the finding yet.
	site.Run(t, "backup", in.path("second"), "--config", in.configFile)
	restore("second")
	in.doctorSays("metalbus store accept Restored")
	assert.Contains(t, site.Run(t, "store", "accept", "Restored", operator), "Accepted Restored")
	assert.Contains(t, fails(t, "store", "accept", "Restored", operator), "no doubt")
}

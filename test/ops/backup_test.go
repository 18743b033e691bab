package ops

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/sim"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

const userData = "#cloud-config\npassword: marker-4471\n"

func withUserData(spec *api.InstanceSpec) { spec.UserData = userData }

// history is every tenant's events, without the cursors that a restore renews.
func history(t *testing.T, operator *site.User) (all []string) {
	for event, err := range operator.Client.Replay(operator.Ctx(), client.Filter{AllTenants: true}) {
		require.NoError(t, err)
		event.Cursor = ""
		text, err := json.Marshal(event)
		require.NoError(t, err)
		all = append(all, string(text))
	}
	return all
}

func replayFrom(u *site.User, cursor string) error {
	for _, err := range u.Client.Replay(u.Ctx(), client.Filter{Cursor: cursor}) {
		return err
	}
	return nil
}

func TestBackupEraseRestoreBringsAllBackAndTouchesNoHost(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	configFile, file := filepath.Join(dir, "metalbus.yaml"), filepath.Join(t.TempDir(), "backup")
	s := site.Start(t, dev.Options{Dir: dir, Hosts: 3})
	web := site.Instance("web", withUserData, func(spec *api.InstanceSpec) { spec.AutoExternalIP = true })
	first, err := s.Client.Apply(s.Ctx(), web, client.WithID("first"))
	require.NoError(t, err)
	host := s.Reach(first).(*api.Instance).Status.Host.Name
	s.Down(s.Up(site.Instance("gone")))
	s.Up(site.Instance("halted", func(spec *api.InstanceSpec) { spec.RunStrategy = api.RunHalted }))
	oldCursor, before, journal := s.History(web)[0].Cursor, history(t, s.Admin), s.Rack.Journal()
	oldLogin := s.Tenant
	oldLogin.Creds = filepath.Join(t.TempDir(), "old.creds")
	require.NoError(t, os.Link(s.Tenant.Creds, oldLogin.Creds))

	site.Run(t, "backup", file, "--config", configFile)
	info, err := os.Stat(file)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
	assert.Contains(t, fails(t, "backup", file, "--config", configFile), "exists")
	assert.Contains(t, fails(t, "restore", file, "--config", configFile), "not empty")
	require.NoError(t, s.Close())
	assert.Contains(t, fails(t, "restore", file, "--config", configFile), "not empty")
	require.NoError(t, os.RemoveAll(filepath.Join(dir, "store")))
	assert.Contains(t, fails(t, "backup", file+"2", "--config", configFile), "there is no store")
	site.Run(t, "restore", file, "--config", configFile)

	s = site.Start(t, dev.Options{Dir: dir})
	assert.Equal(t, oldLogin.Token, s.Tenant.Token, "dev keeps a token only if it still works")
	oldLogin.URL = s.Tenant.URL
	user := site.Login(t, oldLogin)
	assert.Equal(t, before, history(t, s.Admin)[:len(before)])
	assert.True(t, client.HasCode(replayFrom(user, oldCursor), events.CodeCursorExpired))
	assert.NoError(t, replayFrom(user, user.History(web)[0].Cursor))
	again, err := user.Client.Apply(user.Ctx(), web, client.WithID("first"))
	require.NoError(t, err)
	assert.Equal(t, first, again, "a repeat gets the first outcome")
	site.Run(t, "doctor", "--config", configFile)

	// A whole life on the free host shows that every service has been at work.
	other := user.Up(site.Instance("new"))
	for _, action := range s.Rack.Journal()[len(journal):] {
		assert.Equal(t, other.Status.Host.Name, action.Host, "%+v", action)
	}
	web.Spec.UserData, web.Spec.UserDataDigest = "", site.Get[*api.Instance](user, "web").Spec.UserDataDigest
	web.Spec.ReinstallTrigger = 1
	user.Up(web)
	assert.Equal(t, 2, s.Show(host).Deploys)
	assert.Contains(t, string(s.Show(host).ConfigDrive), "marker-4471")
}

func TestStoppedStoreKeepsItsWaitingRequestsInABackup(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	configFile, file := filepath.Join(dir, "metalbus.yaml"), filepath.Join(dir, "backup")
	s := site.Start(t, dev.Options{Dir: dir, Hosts: 1, Without: []string{service.API}})
	_, err := s.Daemon.Bus.JS.Publish(s.Ctx(), "metalbus.requests.demo.instance.web", []byte(
		`{"specversion":"1.0","id":"1","source":"me","type":"io.metalbus.instance.requested","data":{"spec":{"hostType":"small","template":"noop"}}}`))
	require.NoError(t, err)
	require.NoError(t, s.Close())

	assert.Contains(t, site.Run(t, "backup", file, "--config", configFile), " 1 waiting request,")
	require.NoError(t, os.RemoveAll(filepath.Join(dir, "store")))
	site.Run(t, "restore", file, "--config", configFile)
	site.Await(site.Start(t, dev.Options{Dir: dir}).User, "web", site.In[*api.Instance](api.PhaseReady))
}

func TestEmbeddedServerWithTLSIsBackedUpWhileItRuns(t *testing.T) {
	t.Parallel()
	in := initialise(t, sim.Options{Hosts: 1}, "--embedded", "--tls-name", "metalbus.example")
	r := site.SpawnServe(t, in.configFile)
	in.tenant()
	site.Run(t, "backup", in.path("backup"), "--config", in.configFile)
	r.Kill()
	require.NoError(t, os.RemoveAll(in.path("store")))
	site.Run(t, "restore", in.path("backup"), "--config", in.configFile)
	site.SpawnServe(t, in.configFile)
	in.login("acme.json").Up(site.Instance("web"))
}

func TestOutsideServerIsRestoredAndAProcessOfTheOldStoreEnds(t *testing.T) {
	t.Parallel()
	in := initialise(t, sim.Options{Hosts: 1})
	nats := in.startNATS()
	old := site.SpawnServe(t, in.configFile)
	web := in.tenant().Up(site.Instance("web"))
	site.Run(t, "backup", in.path("backup"), "--config", in.configFile)
	nats.Kill()
	require.NoError(t, os.RemoveAll(in.path("nats")))
	nats = in.startNATS()
	eventually(t, "NATS has started", func() bool { return strings.Contains(nats.Output(), "Server is ready") })
	site.Run(t, "restore", in.path("backup"), "--config", in.configFile)
	eventually(t, "the process that was left running ends", func() bool { return strings.Contains(old.Output(), "restart this process") })

	site.SpawnServe(t, in.configFile)
	in.login("acme.json").Down(web)
	site.Check(t, in.configFile, in.rack.URL)
}

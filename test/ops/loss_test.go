package ops

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/bus"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/identity/token"
	"github.com/metalbus/metalbus/internal/sim"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/internal/store/tenantstreams"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

func protected(spec *api.InstanceSpec) { spec.DeletionProtection = new(true) }

func protectInPlaceOfExpiry(t *testing.T, user *site.User, name string) {
	i := site.Get[*api.Instance](user, name)
	i.Spec.ExpiresAt, i.Spec.DeletionProtection = nil, new(true)
	spec, err := json.Marshal(i.Spec)
	require.NoError(t, err)
	outcome, err := user.Client.ApplyJSON(user.Ctx(), api.KindOf(i), name, fmt.Appendf(nil, `{"spec": {"expiresAt": null, %s}`, spec[1:]))
	require.NoError(t, err)
	user.Reach(outcome)
}

// blockOf gives the path of one of a stream's files.
func blockOf(t *testing.T, store, stream, name string) string {
	found, err := filepath.Glob(filepath.Join(store, "jetstream/*/streams", stream, "msgs", name))
	require.NoError(t, err)
	require.Len(t, found, 1)
	return found[0]
}

func flip(t *testing.T, path string, at int64) (damaged []byte) {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	data[at] ^= 1
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return data
}

func copyOf(t *testing.T, dir string) (putBack func()) {
	kept := t.TempDir()
	require.NoError(t, os.CopyFS(kept, os.DirFS(dir)))
	return func() {
		require.NoError(t, os.RemoveAll(dir))
		require.NoError(t, os.CopyFS(dir, os.DirFS(kept)))
	}
}

func TestFlippedBitLosesOneEventAndIsReported(t *testing.T) {
	t.Parallel()
	for _, ending := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		dir, leaked := t.TempDir(), token.New()
		operator := "--context=" + filepath.Join(dir, "operator.json")
		d := site.SpawnDev(t, dir, "--hosts", "1", "--instant", "--no-packets")
		user, admin := site.Login(t, d.Tenant), site.Login(t, d.Operator)
		_, err := token.Order{Grant: token.Grant{Tenant: dev.Tenant}, Add: token.Hash(leaked)}.Send(admin.Ctx(), admin.Client.Conn())
		require.NoError(t, err)
		user.Up(site.Instance("db", expiresAt(time.Now().Add(time.Hour))))
		block := blockOf(t, filepath.Join(dir, "store"), "METALBUS_EVENTS", "1.blk")
		before, err := os.Stat(block)
		require.NoError(t, err)
		pad(user, 2)
		protectInPlaceOfExpiry(t, user, "db")
		site.Run(t, "tenant", "revoke", dev.Tenant, "--token", token.ID(leaked), operator)
		d.End(ending)
		damaged := flip(t, block, before.Size()+40_000) // in an old revision of the padding
		// A command that opens the store first must not swallow the news.
		site.Run(t, "backup", filepath.Join(dir, "backup"), "--config", d.ConfigFile)

		s := site.Start(t, dev.Options{Dir: dir})
		s.Unchecked = true // a revision is missing
		assert.True(t, resource.IsSet(site.Get[*api.Instance](s.User, "db").Spec.DeletionProtection))
		_, works := token.Store{Log: s.Daemon.Log}.Verify(leaked)
		assert.False(t, works)
		assert.Contains(t, fails(t, "doctor", operator), "the file 1.blk of the stream METALBUS_EVENTS is damaged")
		assert.True(t, holdsCopy(t, filepath.Join(dir, "store"), damaged))

		assert.Contains(t, fails(t, "store", "accept", "Other", operator), "Still open: StoreDamaged")
		assert.Contains(t, fails(t, "store", "accept", records.ReasonDamaged, "--context", d.ContextFile), "needs the operator's context")
		site.Run(t, "store", "accept", records.ReasonDamaged, operator)
		require.NoError(t, s.Close())
		s = site.Start(t, dev.Options{Dir: dir})
		s.Unchecked = true
		assert.Empty(t, records.Doubts(s.Daemon.Log).List(), "what was accepted is not raised again")
		assert.Zero(t, s.Show("host-1").Wipes)
	}
}

func TestStoreThatWentBackTouchesNoHostWhateverIsAsked(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	operator := "--context=" + filepath.Join(dir, "operator.json")
	s := site.Start(t, dev.Options{Dir: dir, Hosts: 3})
	db, web := s.Up(site.Instance("db")), s.Up(site.Instance("web"))
	require.NoError(t, s.Close())
	putBack := copyOf(t, filepath.Join(dir, "store"))
	s = site.Start(t, dev.Options{Dir: dir})
	s.Up(site.Instance("db", protected))
	known := len(s.Rack.Journal())
	require.NoError(t, s.Close())
	putBack()

	s = site.Start(t, dev.Options{Dir: dir})
	s.Unchecked = true // the deletion is left waiting
	assert.Contains(t, fails(t, "doctor", operator), "metalbus store accept StoreWentBack")
	s.Delete(db) // the protection that would have refused this is lost
	s.Apply(site.Instance("web", func(spec *api.InstanceSpec) { spec.RunStrategy = api.RunHalted }))
	later := s.Apply(site.Instance("later"))
	require.NoError(t, s.Close())
	s = site.Start(t, dev.Options{Dir: dir})
	s.Unchecked = true
	require.True(t, records.InDoubt(s.Daemon.Log), "a restart ends no doubt")
	assert.Empty(t, s.Rack.Journal()[known:])

	site.Run(t, "store", "accept", records.ReasonWentBack, operator)
	free := s.Reach(later).(*api.Instance).Status.Host.Name
	for _, i := range []*api.Instance{db, web} {
		assert.True(t, resource.Disputed(site.Get[*api.Host](s.Admin, i.Status.Host.Name)))
	}
	for _, action := range s.Rack.Journal()[known:] {
		assert.Equal(t, free, action.Host, "%+v", action)
	}
}

func TestEmptyStoreIsRefusedWhereAnInstallationHasBeen(t *testing.T) {
	t.Parallel()
	in := initialise(t, sim.Options{Hosts: 1}, "--embedded")
	r := site.SpawnServe(t, in.configFile)
	in.tenant().Up(site.Instance("web"))
	assert.Contains(t, fails(t, "store", "start-empty", "--config", in.configFile), "not empty")
	r.Kill()
	require.NoError(t, os.RemoveAll(in.path("store")))
	for range 2 {
		assert.Contains(t, fails(t, "serve", "--config", in.configFile), "an installation has been here")
	}
	site.Run(t, "store", "start-empty", "--config", in.configFile)
	site.SpawnServe(t, in.configFile)
	site.Await(in.login("operator.json"), "host-1", site.In[*api.Host](api.PhaseQuarantined))
	assert.NotContains(t, fails(t, "doctor", "--config", in.configFile), "store accept")
}

func TestProcessEndsAndLeavesADoubtWhenAnOutsideServerGoesBack(t *testing.T) {
	t.Parallel()
	in := initialise(t, sim.Options{Hosts: 1})
	server := in.startNATS()
	r := site.SpawnServe(t, in.configFile)
	in.tenant().Up(site.Instance("db"))
	server.End(syscall.SIGINT)
	putBack := copyOf(t, in.path("nats"))
	server = in.startNATS()
	eventually(t, "NATS has started", func() bool { return strings.Contains(server.Output(), "Server is ready") })
	in.login("acme.json").Up(site.Instance("db", protected))
	assert.NotContains(t, r.Output(), "lost data", "a restart alone is no loss")
	server.Kill()
	putBack()
	in.startNATS()
	eventually(t, "the process ends", func() bool { return strings.Contains(r.Output(), "restart this process") })

	require.NoError(t, os.Remove(in.path("store.mark")), "as in a new pod")
	site.SpawnServe(t, in.configFile)
	in.doctorSays("metalbus store accept StoreWentBack")
}

func TestHoleInAnOutsideServersLogIsFoundWithoutAMark(t *testing.T) {
	t.Parallel()
	in := initialise(t, sim.Options{Hosts: 1})
	server := in.startNATS()
	r := site.SpawnServe(t, in.configFile)
	user := in.tenant()
	user.Up(site.Instance("db"))
	block := blockOf(t, in.path("nats"), "METALBUS_EVENTS", "1.blk")
	before, err := os.Stat(block)
	require.NoError(t, err)
	user.Up(site.Instance("db", protected))
	pad(user, blockOfPadding)
	blockOf(t, in.path("nats"), "METALBUS_EVENTS", "2.blk")
	awaitCensus(t, in.configFile)
	r.Kill()
	server.Kill()
	require.NoError(t, os.Truncate(block, before.Size()))
	require.NoError(t, os.Remove(in.path("store.mark")))
	in.startNATS()
	site.SpawnServe(t, in.configFile)
	in.doctorSays("has lost messages that held current state")
}

func TestLostOlderFileOfRequestsOrOutcomesOnAnOutsideServerIsFoundWithoutAMark(t *testing.T) {
	t.Parallel()
	in := initialise(t, sim.Options{Hosts: 1})
	server := in.startNATS()
	r := site.SpawnServe(t, in.configFile)
	pad(in.tenant(), 1)
	admin := in.login("operator.json")
	admin.Reach(admin.Apply(site.Named("other", &api.Tenant{})))
	pad(admin.For("other"), 1)
	r.End(syscall.SIGTERM)

	c, err := config.Load(in.configFile)
	require.NoError(t, err)
	b, err := bus.Join(t.Context(), c.NATS)
	require.NoError(t, err)
	defer b.Close()
	subjects := map[string]string{
		tenantstreams.RequestStream("acme"): "metalbus.requests.acme.secret.x", tenantstreams.OutcomeStream("other"): tenantstreams.OutcomeSubject("other", "x"),
	}
	var older []string
	for stream, subject := range subjects {
		first := blockOf(t, in.path("nats"), stream, "*.blk")
		older = append(older, first)
		for blocks := []string{first}; len(blocks) == 1; {
			_, err := b.JS.Publish(t.Context(), subject, make([]byte, 250_000))
			require.NoError(t, err)
			blocks, err = filepath.Glob(filepath.Join(filepath.Dir(first), "*.blk"))
			require.NoError(t, err)
		}
	}
	server.Kill()
	for _, block := range older {
		require.NoError(t, os.Remove(block))
	}
	require.NoError(t, os.Remove(in.path("store.mark")))
	in.startNATS()
	site.SpawnServe(t, in.configFile)
	in.doctorSays("metalbus store accept StoreDamaged", "tenant acme has lost", "waiting requests", "tenant other has lost")
}

func TestForgedHeadersOfARequestRaiseNoDoubt(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := site.Start(t, dev.Options{Dir: dir, Hosts: 1})
	_, err := s.Client.Conn().RequestMsg(&nats.Msg{
		Subject: "metalbus.requests.demo.secret.x", Header: nats.Header{nats.JSStream: {"METALBUS_EVENTS"}, nats.JSSequence: {"99999999"}},
	}, site.Patience)
	require.NoError(t, err)
	s.Admin.Reach(s.Admin.Apply(site.Named("brief", &api.Tenant{})))
	pad(s.Admin.For("brief"), 1)
	s.Admin.For("brief").Down(site.Named("pad", &api.Secret{}))
	s.Admin.Down(site.Named("brief", &api.Tenant{}))
	s.Admin.Reach(s.Admin.Apply(site.Named("brief", &api.Tenant{})))
	require.NoError(t, s.Close())
	assert.Empty(t, records.Doubts(site.Start(t, dev.Options{Dir: dir}).Daemon.Log).List(), "nor do the new streams of a name that is used again")
}

func TestOlderAccountFileDoesNotUndoARevocation(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := site.Start(t, dev.Options{Dir: dir, Hosts: 1})
	revoked := s.Tenant
	revoked.Creds = filepath.Join(t.TempDir(), "old.creds")
	require.NoError(t, os.Link(s.Tenant.Creds, revoked.Creds))
	putBack := copyOf(t, filepath.Join(dir, "store", "accounts"))
	site.Run(t, "tenant", "revoke", dev.Tenant, "--context", filepath.Join(dir, "operator.json"))
	require.NoError(t, s.Close())
	putBack()

	revoked.URL = site.Start(t, dev.Options{Dir: dir, Without: []string{service.API}}).Tenant.URL
	_, err := client.Connect(revoked)
	assert.ErrorIs(t, err, nats.ErrAuthorization)
}

func TestDoctorNamesAResourceWhoseUserDataIsGone(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	s.Unchecked = true
	web := s.Up(site.Instance("web", withUserData))
	operator := "--context=" + filepath.Join(s.Dir, "operator.json")
	site.Run(t, "doctor", operator)
	secrets, err := s.Daemon.Bus.JS.Stream(s.Ctx(), "METALBUS_SECRETS")
	require.NoError(t, err)
	data, err := secrets.GetLastMsgForSubject(s.Ctx(), "metalbus.secrets.demo.*."+web.Spec.UserDataDigest)
	require.NoError(t, err)
	require.NoError(t, secrets.DeleteMsg(s.Ctx(), data.Sequence))
	assert.Regexp(t, `(?s)instance demo/web.*lost its user data`, fails(t, "doctor", operator))
}

func TestExpiryThatFellDueWhileDownGetsItsWarningTime(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 2, Without: []string{service.Janitor}})
	s.Up(site.Instance("db"))
	s.Reach(s.Apply(site.Named("workers", &api.InstancePool{Spec: api.InstancePoolSpec{
		HostSets: []api.HostSet{{HostType: "small", Replicas: 1}}, Instance: api.InstanceSpec{Image: new(site.Image)},
	}})))
	assert.Contains(t, fails(t, "doctor", "--context", filepath.Join(s.Dir, "operator.json")), "service janitor")
	past := new(time.Now().Add(-24 * time.Hour))
	logtest.Edit(t, s.Daemon.Log, dev.Tenant, "db", func(i *api.Instance) { i.Spec.ExpiresAt = past })
	logtest.Edit(t, s.Daemon.Log, dev.Tenant, "workers", func(p *api.InstancePool) { p.Spec.ExpiresAt = past })
	stop := s.Serve(service.Janitor)
	db := site.Await(s.User, "db", site.Says[*api.Instance](api.ConditionExpiring, "ExpiryPutOff"))
	workers := site.Await(s.User, "workers", site.Says[*api.InstancePool](api.ConditionExpiring, "ExpiryPutOff"))
	assert.False(t, resource.Deleting(db) || resource.Deleting(workers))
	site.Run(t, "extend", "db", "8h", "--context", filepath.Join(s.Dir, dev.ContextFile))
	site.Await(s.User, "db", site.Says[*api.Instance](api.ConditionExpiring, ""))
	stop()

	logtest.Edit(t, s.Daemon.Log, dev.Tenant, "db", func(i *api.Instance) { i.Spec.ExpiresAt = past })
	s.Config.Janitor = config.Janitor{ExpiryWarning: api.Duration(time.Millisecond)}
	s.Serve(service.Janitor)
	site.AwaitAll(s.User, func(all map[string]*api.Instance) bool { return all["db"] == nil })
	now := site.Get[*api.InstancePool](s.User, "workers")
	assert.Equal(t, workers.Status.Condition(api.ConditionExpiring), now.Status.Condition(api.ConditionExpiring), "a restart keeps the time that was said")
}

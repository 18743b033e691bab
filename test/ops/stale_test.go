package ops

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/sim/ironicapi"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

// on puts an instance on the host with that label.
func on(host string, changes ...func(*api.InstanceSpec)) []func(*api.InstanceSpec) {
	return append(changes, func(spec *api.InstanceSpec) { spec.HostSelector = map[string]string{"name": host} })
}

func TestRestoredInstallationLeavesAloneWhatHasChangedSinceTheBackup(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	configFile, file, operator := filepath.Join(dir, "metalbus.yaml"), filepath.Join(dir, "backup"), "--context="+filepath.Join(dir, "operator.json")
	s := site.Start(t, dev.Options{Dir: dir, Hosts: 8})
	for _, name := range s.Rack.Hosts() {
		h := site.Named(name, &api.Host{})
		h.Metadata.Labels = map[string]string{"name": name}
		s.Admin.Apply(h)
	}
	halt := func(spec *api.InstanceSpec) { spec.RunStrategy = api.RunHalted }
	reinstall := func(n int64) func(*api.InstanceSpec) {
		return func(spec *api.InstanceSpec) { spec.ReinstallTrigger = n }
	}
	expire := func(at time.Time) func(*api.InstanceSpec) {
		return func(spec *api.InstanceSpec) { spec.ExpiresAt = &at }
	}
	given := s.Up(site.Instance("given", on("host-1")...))
	s.Up(site.Instance("reinstalled", on("host-2")...))
	s.Up(site.Instance("started", on("host-3", halt)...))
	freed := s.Up(site.Instance("freed", on("host-4")...))
	s.Up(site.Instance("same", on("host-5")...))
	reached, release := s.Rack.Hold("host-6", ironicapi.MidDeploy)
	finished := s.Apply(site.Instance("finished", on("host-6")...))
	<-reached

	site.Run(t, "backup", file, "--config", configFile)

	release()
	s.Reach(finished)
	s.Down(given)
	s.Down(freed)
	s.Admin.Reach(s.Admin.Apply(site.Named("other", &api.Tenant{})))
	s.Admin.For("other").Up(site.Instance("theirs", on("host-1")...))
	s.Admin.For("other").Up(site.Instance("unknown", on("host-7")...))
	s.Up(site.Instance("reinstalled", on("host-2", reinstall(1))...))
	s.Up(site.Instance("started", on("host-3", func(spec *api.InstanceSpec) { spec.RunStrategy = api.RunAlways })...))
	known := len(s.Rack.Journal())
	require.NoError(t, s.Close())
	require.NoError(t, os.RemoveAll(filepath.Join(dir, "store")))
	site.Run(t, "restore", file, "--config", configFile)

	s = site.Start(t, dev.Options{Dir: dir})
	s.Unchecked = true // the log has lost what the rack remembers
	for host, why := range map[string]string{
		"host-1": "the stamp of other/theirs", "host-2": "reinstalled", "host-3": "it is on", "host-4": "no stamp", "host-6": "middle of a change",
	} {
		h := site.Get[*api.Host](s.Admin, host)
		require.True(t, resource.Disputed(h), host)
		assert.Contains(t, h.Status.Unavailable.Message, why)
	}
	assert.Nil(t, site.Get[*api.Host](s.Admin, "host-5").Status.Unavailable)
	assert.Equal(t, api.PhaseQuarantined, site.Get[*api.Host](s.Admin, "host-7").Status.Phase)
	assert.Contains(t, fails(t, "doctor", operator), "metalbus host resume host-2")

	// Neither the tenant's requests, nor an expiry, nor a mistaken resume reaches them.
	site.Await(s.User, "given", site.Says[*api.Instance](api.ConditionReady, resource.ReasonDisputed))
	s.Delete(given)
	s.Apply(site.Instance("finished", on("host-6", expire(time.Now().Add(2*time.Second)))...))
	site.Run(t, "host", "resume", "host-1", operator)
	site.Await(s.Admin, "host-1", site.Says[*api.Host](api.ConditionResumed, "TakenByAnother"))
	site.Run(t, "delete", "instance", "freed", "--tenant", "demo", "--force", "--wait", operator)
	s.Down(s.Up(site.Instance("new", on("host-8")...)))
	for _, action := range s.Rack.Journal()[known:] {
		assert.Equal(t, "host-8", action.Host, "%+v", action)
	}
	assert.False(t, resource.Deleting(site.Get[*api.Instance](s.User, "finished")))

	site.Run(t, "host", "resume", "host-2", "host-4", operator)
	site.Await(s.User, "reinstalled", site.In[*api.Instance](api.PhaseReady))
	assert.Equal(t, 2, s.Show("host-2").Deploys)
	s.Up(site.Instance("reinstalled", on("host-2", reinstall(2))...))
	assert.Equal(t, 3, s.Show("host-2").Deploys, "a reinstall is not taken for the one that the backup missed")
	site.Await(s.Admin, "host-4", site.Says[*api.Host](api.ConditionResumed, "Resumed"))
	site.Run(t, "host", "recover", "host-4", operator)
	site.Await(s.Admin, "host-4", site.In[*api.Host](api.PhaseAvailable))
}

func TestRecoveryAfterARestoreDoesNotTrustAnOldHandOver(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	configFile, operator := filepath.Join(dir, "metalbus.yaml"), "--context="+filepath.Join(dir, "operator.json")
	s := site.Start(t, dev.Options{Dir: dir, Hosts: 1})
	s.Down(s.Up(site.Instance("earlier")))
	// The old hand-over is an instance's at first, and then a recovery's.
	for range 2 {
		file := filepath.Join(t.TempDir(), "backup")
		old := site.Await(s.Admin, "host-1", site.In[*api.Host](api.PhaseAvailable)).Status.Wiring.Epoch
		site.Run(t, "backup", file, "--config", configFile)
		s.Up(site.Instance("later"))
		require.NoError(t, s.Close())
		require.NoError(t, os.RemoveAll(filepath.Join(dir, "store")))
		site.Run(t, "restore", file, "--config", configFile)

		s = site.Start(t, dev.Options{Dir: dir})
		s.Unchecked = true // the log has lost what the rack remembers
		site.Await(s.Admin, "host-1", site.In[*api.Host](api.PhaseQuarantined))
		require.NotEmpty(t, s.Rack.Machines()[0].Ports[0].Subnet)
		site.Run(t, "host", "recover", "host-1", operator)
		h := site.Await(s.Admin, "host-1", site.In[*api.Host](api.PhaseAvailable))
		require.Greater(t, h.Status.Wired.Epoch, old, "the wipe waited for a detach of its own")
		assert.Empty(t, s.Rack.Machines()[0].Ports[0].Subnet)
	}
}

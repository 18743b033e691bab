package e2e

import (
	"net/http"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/internal/sim/ironicapi"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

// reinstall asks for an image with a word in its URL, which may tell the rack how to fail.
func reinstall(trigger int64, word string) func(*api.InstanceSpec) {
	return func(spec *api.InstanceSpec) { spec.Image.URL, spec.ReinstallTrigger = spec.Image.URL+"."+word, trigger }
}

func protected(spec *api.InstanceSpec) { spec.DeletionProtection = new(true) }

func reinstallSays(reason string) func(*api.Instance) bool {
	return site.Says[*api.Instance](api.ConditionReinstalled, reason)
}

// miss waits for a request that must fail, and returns the instance and the reason.
func miss(t *testing.T, s *site.Site, outcome events.Outcome) (*api.Instance, string) {
	t.Helper()
	o, err := s.Client.Wait(s.Ctx(), client.GoalOf(outcome))
	var failure *client.FailedError
	require.ErrorAs(t, err, &failure)
	return o.(*api.Instance), failure.Reason
}

// runCLI runs the CLI as the tenant.
func runCLI(t *testing.T, s *site.Site, args ...string) (output string, code int) {
	cmd := site.Command(t, site.Binary(t), append([]string{"--context", filepath.Join(s.Dir, dev.ContextFile)}, args...)...)
	text, _ := cmd.CombinedOutput() // the exit code is returned
	return string(text), cmd.ProcessState.ExitCode()
}

func TestMistypedReinstallLeavesTheSystemRunning(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	s.Up(site.Instance("web"))
	output, code := runCLI(t, s, "reinstall", "web", "--image", site.Image.URL+".broken", "--checksum", "sha256:"+site.Image.Checksum, "--wait")
	assert.NotZero(t, code)
	assert.Contains(t, output, "the old system is kept")
	web := site.Get[*api.Instance](s.User, "web")
	assert.True(t, ready(web))
	assert.Contains(t, s.Milestones(web), events.DeployFailed)
	assert.Empty(t, endings(s))

	for _, verb := range []string{"start", "restart", "stop", "start"} {
		output, code = runCLI(t, s, verb, "web", "--wait")
		assert.Zero(t, code, output)
	}
	assert.Equal(t, [3]int{1, 3, 0}, counts(s, "host-1"))
	assert.Empty(t, s.Up(site.Instance("web", reinstall(2, "new"))).Status.Condition(api.ConditionReinstalled).Status)
	assert.Equal(t, [3]int{2, 4, 0}, counts(s, "host-1"))
}

func TestOldSystemComesBackAfterAReinstallThatTouchedNothing(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	// The back end can check no URL for a host that is off.
	before := s.Up(site.Instance("web", halted))
	web, reason := miss(t, s, s.Apply(site.Instance("web", reinstall(1, "broken"), func(spec *api.InstanceSpec) { spec.RunStrategy = api.RunAlways })))
	assert.Equal(t, "DeployFailed", reason)
	assert.True(t, ready(web))
	assert.Greater(t, web.Status.Wiring.Epoch, before.Status.Wiring.Epoch, "it was not even detached")
	assert.Equal(t, site.Image.URL, s.Rack.Machines()[0].Disk.Image)
	assert.Equal(t, [3]int{1, 1, 0}, counts(s, "host-1"))
	s.Up(site.Instance("web", reinstall(2, "new")))
}

func TestReinstallThatSpoiledTheDiskKeepsItsHostOffUntilItIsAskedAgain(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 2})
	s.Up(site.Instance("web"))
	web, _ := miss(t, s, s.Apply(site.Instance("web", reinstall(1, "corrupt"))))
	assert.Equal(t, "host-1", web.Status.Host.Name)
	output, code := runCLI(t, s, "stop", "web", "--wait")
	assert.Zero(t, code, output)
	awaitCutOff(t, s, 0)
	_, code = runCLI(t, s, "start", "web", "--wait")
	assert.NotZero(t, code)
	assert.Equal(t, [3]int{2, 1, 0}, counts(s, "host-1"))

	s.Up(site.Instance("web", reinstall(2, "new")))
	assert.Equal(t, [3]int{3, 2, 0}, counts(s, "host-1"))
}

func TestReinstallWaitsForItsSlotWithTheSystemRunning(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 2, Configure: func(c *config.Config) { c.Provisioning.MaxDeploys = 1 }})
	s.Up(site.Instance("web"))
	reached, release := s.Rack.Hold("host-2", ironicapi.MidDeploy)
	s.Apply(site.Instance("slow"))
	<-reached
	outcome := s.Apply(site.Instance("web", reinstall(1, "new")))
	waiting := site.Await(s.User, "web", func(i *api.Instance) bool {
		return reinstallSays("DeployQueued")(i) && i.Status.ObservedGeneration == outcome.Generation
	})
	assert.True(t, ready(waiting))
	assert.Empty(t, endings(s))
	done, err := client.GoalOf(outcome).Reached(waiting)
	assert.True(t, !done && err == nil, "a wait must go on")
	release()
	s.Reach(outcome)
	assert.Equal(t, [3]int{2, 2, 0}, counts(s, "host-1"))
}

func TestReinstallThatLostItsSlotInARestartWaitsWithTheSystemRunning(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 2, Without: []string{"provisioning"}, Configure: func(c *config.Config) { c.Provisioning.MaxDeploys = 1 }})
	stop := s.Serve("provisioning")
	for _, host := range s.Rack.Hosts() { // or the first to be found would be taken
		site.Await(s.Admin, host, func(h *api.Host) bool { return resource.Obstacle(h) == "" })
	}
	s.Up(site.Instance("web"))
	reached, release := s.Rack.Hold("host-2", ironicapi.MidDeploy)
	s.Apply(site.Instance("slow"))
	<-reached
	stop()
	outcome := s.Apply(site.Instance("web", reinstall(1, "new")))
	// As provisioning leaves a reinstall that it has just taken up.
	log := s.Daemon.Log.Declare(eventlog.Writes{Fields: []string{"status"}})
	_, err := eventlog.Update(s.Ctx(), log, dev.Tenant, "web", func(i *api.Instance) (events.What, error) {
		i.Status.Attempts = api.Attempts{Serial: 2, ReinstallTrigger: 1}
		i.Status.Install = &api.Install{Serial: 2, Kept: 1, State: api.InstallPlanned, Reinstall: true, Interfaces: i.Status.Install.Interfaces}
		return events.Progressed, nil
	})
	require.NoError(t, err)
	s.Serve("provisioning")
	assert.Equal(t, api.PowerOn, site.Await(s.User, "web", waitsFor("DeployQueued")).Status.Power)
	assert.Empty(t, endings(s))
	release()
	s.Reach(outcome)
	assert.Equal(t, [3]int{2, 2, 0}, counts(s, "host-1"))
}

func TestProtectionCallsOffAReinstallThatWaitsForASecret(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	s.Up(site.Instance("web"))
	lacking := func(spec *api.InstanceSpec) { spec.UserDataSecret = &api.SecretKeyRef{Name: "boot", Key: "user"} }
	outcome := s.Apply(site.Instance("web", reinstall(1, "new"), lacking))
	site.Await(s.User, "web", reinstallSays("SecretMissing"))
	s.Up(site.Instance("web", reinstall(1, "new"), lacking, protected))
	s.Reach(s.Apply(site.Named("boot", &api.Secret{Spec: api.SecretSpec{Data: map[string]string{"user": "#cloud-config"}}})))
	_, reason := miss(t, s, outcome)
	assert.Equal(t, "Protected", reason)

	// Nor does it strike when the protection is lifted.
	s.Up(site.Instance("web", reinstall(1, "new"), lacking, func(spec *api.InstanceSpec) { spec.DeletionProtection = new(false) }))
	assert.Equal(t, [3]int{1, 1, 0}, counts(s, "host-1"))
}

func TestProtectionCallsOffAReinstallThatHasStoppedTheSystem(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1, Without: []string{"networking"}})
	stop := s.Serve("networking")
	s.Up(site.Instance("web"))
	stop()
	s.Apply(site.Instance("web", reinstall(1, "new")))
	site.Await(s.User, "web", waitsFor("Detaching"))
	protection := s.Apply(site.Instance("web", reinstall(1, "new"), protected))
	s.Serve("networking")
	assert.True(t, reinstallSays("Protected")(s.Reach(protection).(*api.Instance)))
	assert.Equal(t, [3]int{1, 2, 0}, counts(s, "host-1"))
}

func TestDeletionEndsAReinstallThatIsUnderWay(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 2})
	writing, stubborn := s.Up(site.Instance("writing")), s.Up(site.Instance("stubborn"))
	reached, release := s.Rack.Hold("host-1", ironicapi.MidDeploy)
	defer release()
	require.NoError(t, s.Rack.Fail("host-2", hardware.FailShutdown))
	s.Apply(site.Instance("writing", reinstall(1, "new")), site.Instance("stubborn", reinstall(1, "new")))
	<-reached
	site.Await(s.User, "stubborn", waitsFor("ShuttingDown"))
	s.Down(writing)
	s.Down(stubborn)
	assert.Equal(t, [2][3]int{{2, 1, 1}, {1, 1, 1}}, [2][3]int{counts(s, "host-1"), counts(s, "host-2")})
}

func TestUndeployedHostIsNeverStartedAndCanBeReinstalledOrDeleted(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 2})
	kept, doomed := s.Up(site.Instance("kept")), s.Up(site.Instance("doomed"))
	for _, i := range []*api.Instance{kept, doomed} {
		host := i.Status.Host.Name
		s.Ironic(http.MethodPatch, "nodes/"+host, `[{"op": "add", "path": "/protected", "value": false}, {"op": "add", "path": "/automated_clean", "value": false}]`)
		s.Ironic(http.MethodPut, "nodes/"+host+"/states/provision", `{"target": "deleted"}`)
		assert.Equal(t, api.PhaseUnavailable, site.Await(s.User, i.Metadata.Name, waitsFor("Altered")).Status.Phase)
		outcome := s.Apply(site.Instance(i.Metadata.Name, func(spec *api.InstanceSpec) { spec.RestartTrigger = 1 }))
		site.Await(s.User, i.Metadata.Name, func(i *api.Instance) bool { return i.Status.ObservedGeneration == outcome.Generation })
		assert.Equal(t, 1, s.Show(host).Boots)
	}
	s.Up(site.Instance("kept", reinstall(1, "new")))
	s.Down(doomed)
	assert.Nil(t, site.Get[*api.Host](s.Admin, doomed.Status.Host.Name).Status.Unavailable)
}

func TestReinstallFollowsAnUndeployWhoseCleaningFailed(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	s.Up(site.Instance("web"))
	drive := s.Rack.Machines()[0].Disk.Drive
	s.Ironic(http.MethodPatch, "nodes/host-1", `[{"op": "add", "path": "/protected", "value": false}, {"op": "add", "path": "/retired", "value": true}]`)
	s.Ironic(http.MethodPut, "nodes/host-1/states/provision", `{"target": "deleted"}`)
	site.Await(s.User, "web", waitsFor("Altered"))
	require.Contains(t, string(s.Ironic(http.MethodGet, "nodes/host-1", "")), "clean failed")
	web, _ := miss(t, s, s.Apply(site.Instance("web", reinstall(1, "new"))))
	assert.Equal(t, api.PhaseUnavailable, web.Status.Phase, "a retired node is refused, and that ends the wait")

	s.Ironic(http.MethodPatch, "nodes/host-1", `[{"op": "add", "path": "/retired", "value": false}]`)
	s.Up(site.Instance("web", reinstall(2, "new")))
	machine := s.Rack.Machines()[0]
	assert.Equal(t, []any{drive, 2, 0}, []any{machine.Disk.Drive, machine.Deploys, machine.Wipes})
}

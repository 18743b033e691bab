package e2e

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/internal/sim/ironicapi"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func halted(spec *api.InstanceSpec) { spec.RunStrategy = api.RunHalted }

// endings gives the power-off that ended each run of a tenant's system.
func endings(s *site.Site) (ends []*hardware.Action) {
	running := false
	for _, action := range s.Rack.Journal() {
		if running && action.Kind == hardware.PowerOff {
			ends = append(ends, action)
		}
		running = action.Running == hardware.System
	}
	return ends
}

func graceful(s *site.Site) (flags []bool) {
	for _, end := range endings(s) {
		flags = append(flags, end.Graceful)
	}
	return flags
}

func TestPowerIsCutOnlyWhenAskedAndOnlyThatOnce(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	web := site.Instance("web")
	s.Up(web)
	for _, change := range []func(*api.InstanceSpec){
		halted,
		func(spec *api.InstanceSpec) { spec.RunStrategy = api.RunAlways },
		func(spec *api.InstanceSpec) { spec.RestartTrigger, spec.ForceOffTrigger = 1, 1 },
		func(spec *api.InstanceSpec) { spec.RestartTrigger = 2 },
		func(spec *api.InstanceSpec) { spec.ForceOffTrigger = 2 }, // with nothing to cut
		func(spec *api.InstanceSpec) { spec.ReinstallTrigger = 1 },
		func(spec *api.InstanceSpec) { spec.ReinstallTrigger, spec.ForceOffTrigger = 2, 3 },
	} {
		change(&web.Spec)
		s.Up(web)
	}
	assert.Equal(t, []bool{true, false, true, true, false}, graceful(s))
}

func TestStoppingAndStartingAreNotProvisioning(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	s.Up(site.Instance("web"))
	var web api.Object
	for _, step := range []struct {
		run   api.RunStrategy
		phase api.Phase
	}{{api.RunHalted, api.PhaseStopping}, {api.RunAlways, api.PhaseStarting}} {
		_, release := s.Rack.Hold("host-1", ironicapi.MidPower)
		outcome := s.Apply(site.Instance("web", func(spec *api.InstanceSpec) { spec.RunStrategy = step.run }))
		site.Await(s.User, "web", site.In[*api.Instance](step.phase))
		release()
		web = s.Reach(outcome)
	}
	var phases []api.Phase
	for _, event := range s.History(web) {
		o, err := event.Object()
		require.NoError(t, err)
		phases = append(phases, o.Common().Phase)
	}
	assert.Equal(t, []api.Phase{
		api.PhasePending, api.PhaseProvisioning, api.PhaseReady, api.PhaseStopping, api.PhaseStopped, api.PhaseStarting, api.PhaseReady,
	}, slices.Compact(phases))
}

func TestShutdownsTimeLimitOutlastsARestartOfTheService(t *testing.T) {
	t.Parallel()
	const limit = 2 * time.Second
	s := site.Start(t, dev.Options{Hosts: 1, Without: []string{"provisioning"}, Configure: func(c *config.Config) {
		c.Provisioning.ShutdownTimeout = api.Duration(limit)
	}})
	stop := s.Serve("provisioning")
	s.Up(site.Instance("web"))
	require.NoError(t, s.Rack.Fail("host-1", hardware.FailShutdown))
	outcome := s.Apply(site.Instance("web", halted))
	since := site.Await(s.User, "web", func(i *api.Instance) bool { return !i.Status.ShutdownSince.IsZero() }).Status.ShutdownSince
	stop()
	s.Serve("provisioning")
	for _, event := range s.History(s.Reach(outcome)) {
		o, err := event.Object()
		require.NoError(t, err)
		assert.Contains(t, []time.Time{{}, since}, o.(*api.Instance).Status.ShutdownSince)
	}
	require.Equal(t, []bool{false}, graceful(s))
	assert.GreaterOrEqual(t, endings(s)[0].At.Sub(since), limit)
}

func TestForceEndsAShutdownThatIsIgnored(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1, Configure: func(c *config.Config) { c.Provisioning.ShutdownTimeout = api.Duration(time.Hour) }})
	s.Up(site.Instance("web"))
	require.NoError(t, s.Rack.Fail("host-1", hardware.FailShutdown))
	s.Apply(site.Instance("web", halted))
	assert.Equal(t, api.PhaseStopping, site.Await(s.User, "web", waitsFor("ShuttingDown")).Status.Phase)
	s.Up(site.Instance("web", halted, func(spec *api.InstanceSpec) { spec.ForceOffTrigger = 1 }))
	assert.Equal(t, []bool{false}, graceful(s))
}

func TestStartDuringAShutdownIsNotReadyWhileTheSystemMayGoOffAndCutsNothing(t *testing.T) {
	t.Parallel()
	const limit = 4 * time.Second
	s := site.Start(t, dev.Options{Hosts: 1, Configure: func(c *config.Config) { c.Provisioning.ShutdownTimeout = api.Duration(limit) }})
	s.Up(site.Instance("web"))
	require.NoError(t, s.Rack.Fail("host-1", hardware.FailShutdown))
	s.Apply(site.Instance("web", halted))
	since := site.Await(s.User, "web", waitsFor("ShuttingDown")).Status.ShutdownSince
	web := s.Up(site.Instance("web", func(spec *api.InstanceSpec) { spec.RunStrategy = api.RunAlways }))
	assert.GreaterOrEqual(t, web.Status.Condition(api.ConditionReady).LastTransitionTime.Sub(since), limit-time.Second)
	assert.Empty(t, endings(s))
}

func TestOutageOfTheBackEndDoesNotUseUpTheTimeToShutDown(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	s.Up(site.Instance("web"))
	refuse(s, func(r *http.Request) bool { return r.Method == http.MethodPut }, http.StatusBadGateway)
	outcome := s.Apply(site.Instance("web", halted))
	assert.Zero(t, site.Await(s.User, "web", waitsFor("BackendError")).Status.ShutdownSince)
	s.Rack.Intercept(nil)
	s.Reach(outcome)
	assert.Equal(t, []bool{true}, graceful(s))
}

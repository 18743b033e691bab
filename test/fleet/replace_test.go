package fleet

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func movedFrom(host string) func(*api.Instance) bool {
	return func(i *api.Instance) bool {
		return (ready(i) || stopped(i)) && i.Status.Host.Name != host && remedy("Recovered")(i)
	}
}

func withExternalAddress(spec *api.InstanceSpec) { spec.AutoExternalIP = true }

func assertIsolated(t *testing.T, s *site.Site, machine int) {
	t.Helper()
	for _, port := range s.Rack.Machines()[machine].Ports {
		assert.Empty(t, port.Subnet)
		assert.False(t, port.Provisioning)
	}
}

func TestReplacementWaitsForASpareAndKeepsNameAndAddresses(t *testing.T) {
	s := start(t, dev.Options{Hosts: 2})
	before := s.Up(site.Instance("web", replaceable, withExternalAddress))
	operate(t, s.Dir, "host", "cordon", "host-2")
	s.Admin.Apply(policy(api.StrategyReplace))
	setHealth(t, s, "Critical", "host-1")
	waiting := site.Await(s.User, "web", func(i *api.Instance) bool {
		return remedy("NoSpareHost")(i) && i.Status.Condition(api.ConditionSpareReserved).Status == ""
	})
	assert.Contains(t, waiting.Status.Condition(api.ConditionRemediated).Message, "1 cordoned")
	awaitSweeps(t, s)
	require.True(t, ready(site.Get[*api.Instance](s.User, "web")))
	require.Equal(t, api.PowerOn, s.Show("host-1").Power)

	operate(t, s.Dir, "host", "uncordon", "host-2")
	after := site.Await(s.User, "web", movedFrom("host-1"))
	assert.Equal(t, []string{before.Metadata.UID, before.Status.PrimaryAddress, before.Status.ExternalAddress},
		[]string{after.Metadata.UID, after.Status.PrimaryAddress, after.Status.ExternalAddress})
	assert.Equal(t, 1, times(s.User, after, events.RemediationRequested))
	assert.Equal(t, "Replaced", hostIn(s.Admin, "host-1", api.PhaseQuarantined).Status.Quarantine.Reason)
	assert.Equal(t, api.PowerOff, s.Show("host-1").Power)
	assert.Equal(t, [3]int{1, 1, 0}, counts(s, "host-1"))
	assertIsolated(t, s, 0)
	assert.Contains(t, complaints(t, s.Dir), "metalbus host recover host-1")

	setHealth(t, s, "OK", "host-1")
	site.Await(s.Admin, "host-1", site.Says[*api.Host](api.ConditionHealthy, "Healthy"))
	operate(t, s.Dir, "host", "recover", "host-1")
	hostIn(s.Admin, "host-1", api.PhaseAvailable)
	assert.Equal(t, [2][3]int{{1, 1, 1}, {1, 1, 0}}, [2][3]int{counts(s, "host-1"), counts(s, "host-2")})
	assert.Contains(t, operate(t, s.Dir, "doctor"), "ok: nothing needs you")
	s.Down(after)
}

func TestDetachedIsEnoughForAHostThatCannotBePoweredOff(t *testing.T) {
	s := start(t, dev.Options{Hosts: 4})
	s.Up(site.Instance("silent", replaceable))
	s.Up(site.Instance("stubborn", replaceable))
	s.Admin.Apply(policy(api.StrategyReplace, func(p *api.HealthPolicySpec) {
		p.UnhealthyConditions = []api.UnhealthyCondition{
			{Type: api.ConditionHealthy, Status: api.Unknown, Reason: "BMCUnreachable"}, {Type: api.ConditionHealthy, Status: api.False},
		}
	}))
	require.NoError(t, s.Rack.Fail("host-2", hardware.FailPower))
	setHealth(t, s, hardware.HealthLost, "host-1")
	setHealth(t, s, "Critical", "host-2")
	for n, name := range []string{"silent", "stubborn"} {
		host := s.Rack.Hosts()[n]
		site.Await(s.User, name, movedFrom(host))
		hostIn(s.Admin, host, api.PhaseQuarantined)
		assert.Equal(t, api.PowerOn, s.Show(host).Power)
		assertIsolated(t, s, n)
	}
}

func TestHaltedInstanceMovesPastABadSpareWithoutBeingStarted(t *testing.T) {
	s := start(t, dev.Options{Hosts: 3})
	s.Up(site.Instance("web", replaceable, halted))
	require.NoError(t, s.Rack.Fail("host-2", hardware.FailDeploy))
	s.Admin.Apply(policy(api.StrategyReplace))
	setHealth(t, s, "Critical", "host-1")
	assert.Equal(t, "host-3", site.Await(s.User, "web", movedFrom("host-1")).Status.Host.Name)
	assert.Equal(t, [3]int{1, 0, 0}, counts(s, "host-3"))
	assert.Equal(t, "DeployFailed", hostIn(s.Admin, "host-2", api.PhaseQuarantined).Status.Quarantine.Reason)
}

func TestDeletionInTheMiddleOfAReplacementFreesTheSpare(t *testing.T) {
	s := start(t, dev.Options{Hosts: 2, Without: []string{"networking"}})
	stop := s.Serve("networking")
	web := s.Up(site.Instance("web", replaceable))
	stop()
	s.Admin.Apply(policy(api.StrategyReplace))
	setHealth(t, s, "Critical", "host-1")
	require.Equal(t, "host-2", site.Await(s.User, "web", waitsFor("Detaching")).Status.NextHost.Name)
	deletion := s.Delete(web)
	s.Serve("networking")
	s.Reach(deletion)
	hostIn(s.Admin, "host-1", api.PhaseQuarantined)
	hostIn(s.Admin, "host-2", api.PhaseAvailable)
}

func TestProtectionCallsOffAReplacementThatHasNotGivenUpItsHost(t *testing.T) {
	s := start(t, dev.Options{Hosts: 2, Without: []string{"networking"}})
	stop := s.Serve("networking")
	s.Up(site.Instance("web", replaceable))
	stop()
	s.Admin.Apply(policy(api.StrategyReplace))
	setHealth(t, s, "Critical", "host-1")
	site.Await(s.User, "web", waitsFor("Detaching"))
	protection := s.Apply(site.Instance("web", replaceable, func(spec *api.InstanceSpec) { spec.DeletionProtection = new(true) }))
	s.Serve("networking")
	assert.Equal(t, "host-1", s.Reach(protection).(*api.Instance).Status.Host.Name)
	hostIn(s.Admin, "host-2", api.PhaseAvailable)
	assert.Equal(t, [2][3]int{{1, 2, 0}, {}}, [2][3]int{counts(s, "host-1"), counts(s, "host-2")})
}

func TestBackEndThatFailsIsNoDeadBMC(t *testing.T) {
	s := start(t, dev.Options{Hosts: 2})
	s.Up(site.Instance("web", replaceable))
	var refused atomic.Int32
	s.Rack.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method != http.MethodPut || !strings.HasSuffix(r.URL.Path, "/states/power") {
			next.ServeHTTP(w, r)
			return
		}
		refused.Add(1)
		w.WriteHeader(http.StatusBadGateway)
	})
	s.Admin.Apply(policy(api.StrategyReplace))
	setHealth(t, s, "Critical", "host-1")
	since := site.Await(s.User, "web", waitsFor("BackendError")).Status.Condition(api.ConditionReady).LastUpdateTime
	require.Eventually(t, func() bool { return refused.Load() > 3 && time.Since(since) > 3*time.Duration(moment) }, site.Patience, 1e7)
	old := site.Get[*api.Host](s.Admin, "host-1")
	assert.Equal(t, api.WiringAttached, old.Status.Wiring.Mode, "it was given up while it ran")
	assert.Nil(t, old.Status.LastError)

	s.Rack.Intercept(nil)
	site.Await(s.User, "web", movedFrom("host-1"))
	assert.Equal(t, api.PowerOff, s.Show("host-1").Power)
}

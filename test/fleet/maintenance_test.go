package fleet

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/sim/ironicapi"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

func protect(on bool) func(*api.InstanceSpec) {
	return func(spec *api.InstanceSpec) { spec.DeletionProtection = &on }
}

func handBack(spec *api.InstanceSpec) { spec.ReplaceTrigger++ }

// heldAt holds for an instance that has answered a request with its host's maintenance.
func heldAt(asked events.Outcome) func(*api.Instance) bool {
	return func(i *api.Instance) bool {
		return i.Status.ObservedGeneration == asked.Generation && waitsFor("Maintenance")(i)
	}
}

func refused(t *testing.T, u *site.User, o api.Object, text string) {
	t.Helper()
	_, err := u.Client.Apply(u.Ctx(), o)
	require.ErrorAs(t, err, new(*client.RejectedError))
	assert.ErrorContains(t, err, text)
}

func TestMaintenanceIsAnnouncedAndThenKeepsEverythingOffTheHost(t *testing.T) {
	s := start(t, dev.Options{Hosts: 2})
	web := s.Up(site.Instance("web", replaceable))
	s.Admin.Apply(site.Named("host-1", &api.Host{Header: api.Header{Metadata: api.Metadata{Labels: map[string]string{"row": "7"}}}}))

	operate(t, s.Dir, "host", "maintain", "-l", "row=7", "--reason", "new DIMM", "--at", "2100-01-02T03:04:05+01:00", "--wait")
	told := site.Await(s.User, "web", site.Says[*api.Instance](api.ConditionMaintenance, "Scheduled"))
	assert.Contains(t, told.Status.Condition(api.ConditionMaintenance).Message, "at 2100-01-02T02:04:05Z: new DIMM")
	assert.True(t, ready(told))

	// The start comes by time alone.
	s.Admin.Apply(site.Maintenance("host-1", new(time.Now().Add(time.Duration(moment)))))
	hostIn(s.Admin, "host-1", api.PhaseMaintenance)
	journal := s.Rack.Journal()
	require.True(t, journal[len(journal)-1].Graceful)
	assert.Equal(t, api.PhaseUnavailable, site.Get[*api.Instance](s.User, "web").Status.Phase)

	s.Admin.Apply(policy(api.StrategyReplace, func(p *api.HealthPolicySpec) {
		p.UnhealthyConditions = []api.UnhealthyCondition{{Type: api.ConditionHostManageable, Status: api.False}}
	}))
	site.Await(s.User, "web", remedy("HostInMaintenance"))
	s.Admin.Down(policy(api.StrategyReplace))
	asked := s.Apply(s.Edited("web", func(spec *api.InstanceSpec) { spec.RestartTrigger++; spec.ReinstallTrigger++ }))
	site.Await(s.User, "web", heldAt(asked))
	assert.Equal(t, [3]int{1, 1, 0}, counts(s, "host-1"))
	assert.Contains(t, string(s.Ironic(http.MethodGet, "nodes/host-1?fields=maintenance", "")), `"maintenance":true`, "or Ironic would undo what a technician does")

	operate(t, s.Dir, "host", "restore", "host-1", "--wait")
	after := s.Reach(asked).(*api.Instance)
	assert.Equal(t, web.Status.PrimaryAddress, after.Status.PrimaryAddress)
	assert.Equal(t, [3]int{2, 2, 0}, counts(s, "host-1"))
	assert.Empty(t, after.Status.Condition(api.ConditionMaintenance).Status)
	assert.Equal(t, [3]int{2, 1, 1},
		[3]int{times(s.User, web, events.MaintenanceScheduled), times(s.User, web, events.MaintenanceStarted), times(s.User, web, events.MaintenanceEnded)})
}

func TestNoHostInMaintenanceIsGivenOutOrErased(t *testing.T) {
	s := start(t, dev.Options{Hosts: 2})
	web := s.Up(site.Instance("web"))
	operate(t, s.Dir, "host", "maintain", "host-1", "host-2", "--reason", "power work", "--wait")
	site.Await(s.User, "web", heldAt(s.Delete(web)))
	next := s.Apply(site.Instance("next"))
	waiting := site.Await(s.User, "next", waitsFor("NoHostAvailable"))
	assert.Contains(t, waiting.Status.Condition(api.ConditionReady).Message, "1 in maintenance")
	assert.Contains(t, complaints(t, s.Dir), "metalbus host restore")
	assert.Equal(t, [3]int{1, 1, 0}, counts(s, "host-1"))

	s.Admin.Restore("host-1")
	assert.Equal(t, "host-1", s.Reach(next).(*api.Instance).Status.Host.Name)
	assert.Positive(t, site.Get[*api.Host](s.Admin, "host-1").Status.Inspection.Serial, "the repair may have changed its parts")
	assert.Equal(t, [2][3]int{{2, 2, 1}, {}}, [2][3]int{counts(s, "host-1"), counts(s, "host-2")})
}

func TestMaintenanceLetsAnImageBeWrittenAndStartsNoSystem(t *testing.T) {
	s := start(t, dev.Options{Hosts: 1})
	writing, release := s.Rack.Hold("host-1", ironicapi.MidDeploy)
	created := s.Apply(site.Instance("web"))
	<-writing
	asked := s.Admin.Apply(site.Maintenance("host-1", nil))
	site.Await(s.User, "web", site.Says[*api.Instance](api.ConditionMaintenance, "ShuttingDown"))
	release()
	s.Admin.Reach(asked)
	assert.Equal(t, [3]int{1, 0, 0}, counts(s, "host-1"))
	assertIsolated(t, s, 0)

	s.Admin.Restore("host-1")
	s.Reach(created)
	assert.Equal(t, [3]int{1, 1, 0}, counts(s, "host-1"))
}

func TestRestoreLeavesSomeoneElsesMaintenanceInIronic(t *testing.T) {
	s := start(t, dev.Options{Hosts: 1})
	hostIn(s.Admin, "host-1", api.PhaseAvailable)
	s.Ironic(http.MethodPut, "nodes/host-1/maintenance", `{"reason": "firmware"}`)
	s.Admin.Reach(s.Admin.Apply(site.Maintenance("host-1", nil)))
	s.Admin.Restore("host-1")
	assert.Contains(t, string(s.Ironic(http.MethodGet, "nodes/host-1?fields=maintenance_reason", "")), "firmware")
	hostIn(s.Admin, "host-1", api.PhaseUnavailable)
}

func TestATenantHandsBackHostsWithinItsBudget(t *testing.T) {
	s := start(t, dev.Options{Hosts: 4})
	before := s.Up(site.Instance("web", withExternalAddress))
	s.Up(s.Edited("web", handBack))
	assert.Equal(t, "HandedBack", hostIn(s.Admin, "host-1", api.PhaseQuarantined).Status.Quarantine.Reason)
	assertIsolated(t, s, 0)

	// It is also a way out of a maintenance, for a tenant that needs no disk.
	s.Admin.Reach(s.Admin.Apply(site.Maintenance("host-2", nil)))
	site.Run(t, "--context", operatorFile(s.Dir), "replace", "web", "--wait")
	after := site.Get[*api.Instance](s.User, "web")
	assert.Equal(t, []string{"host-3", before.Status.PrimaryAddress, before.Status.ExternalAddress},
		[]string{after.Status.Host.Name, after.Status.PrimaryAddress, after.Status.ExternalAddress})
	assert.Equal(t, [2][3]int{{1, 1, 0}, {1, 1, 0}}, [2][3]int{counts(s, "host-1"), counts(s, "host-2")})
	refused(t, s.User, s.Edited("web", handBack), "has handed back 2 hosts")
	refused(t, s.Admin, site.Named("host-2", &api.Host{Spec: api.HostSpec{RecoverTrigger: 1}}), "maintenance")

	wiping, release := s.Rack.Hold("host-1", ironicapi.MidWipe)
	operate(t, s.Dir, "host", "recover", "host-1")
	<-wiping
	hostIn(s.Admin, "host-1", api.PhaseRecovering)
	assert.NotContains(t, operate(t, s.Dir, "get", "host", "host-1"), "fleet/")
	release()
	hostIn(s.Admin, "host-1", api.PhaseAvailable)
	assert.NotEqual(t, "host-3", s.Up(s.Edited("web", handBack)).Status.Host.Name)
}

func TestProtectionCallsOffAReplacementForGood(t *testing.T) {
	s := start(t, dev.Options{Hosts: 2})
	s.Up(site.Instance("web", protect(true)))
	refused(t, s.User, s.Edited("web", handBack), "deletionProtection forbids")

	s.Admin.Apply(site.Named("host-2", &api.Host{Spec: api.HostSpec{Cordoned: new(true)}}))
	asked := s.Apply(s.Edited("web", protect(false), handBack))
	assert.True(t, ready(site.Await(s.User, "web", site.Says[*api.Instance](api.ConditionSpareReserved, "NoHostAvailable"))))
	s.Up(s.Edited("web", protect(true)))
	_, err := s.Client.Wait(s.Ctx(), client.GoalOf(asked))
	assert.ErrorContains(t, err, "called off")

	s.Admin.Apply(site.Named("host-2", &api.Host{Spec: api.HostSpec{Cordoned: new(false)}}))
	assert.Equal(t, "host-1", s.Up(s.Edited("web", protect(false))).Status.Host.Name)
	assert.Equal(t, [3]int{1, 1, 0}, counts(s, "host-1"))
}

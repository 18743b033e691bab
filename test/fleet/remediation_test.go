package fleet

import (
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func TestNoPolicyRepairsNothingAndTheMilderOfTwoWins(t *testing.T) {
	s := start(t, dev.Options{Hosts: 2})
	web := s.Up(site.Instance("web", replaceable))
	setHealth(t, s, "Critical", "host-1")
	awaitSweeps(t, s)
	assert.Nil(t, site.Get[*api.Instance](s.User, "web").Status.Remediation)

	for _, strategy := range []api.Strategy{"", "replce"} {
		_, err := s.Admin.Client.Apply(s.Ctx(), site.Named("bad", policy(strategy)))
		assert.ErrorContains(t, err, "notify, reboot, replace, external-baremetal")
	}
	s.Admin.Apply(policy(api.StrategyNotify), policy(api.StrategyReplace))
	site.Await(s.User, "web", remedy("RepairRequested"))
	awaitSweeps(t, s)
	assert.Equal(t, 1, times(s.User, web, events.RemediationRequested))
	assert.Empty(t, site.Get[*api.Instance](s.User, "web").Metadata.Annotations)
	assert.Equal(t, [2][3]int{{1, 1, 0}, {}}, [2][3]int{counts(s, "host-1"), counts(s, "host-2")})
}

func TestRebootsEndAtTheRetryLimitAcrossRestarts(t *testing.T) {
	s := start(t, dev.Options{Hosts: 1, Without: []string{"remediation"}})
	web := s.Up(site.Instance("web"))
	s.Admin.Apply(policy(api.StrategyReboot, func(p *api.HealthPolicySpec) { p.RetryLimit, p.Timeout = 2, moment }))
	setHealth(t, s, "Critical", "host-1")
	for _, holds := range []func(*api.Instance) bool{
		func(i *api.Instance) bool { return i.Status.Remediation != nil },
		func(i *api.Instance) bool { return i.Status.Remediation.Attempts == 2 },
		remedy("RetryLimitReached"),
	} {
		stop := s.Serve("remediation")
		site.Await(s.User, "web", holds)
		stop()
	}
	s.Serve("remediation")
	spent := site.Await(s.User, "web", ready)
	awaitSweeps(t, s)
	assert.Equal(t, [3]int{1, 3, 0}, counts(s, "host-1"))
	assert.Len(t, slices.DeleteFunc(s.Rack.Journal(), func(a *hardware.Action) bool { return !a.Graceful }), 2, "each reboot shuts down")
	assert.Equal(t, 2, times(s.User, web, events.RemediationRequested))
	assert.Equal(t, spent.Metadata.Revision, site.Get[*api.Instance](s.User, "web").Metadata.Revision)
}

func TestFlappingSensorCausesNoRebootLoop(t *testing.T) {
	s := start(t, dev.Options{Hosts: 1})
	s.Up(site.Instance("web"))
	s.Admin.Apply(policy(api.StrategyReboot))
	for _, reason := range []string{"AwaitingHealth", "RetryLimitReached", "RetryLimitReached"} {
		setHealth(t, s, "Critical", "host-1")
		site.Await(s.User, "web", remedy(reason))
		setHealth(t, s, "OK", "host-1")
		site.Await(s.User, "web", remedy("Recovered"))
	}
	assert.Equal(t, [3]int{1, 2, 0}, counts(s, "host-1"))
}

func TestFaultThatClearsWhileRemediationIsDownIsNotActedOn(t *testing.T) {
	s := start(t, dev.Options{Hosts: 1, Without: []string{"provisioning", "remediation"}})
	stop := s.Serve("provisioning", "remediation")
	s.Up(site.Instance("web"))
	stop()
	stop = s.Serve("remediation")
	s.Admin.Apply(policy(api.StrategyReboot))
	setHealth(t, s, "Critical", "host-1")
	site.Await(s.User, "web", remedy("RepairRequested"))
	stop()
	setHealth(t, s, "OK", "host-1")
	site.Await(s.User, "web", site.Says[*api.Instance](api.ConditionHealthy, "Healthy"))

	s.Serve("provisioning")
	s.Up(site.Instance("web", replaceable)) // an edit that provisioning has to answer
	s.Serve("remediation")
	assert.Zero(t, site.Await(s.User, "web", remedy("Recovered")).Status.Remediation.Attempts)
	assert.Equal(t, [3]int{1, 1, 0}, counts(s, "host-1"))
}

func TestInstancesThatMustNotBeRepairedSayWhy(t *testing.T) {
	s := start(t, dev.Options{Hosts: 6})
	up := func(name string, strategy api.Strategy, changes ...func(*api.InstanceSpec)) {
		i := site.Instance(name, changes...)
		i.Metadata.Labels = map[string]string{"repair": string(strategy)}
		s.Up(i)
	}
	up("halted", api.StrategyReboot, halted)
	up("unwilling", api.StrategyReplace)
	up("protected", api.StrategyReplace, replaceable, func(spec *api.InstanceSpec) { spec.DeletionProtection = new(true) })
	up("serviced", api.StrategyReplace, replaceable)
	up("unknown", api.StrategyReplace, replaceable)
	setHealth(t, s, "Critical", "host-1", "host-2", "host-3", "host-4")
	setHealth(t, s, hardware.HealthLost, "host-5")
	s.Ironic(http.MethodPut, "nodes/host-4/maintenance", `{"reason": "fan"}`)
	site.Await(s.User, "serviced", site.Says[*api.Instance](api.ConditionHostManageable, "Maintenance"))
	site.Await(s.User, "unknown", site.Says[*api.Instance](api.ConditionHealthy, "BMCUnreachable"))
	for _, strategy := range []api.Strategy{api.StrategyReboot, api.StrategyReplace} {
		s.Admin.Apply(policy(strategy, func(p *api.HealthPolicySpec) { p.Selector = map[string]string{"repair": string(strategy)} }))
	}
	reasons := map[string]string{"halted": "Halted", "unwilling": "ReplaceNotAllowed", "protected": "Protected", "serviced": "HostInMaintenance", "unknown": ""}
	for name, reason := range reasons {
		site.Await(s.User, name, remedy(reason))
	}
	awaitSweeps(t, s)
	for name := range reasons {
		assert.Nil(t, site.Get[*api.Instance](s.User, name).Status.Remediation, name)
	}
	assert.Equal(t, [2][3]int{{1, 0, 0}, {}}, [2][3]int{counts(s, "host-1"), counts(s, "host-6")})
}

func TestRepairsAtOnceAreBounded(t *testing.T) {
	s := start(t, dev.Options{Hosts: 3, Configure: func(c *config.Config) { c.Remediation.MaxRepairs = 2 }})
	for _, name := range []string{"a", "b", "c"} {
		s.Apply(site.Instance(name))
	}
	site.AwaitAll(s.User, func(all instances) bool { return site.Count(all, ready) == 3 })
	s.Admin.Apply(policy(api.StrategyReboot))
	setHealth(t, s, "Critical", s.Rack.Hosts()...)
	twoAndOne := func(all instances) bool {
		return site.Count(all, remedy("AwaitingHealth")) == 2 && site.Count(all, remedy("Queued")) == 1
	}
	var queued, repaired *api.Instance
	for _, i := range site.AwaitAll(s.User, twoAndOne) {
		if remedy("Queued")(i) {
			queued = i
		} else {
			repaired = i
		}
	}
	awaitSweeps(t, s)
	require.Equal(t, 1, s.Show(queued.Status.Host.Name).Boots)
	setHealth(t, s, "OK", repaired.Status.Host.Name)
	site.Await(s.User, queued.Metadata.Name, remedy("AwaitingHealth"))
}

func TestExampleControllerCompletesAnExternalRemediation(t *testing.T) {
	s := start(t, dev.Options{Hosts: 1})
	web := s.Up(site.Instance("web", func(spec *api.InstanceSpec) { spec.UserData = "#cloud-config\n" }))
	s.Admin.Apply(policy(api.StrategyExternal))
	setHealth(t, s, "Critical", "host-1")
	assert.Contains(t, site.Await(s.User, "web", remedy("RepairRequested")).Metadata.Annotations, api.AnnotationExternalRemediation)
	awaitSweeps(t, s)
	require.Equal(t, [3]int{1, 1, 0}, counts(s, "host-1"), "Metalbus itself touches no hardware")

	site.Spawn(t, site.Remediator(t), "-context", operatorFile(s.Dir))
	assert.NotContains(t, site.Await(s.User, "web", remedy("AwaitingHealth")).Metadata.Annotations, api.AnnotationExternalRemediation)
	setHealth(t, s, "OK", "host-1")
	site.Await(s.User, "web", remedy("Recovered"))
	assert.Equal(t, [3]int{1, 2, 0}, counts(s, "host-1"))
	assert.Equal(t, 1, times(s.User, web, events.RemediationRequested))
}

func TestGoodHealthCostsANewInstanceNoEventOfItsOwn(t *testing.T) {
	s := start(t, dev.Options{Hosts: 1})
	web := s.Up(site.Instance("web"))
	assert.True(t, web.Status.IsTrue(api.ConditionHealthy))
	setHealth(t, s, "Warning", "host-1")
	site.Await(s.User, "web", site.Says[*api.Instance](api.ConditionHealthy, "Warning"))
	var written []events.What
	for _, event := range s.History(web) {
		if event.Source == "/metalbus/health-watcher" {
			written = append(written, event.What())
		}
	}
	assert.Equal(t, []events.What{events.HealthChanged}, written)
}

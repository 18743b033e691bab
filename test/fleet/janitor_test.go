package fleet

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/sim/control"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func expiresIn(d time.Duration) func(*api.InstanceSpec) {
	return func(spec *api.InstanceSpec) { spec.ExpiresAt = new(time.Now().Add(d)) }
}

func TestExpiryWarnsCanBeExtendedAndThenDeletes(t *testing.T) {
	s := start(t, dev.Options{Hosts: 2})
	for text, i := range map[string]*api.Instance{
		"past":               site.Instance("late", expiresIn(-time.Minute)),
		"deletionProtection": site.Instance("both", expiresIn(time.Hour), func(spec *api.InstanceSpec) { spec.DeletionProtection = new(true) }),
	} {
		_, err := s.Client.Apply(s.Ctx(), i)
		assert.ErrorContains(t, err, text)
	}
	web := s.Up(site.Instance("web", expiresIn(50*time.Minute)))
	site.Await(s.User, "web", site.Says[*api.Instance](api.ConditionExpiring, "ExpiresSoon"))
	operate(t, s.Dir, "extend", "web", "8h")
	extended := site.Await(s.User, "web", site.Says[*api.Instance](api.ConditionExpiring, ""))
	assert.Equal(t, 8*time.Hour, extended.Spec.ExpiresAt.Sub(*web.Spec.ExpiresAt).Round(time.Minute))

	workers := pool(1)
	s.Reach(s.Apply(workers))
	// Written past api, which on a slow machine would find the time already gone.
	soon := new(time.Now().Add(time.Duration(moment)))
	logtest.Edit(t, s.Daemon.Log, dev.Tenant, "web", func(i *api.Instance) { i.Spec.ExpiresAt = soon })
	logtest.Edit(t, s.Daemon.Log, dev.Tenant, "workers", func(p *api.InstancePool) { p.Spec.ExpiresAt = soon })
	site.AwaitAll(s.User, func(all map[string]*api.InstancePool) bool { return len(all) == 0 })
	awaitNames(s.User)
	for o, warnings := range map[api.Object]int{web: 2, workers: 1} {
		warned := 0
		for _, event := range s.History(o) {
			switch event.What() {
			case events.Expiring:
				warned++
			case events.Deleting:
				assert.Equal(t, warnings, warned)
				assert.False(t, event.Time.Before(*soon))
			}
		}
	}
}

func TestStepThatOverrunsRaisesAConditionAndOneEvent(t *testing.T) {
	s := start(t, dev.Options{Hosts: 1, Configure: func(c *config.Config) {
		c.Janitor.Expected["NoHostAvailable"], c.Janitor.Expected["RepairRequested"] = moment, moment
	}})
	first := s.Up(site.Instance("first"))
	second := site.Instance("second")
	outcome := s.Apply(second)
	s.Admin.Apply(policy(api.StrategyExternal))
	setHealth(t, s, "Critical", "host-1")
	site.Await(s.User, "first", site.Says[*api.Instance](api.ConditionOverdue, "RepairRequested"))
	site.Await(s.User, "second", site.Says[*api.Instance](api.ConditionOverdue, "NoHostAvailable"))
	assert.Regexp(t, `instance demo/first: overdue: RepairRequested`, complaints(t, s.Dir))

	setHealth(t, s, "OK", "host-1")
	s.Down(first)
	s.Reach(outcome)
	site.Await(s.User, "second", site.Says[*api.Instance](api.ConditionOverdue, ""))
	assert.Equal(t, 1, times(s.User, second, events.Overdue))
}

func TestForceEndsADeletionThatADeadBMCBlocks(t *testing.T) {
	s := start(t, dev.Options{Hosts: 1})
	web := s.Up(site.Instance("web", withExternalAddress))
	setHealth(t, s, hardware.HealthLost, "host-1")
	s.Delete(web)
	assert.Contains(t, site.Await(s.User, "web", waitsFor("BMCUnreachable")).Status.Condition(api.ConditionReady).Message, "power the host off")
	assert.Contains(t, complaints(t, s.Dir), "metalbus delete instance web --tenant demo --force")
	_, err := s.Client.Delete(s.Ctx(), api.KindOf(web), "web", events.DeletionRequest{Force: true})
	require.ErrorContains(t, err, "only the operator")

	operate(t, s.Dir, "delete", "instance", "web", "--tenant", "demo", "--force", "--wait")
	host := site.Await(s.Admin, "host-1", func(h *api.Host) bool { return h.Status.Wired.Mode == api.WiringIsolated })
	assert.Equal(t, "Unconfirmed", host.Status.Quarantine.Reason)
	assertIsolated(t, s, 0)
	assert.Equal(t, [3]int{1, 1, 0}, counts(s, "host-1"))

	setHealth(t, s, "OK", "host-1")
	operate(t, s.Dir, "host", "recover", "host-1")
	hostIn(s.Admin, "host-1", api.PhaseAvailable)
	assert.Equal(t, [3]int{1, 1, 1}, counts(s, "host-1"))
}

func TestForceWithTheSwitchDownQuarantinesTheAddressesToo(t *testing.T) {
	s := start(t, dev.Options{Hosts: 2})
	web := s.Up(site.Instance("web"))
	s.Rack.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Path == string(control.Wire) {
			http.Error(w, "the switch is down", http.StatusBadGateway)
		} else {
			next.ServeHTTP(w, r)
		}
	})
	s.Delete(web)
	site.Await(s.User, "web", waitsFor("DetachFailed"))
	operate(t, s.Dir, "delete", "instance", "web", "--force", "--wait")
	hostIn(s.Admin, "host-1", api.PhaseQuarantined)
	assert.Zero(t, s.Show("host-1").Wipes)
	awaitFinding(t, s.Admin, "addresses of the deleted instance")
	assert.Contains(t, complaints(t, s.Dir), "they are quarantined")

	s.Rack.Intercept(nil)
	heir := s.Up(site.Instance("heir", func(spec *api.InstanceSpec) {
		spec.NetworkAttachments = []api.NetworkAttachment{{Subnet: "default", Address: web.Status.PrimaryAddress}}
	}))
	assert.Equal(t, web.Status.PrimaryAddress, heir.Status.PrimaryAddress)
	assertIsolated(t, s, 0)
}

func TestHistoryIsPurgedAfterRetention(t *testing.T) {
	s := start(t, dev.Options{Hosts: 1, Without: []string{"janitor"}})
	kept, gone := s.Up(site.Instance("kept")), site.Instance("gone")
	s.Apply(gone)
	s.Delete(gone)
	// Only the janitor gets the short retention: api would expire the test's cursors.
	s.Config.Retention = moment
	s.Serve("janitor")
	require.Eventually(t, func() bool {
		entry, err := s.Daemon.Log.Read(t.Context(), resource.KeyFor[*api.Instance](dev.Tenant, "gone"))
		return err == nil && entry.Seq == 0
	}, site.Patience, 50*time.Millisecond)
	assert.Empty(t, s.History(gone))
	assert.Equal(t, events.Created, s.Milestones(kept)[0])
	_, err := eventlog.Fetch[*api.Instance](s.Ctx(), s.Daemon.Log, dev.Tenant, "kept")
	require.NoError(t, err)
	assert.EqualValues(t, 1, s.Apply(gone).Generation, "the name can be used again")
}

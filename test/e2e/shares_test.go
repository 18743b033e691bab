package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/sim/ironicapi"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func otherTenant(s *site.Site) *site.User {
	s.Admin.Reach(s.Admin.Apply(site.Named("other", &api.Tenant{})))
	return s.Admin.For("other")
}

func TestTenantCannotTakeAllDeploySlots(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 3, Configure: func(c *config.Config) {
		c.Provisioning.MaxDeploys, c.Provisioning.MaxDeploysPerTenant = 2, 1
	}})
	reached, release := s.Rack.Hold("host-1", ironicapi.MidDeploy)
	defer release()
	s.Apply(site.Instance("slow"))
	<-reached
	s.Apply(site.Instance("queued"))
	queued := site.Await(s.User, "queued", waitsFor("DeployQueued"))
	assert.Contains(t, queued.Status.Condition(api.ConditionReady).Message, "the operator can raise")
	otherTenant(s).Up(site.Instance("web"))

	s.Down(queued)
	assert.Equal(t, [3]int{}, counts(s, "host-2"), "a host that was never booted needs no wipe")
	hostIn(s, "host-2", api.PhaseAvailable)
}

func TestBlockedDeployGivesUpItsSlot(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 3, Configure: func(c *config.Config) { c.Provisioning.MaxDeploys = 1 }})
	reached, release := s.Rack.Hold("host-1", ironicapi.MidDeploy)
	refuse(s, func(r *http.Request) bool {
		return r.Method == http.MethodPut && strings.Contains(r.URL.Path, s.Rack.NodeID("host-2"))
	}, http.StatusServiceUnavailable)
	s.Apply(site.Instance("in-maintenance"))
	<-reached
	s.Ironic(http.MethodPut, "nodes/host-1/maintenance", `{"reason": "fan"}`)
	s.Apply(site.Instance("refused"))
	site.Await(s.User, "refused", waitsFor("BackendError"))
	s.Up(site.Instance("web"))

	s.Rack.Intercept(nil)
	s.Ironic(http.MethodDelete, "nodes/host-1/maintenance", "")
	release()
	site.AwaitAll(s.User, func(all instances) bool { return site.Count(all, ready) == 3 })
	assert.Equal(t, [2]int{3, 0}, totals(s))
}

func TestTenantThatHasSpentItsWipesWaitsAndNoOtherDoes(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 2, Configure: func(c *config.Config) { c.Provisioning.MaxWipesPerTenant = 2 }})
	for range 2 {
		s.Down(s.Up(site.Instance("web")))
	}
	outcome := s.Apply(site.Instance("web"))
	assert.Nil(t, site.Await(s.User, "web", waitsFor("WipeBudgetSpent")).Status.Host)
	otherTenant(s).Up(site.Instance("web"))
	s.Admin.Apply(site.Named(dev.Tenant, &api.Tenant{Spec: api.TenantSpec{Quota: map[string]int{"Instance": 5}}}))
	s.Reach(outcome)
}

func TestFreeHostsWithoutEvidenceAreErasedInTurnBeforeTheirNextTenant(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 3, Configure: func(c *config.Config) { c.Provisioning.MaxErases = 1 }})
	reached, release := s.Rack.Hold("host-1", ironicapi.MidWipe)
	// The second needed a consent that this site has not given.
	for n, evidence := range []api.Erasure{{}, {Steps: []string{"deploy.erase_devices_metadata"}, Unproven: true}, {}} {
		_, err := eventlog.Update(s.Ctx(), s.Daemon.Log, api.Fleet, fmt.Sprint("host-", n+1), func(h *api.Host) (events.What, error) {
			h.Status.LastWipe = &api.Wipe{Owner: api.Owner{Tenant: "gone", Name: "web", UID: "earlier"}, FinishedAt: h.Metadata.CreatedAt, Erasure: evidence}
			return events.Progressed, nil
		})
		require.NoError(t, err)
		<-reached
	}
	s.Admin.Apply(site.Named("host-3", &api.Host{Spec: api.HostSpec{Cordoned: new(true)}}))
	s.Apply(site.Instance("a"), site.Instance("b"))
	assert.Equal(t, "no host of type small is free for it: 1 awaiting an erase, 1 claimed, 1 cordoned",
		site.Await(s.User, "b", waitsFor("NoHostAvailable")).Status.Condition(api.ConditionReady).Message)
	site.Await(s.Admin, "host-2", func(h *api.Host) bool { return resource.Obstacle(h) == resource.ObstacleUnerased }) // as capacity counts it
	release()
	site.AwaitAll(s.User, func(all instances) bool { return site.Count(all, ready) == 2 })
	assert.Equal(t, [3][3]int{{1, 1, 1}, {1, 1, 1}, {}}, [3][3]int{counts(s, "host-1"), counts(s, "host-2"), counts(s, "host-3")})
}

func TestHostThatWasDeployedWithNoWipeOnRecordIsErased(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	s.Down(s.Up(site.Instance("web")))
	_, err := eventlog.Update(s.Ctx(), s.Daemon.Log, api.Fleet, "host-1", func(h *api.Host) (events.What, error) {
		h.Status.LastWipe = nil
		return events.Progressed, nil
	})
	require.NoError(t, err)
	site.Await(s.Admin, "host-1", site.Says[*api.Host](api.ConditionRecovered, "Wiped"))
	assert.Equal(t, [3]int{1, 1, 2}, counts(s, "host-1"))
}

func TestHostThatSomeoneElseHasHeldSinceItsWipeIsErasedAgain(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	s.Down(s.Up(site.Instance("web")))
	s.Ironic(http.MethodPatch, "nodes/host-1", `[{"op": "add", "path": "/instance_uuid", "value": "00000000-0000-4000-8000-000000000001"}]`)
	hostIn(s, "host-1", api.PhaseUnavailable)
	s.Ironic(http.MethodPatch, "nodes/host-1", `[{"op": "remove", "path": "/instance_uuid"}]`)
	s.Up(site.Instance("next"))
	assert.Equal(t, [3]int{2, 2, 2}, counts(s, "host-1"))
}

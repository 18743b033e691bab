package fleet

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

func capacityOf(t *testing.T, u *site.User) events.Capacity {
	t.Helper()
	all, err := u.Client.Capacity(u.Ctx())
	require.NoError(t, err)
	return all[0]
}

func awaitFree(s *site.Site, n int) {
	site.AwaitAll(s.Admin, func(all hosts) bool {
		return site.Count(all, func(h *api.Host) bool { return resource.Obstacle(h) == "" }) == n
	})
}

func reservedFor(tenant string) func(*api.Host) bool {
	return func(h *api.Host) bool { return resource.ReservedFor(h) == tenant }
}

func TestReservedHostsGoOnlyToTheirTenantAndABrokenOneIsReplaced(t *testing.T) {
	s := start(t, dev.Options{Hosts: 3})
	awaitFree(s, 3)
	rival := site.Named("rival", &api.Tenant{})
	s.Admin.Reach(s.Admin.Apply(rival))
	other := s.Admin.For("rival")
	block := site.Named("block", &api.Reservation{Spec: api.ReservationSpec{Tenant: dev.Tenant, HostType: "small", Count: 2}})
	s.Admin.Reach(s.Admin.Apply(block))
	assert.Equal(t, events.Capacity{HostType: "small", Free: 3, Reserved: 2}, capacityOf(t, s.User))
	assert.Equal(t, events.Capacity{HostType: "small", Free: 1}, capacityOf(t, other))
	assert.Equal(t, map[string]int{"reserved": 2}, capacityOf(t, s.Admin).NotFree)

	// The spare of a reserved host that breaks in use comes out of the reservation.
	s.Admin.Apply(policy(api.StrategyReplace))
	setHealth(t, s, "Critical", s.Up(site.Instance("web", replaceable)).Status.Host.Name)
	site.Await(s.Admin, "host-3", reservedFor(dev.Tenant))
	site.Await(s.User, "web", func(i *api.Instance) bool { return ready(i) && i.Status.Host.Name == "host-2" })
	site.Await(s.Admin, "block", func(r *api.Reservation) bool { return r.Status.Held == 2 && r.Status.InUse == 1 })
	assert.Equal(t, 2, site.Get[*api.Reservation](s.User, "block").Status.Held, "its tenant reads it")

	outcome := other.Apply(site.Instance("late"))
	assert.Contains(t, site.Await(other, "late", waitsFor("NoHostAvailable")).Status.Condition(api.ConditionReady).Message, "2 reserved")
	s.Admin.Apply(site.Named("host-3", &api.Host{Spec: api.HostSpec{Cordoned: new(true)}}))
	site.Await(s.Admin, "block", site.Says[*api.Reservation](api.ConditionReady, resource.ReasonReservationShort))
	assert.Contains(t, complaints(t, s.Dir), "it holds 1 of 2 hosts")
	s.Admin.Apply(site.Named("host-3", &api.Host{Spec: api.HostSpec{Cordoned: new(false)}}))
	site.Await(s.Admin, "host-3", reservedFor(dev.Tenant))

	// Written past api, which on a slow machine would find the time already gone.
	logtest.Edit(t, s.Daemon.Log, api.Fleet, "block", func(r *api.Reservation) { r.Spec.ExpiresAt = new(time.Now().Add(time.Duration(moment))) })
	assert.Equal(t, "host-3", other.Reach(outcome).(*api.Instance).Status.Host.Name)
	assert.True(t, ready(site.Get[*api.Instance](s.User, "web")), "an instance outlives the reservation")
}

func TestAReservationWaitsForItsStartAndEndsWithItsTenant(t *testing.T) {
	s := start(t, dev.Options{Hosts: 1})
	brief := site.Named("brief", &api.Tenant{})
	s.Admin.Reach(s.Admin.Apply(brief))
	block := site.Named("block", &api.Reservation{Spec: api.ReservationSpec{Tenant: "brief", HostType: "small", Count: 1, StartsAt: new(time.Now().Add(time.Hour))}})
	assert.Zero(t, s.Admin.Reach(s.Admin.Apply(block)).(*api.Reservation).Status.Held)
	_, err := s.Client.Get(s.Ctx(), api.KindOf(block), "block")
	assert.True(t, client.HasCode(err, events.CodeNotFound), "another tenant does not read it: %v", err)
	block.Spec.StartsAt = new(time.Now().Add(time.Duration(moment)))
	s.Admin.Apply(block)
	site.Await(s.Admin, "host-1", reservedFor("brief"))
	s.Admin.Down(brief)
	assert.Nil(t, site.Get[*api.Host](s.Admin, "host-1").Status.Reservation)
}

func TestHostQuotaBoundsATypeAndTheTenantSeesIt(t *testing.T) {
	s := start(t, dev.Options{Hosts: 3})
	awaitFree(s, 3)
	s.Admin.Apply(site.Named(dev.Tenant, &api.Tenant{Spec: api.TenantSpec{HostQuota: map[string]int{"small": 1}}}))
	assert.Equal(t, events.Capacity{HostType: "small", Free: 1, LimitedBy: "hostQuota"}, capacityOf(t, s.User))
	web := s.Up(site.Instance("web"))
	_, err := s.Client.Apply(s.Ctx(), site.Instance("more"))
	assert.True(t, client.HasCode(err, events.CodeQuotaExceeded), err)
	assert.Regexp(t, `hosts of type small +1 +1 +0\n`, site.Run(t, "quota", "--context", filepath.Join(s.Dir, "context.json")))

	outcome := s.Apply(pool(1))
	site.Await(s.User, "workers", site.Says[*api.InstancePool](api.ConditionReady, "MemberRefused"))
	s.Down(web)
	s.Reach(outcome)
}

func TestAWholePoolGathersTheHostsThatComeBackAndItsMembersKnowTheirIndex(t *testing.T) {
	s := start(t, dev.Options{Hosts: 2})
	first, second := s.Up(site.Instance("first")), s.Up(site.Instance("second"))
	workers := pool(2)
	workers.Spec.AllOrNone, workers.Spec.Placement.Together = true, "metalbus.io/rack"
	outcome := s.Apply(workers)
	site.Await(s.User, "workers-2", waitsFor("NoHostAvailable"))
	s.Apply(site.Instance("small"))
	s.Down(first)
	site.Await(s.User, "small", func(i *api.Instance) bool {
		return strings.Contains(i.Status.Condition(api.ConditionReady).Message, "1 kept for a waiting pool")
	})
	assert.Zero(t, capacityOf(t, s.User).Free)
	s.Down(second)
	s.Reach(outcome)
	s.Down(site.Instance("small"))

	// The member that takes another's place takes its index, whatever its name.
	gone := site.Get[*api.Instance](s.User, "workers-1")
	s.Down(gone)
	for _, i := range site.AwaitAll(s.User, func(all instances) bool { return site.Count(all, ready) == 2 }) {
		index := map[bool]int{false: 1, true: 2}[i.Metadata.Name == "workers-2"]
		assert.Contains(t, string(s.Show(i.Status.Host.Name).ConfigDrive), fmt.Sprintf(`"meta":{"index":"%d","pool":"workers"}`, index))
	}
}

func TestARolloutWithABadImageHarmsAtMostMaxUnavailableAndTheNextMendsThem(t *testing.T) {
	const size, most = 20, 2
	s := start(t, dev.Options{Hosts: size})
	withImage := func(suffix string) *api.InstancePool {
		return pool(size, func(spec *api.InstanceSpec) { spec.Image.URL += suffix })
	}
	deploys := func() (n int) {
		for _, host := range s.Rack.Hosts() {
			n += s.Show(host).Deploys
		}
		return n
	}
	s.Reach(s.Apply(withImage("")))
	bad := withImage(".corrupt")
	edited := s.Reach(s.Apply(bad)).(*api.InstancePool)
	assert.Equal(t, size, edited.Status.Outdated)
	assert.Contains(t, operate(t, s.Dir, "scale", "workers", fmt.Sprint(size), "--wait"), "20 of 20 members are ready (20 outdated)")
	assert.Equal(t, size, deploys(), "no other edit reinstalls a member")

	bad.Spec.Rollout = api.Rollout{Trigger: 1, MaxUnavailable: &api.CountOrPercent{Value: most}}
	_, err := s.Client.Wait(s.Ctx(), client.GoalOf(s.Apply(bad)))
	require.ErrorContains(t, err, "the rollout has stopped")
	all := site.AwaitAll(s.User, func(all instances) bool { return site.Count(all, site.In[*api.Instance](api.PhaseFailed)) == most })
	assert.Equal(t, size-most, site.Count(all, func(i *api.Instance) bool { return ready(i) && i.Metadata.Generation == 1 }))

	s.Apply(withImage(".good"))
	operate(t, s.Dir, "rollout", "workers", "--max-unavailable", "50%", "--wait")
	mended := site.Get[*api.InstancePool](s.User, "workers").Status
	assert.Equal(t, [2]int{size, 0}, [2]int{mended.Ready, mended.Outdated})

	setHealth(t, s, "Critical", "host-1")
	site.Await(s.User, "workers", func(p *api.InstancePool) bool { return p.Status.Unhealthy == 1 })
}

func TestARolloutNeverErasesAMemberThatItFoundInRescue(t *testing.T) {
	s := start(t, dev.Options{Hosts: 2})
	s.Reach(s.Apply(pool(2)))
	s.Up(s.Edited("workers-2", func(spec *api.InstanceSpec) { spec.Rescue, spec.RescueKeys = new(true), []string{site.SSHKey} }))
	next := pool(2, func(spec *api.InstanceSpec) { spec.Image.URL += ".next" })
	next.Spec.Rollout.Trigger = 1
	outcome := s.Apply(next)
	site.Await(s.User, "workers", func(p *api.InstancePool) bool {
		return strings.Contains(p.Status.Condition(api.ConditionReady).Message, "maxUnavailable")
	})
	s.Apply(s.Edited("workers-2", func(spec *api.InstanceSpec) { spec.Rescue = new(false) }))
	assert.Equal(t, 1, s.Reach(outcome).(*api.InstancePool).Status.Outdated)
	assert.Zero(t, site.Get[*api.Instance](s.User, "workers-2").Spec.ReinstallTrigger)
}

func TestAnEditThatFollowsTheTriggerIsNotRolledOutThoughBothAreSeenAtOnce(t *testing.T) {
	s := start(t, dev.Options{Hosts: 1, Without: []string{"pools"}})
	stop := s.Serve("pools")
	s.Reach(s.Apply(pool(1)))
	stop()
	asked := pool(1, func(spec *api.InstanceSpec) { spec.Image.URL += ".asked" })
	asked.Spec.Rollout.Trigger = 1
	s.Apply(asked, pool(1, func(spec *api.InstanceSpec) { spec.Image.URL += ".later" }))
	s.Serve("pools")
	site.Await(s.User, "workers", func(p *api.InstancePool) bool {
		return p.Status.Rollout != nil && p.Status.Rollout.State == api.RolloutSuperseded
	})
	assert.Zero(t, site.Get[*api.Instance](s.User, "workers-1").Spec.ReinstallTrigger)
}

func TestARolloutThatComesBackWithARestoreErasesNoMore(t *testing.T) {
	s := start(t, dev.Options{Hosts: 2, Without: []string{"pools"}})
	stop := s.Serve("pools")
	s.Reach(s.Apply(pool(2)))
	require.NoError(t, s.Rack.Fail(site.Get[*api.Instance](s.User, "workers-2").Status.Host.Name, hardware.FailBoot))
	next := pool(2, func(spec *api.InstanceSpec) { spec.Image.URL += ".next" })
	next.Spec.Rollout.Trigger = 1
	outcome := s.Apply(next)
	site.Await(s.User, "workers-2", func(i *api.Instance) bool {
		return i.Status.Install.Reinstall && i.Status.Install.State == api.InstallWritten
	})
	stop()
	require.NoError(t, records.Restores(s.Daemon.Log).Update(s.Ctx(), records.RestoreKey, func(*records.Restore) (*records.Restore, error) {
		return &records.Restore{ChosenAt: time.Now(), Reviewed: true}, nil
	}))
	s.Serve("pools")
	_, err := s.Client.Wait(s.Ctx(), client.GoalOf(outcome))
	require.ErrorContains(t, err, "was restored while it ran")
	assert.Zero(t, site.Get[*api.Instance](s.User, "workers-1").Spec.ReinstallTrigger, "nor has a system that does not start let it go on")
}

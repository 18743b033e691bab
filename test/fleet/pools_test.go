package fleet

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

func pool(replicas int, changes ...func(*api.InstanceSpec)) *api.InstancePool {
	spec := site.Instance("", changes...).Spec
	spec.HostType = ""
	return site.Named("workers", &api.InstancePool{Spec: api.InstancePoolSpec{HostSets: []api.HostSet{{HostType: "small", Replicas: replicas}}, Instance: spec}})
}

func poolCounts(wanted, ready, waiting int) func(*api.InstancePool) bool {
	return func(p *api.InstancePool) bool {
		return [3]int{p.Status.Wanted, p.Status.Ready, p.Status.Waiting} == [3]int{wanted, ready, waiting}
	}
}

func awaitNames(u *site.User, names ...string) instances {
	return site.AwaitAll(u, func(all instances) bool { return slices.Equal(slices.Sorted(maps.Keys(all)), names) })
}

func TestPoolKeepsItsSizeAndDeletesOnlyItsMembers(t *testing.T) {
	s := start(t, dev.Options{Hosts: 3})
	const userData = "#cloud-config from the pool"
	stranger := s.Up(site.Instance("workers-1"))
	workers := pool(3, func(spec *api.InstanceSpec) { spec.UserData = userData })
	s.Apply(workers)
	site.Await(s.User, "workers", poolCounts(3, 2, 1))
	assert.Contains(t, string(s.Show("host-2").ConfigDrive), userData)

	// A member that is deleted is made up for, and the one that waited gets its host.
	s.Down(site.Instance("workers-2"))
	site.AwaitAll(s.User, func(all instances) bool { return len(all) == 4 && site.Count(all, ready) == 3 })
	operate(t, s.Dir, "scale", "workers", "2", "--wait")
	awaitNames(s.User, "workers-1", "workers-3", "workers-4")
	operate(t, s.Dir, "scale", "workers", "1", "--wait")
	_, err := s.Client.Get(t.Context(), api.KindOf(stranger), "workers-4")
	assert.True(t, client.HasCode(err, events.CodeNotFound), "the wait ends only when the member is gone: %v", err)
	awaitNames(s.User, "workers-1", "workers-3")

	s.Down(workers)
	assert.Equal(t, stranger.Metadata.UID, awaitNames(s.User, "workers-1")["workers-1"].Metadata.UID)
	assert.Equal(t, [3]int{1, 1, 0}, counts(s, "host-1"))
}

func TestFailedMembersAreReplacedWithBackOffUntilAnEditCuresThem(t *testing.T) {
	s := start(t, dev.Options{Hosts: 1})
	s.Apply(pool(1, func(spec *api.InstanceSpec) { spec.Image.URL += ".broken" }))
	failing := site.Await(s.User, "workers", func(p *api.InstancePool) bool {
		return p.Status.Failures >= 2 && p.Status.Condition(api.ConditionReady).Reason == "MembersFailed"
	})
	assert.Contains(t, failing.Status.Condition(api.ConditionReady).Message, "the deploy failed")
	cured := s.Reach(s.Apply(pool(1))).(*api.InstancePool)
	assert.Zero(t, cured.Status.Failures)
	assert.Nil(t, site.Get[*api.Host](s.Admin, "host-1").Status.Quarantine)
}

func TestPoolKeepsAMemberWhoseReinstallFailedUntilItShrinks(t *testing.T) {
	s := start(t, dev.Options{Hosts: 3})
	s.Reach(s.Apply(pool(1)))
	member := site.Get[*api.Instance](s.User, "workers-1")
	member.Spec.Image.URL, member.Spec.ReinstallTrigger = member.Spec.Image.URL+".corrupt", 1
	s.Apply(member)
	failing := site.Await(s.User, "workers", site.Says[*api.InstancePool](api.ConditionReady, "MembersFailed"))
	assert.Zero(t, failing.Status.ReplaceAt, "no replacement is planned")

	// Whoever waits for the pool is told why it will not be ready, once the rest is done.
	_, err := s.Client.Wait(s.Ctx(), client.GoalOf(s.Apply(pool(2))))
	require.ErrorContains(t, err, "1 of 2 members are ready and 1 have failed; workers-1")
	assert.Zero(t, s.Show(member.Status.Host.Name).Wipes)

	// The newer member works, so it stays.
	operate(t, s.Dir, "scale", "workers", "1", "--wait")
	assert.Zero(t, s.Show(awaitNames(s.User, "workers-2")["workers-2"].Status.Host.Name).Wipes)
}

func TestMembersAreMadeInTheOrderOfTheirNames(t *testing.T) {
	s := start(t, dev.Options{Hosts: 1})
	s.Apply(pool(9))
	site.AwaitAll(s.User, func(all instances) bool { return len(all) == 9 })
	s.Apply(pool(3))
	awaitNames(s.User, "workers-1", "workers-2", "workers-3")
}

func TestExpiryOfAPoolSparesItsProtectedMember(t *testing.T) {
	s := start(t, dev.Options{Hosts: 2})
	s.Reach(s.Apply(pool(2)))
	member := site.Get[*api.Instance](s.User, "workers-1")
	member.Spec.DeletionProtection = new(true)
	s.Apply(member)
	// Written past api, which on a slow machine would find the time already gone.
	logtest.Edit(t, s.Daemon.Log, dev.Tenant, "workers", func(p *api.InstancePool) { p.Spec.ExpiresAt = new(time.Now().Add(time.Duration(moment))) })
	assert.True(t, ready(awaitNames(s.User, "workers-1")["workers-1"]))
	site.Await(s.User, "workers", site.Says[*api.InstancePool](api.ConditionOwnedResourcesDeleted, "MembersProtected"))
	assert.Zero(t, s.Show(member.Status.Host.Name).Wipes)
}

func TestProtectedMemberOutlastsScalingAndHoldsThePoolsDeletion(t *testing.T) {
	s := start(t, dev.Options{Hosts: 1})
	protect := func(spec *api.InstanceSpec) { spec.DeletionProtection = new(true) }
	s.Reach(s.Apply(pool(1, protect)))
	s.Apply(pool(0, protect))
	site.Await(s.User, "workers", site.Says[*api.InstancePool](api.ConditionReady, "MembersProtected"))
	deletion := s.Delete(pool(0))
	site.Await(s.User, "workers", site.Says[*api.InstancePool](api.ConditionOwnedResourcesDeleted, "MembersProtected"))
	assert.Contains(t, complaints(t, s.Dir), "workers-1")

	member := site.Get[*api.Instance](s.User, "workers-1")
	require.Zero(t, times(s.User, member, events.Deleting))
	member.Spec.DeletionProtection = new(false)
	s.Apply(member)
	s.Reach(deletion)
}

func TestPoolOverItsQuotaSaysSoAndGoesOnWhenThatIsRaised(t *testing.T) {
	s := start(t, dev.Options{Hosts: 2})
	quota := func(n int) {
		s.Admin.Apply(site.Named(dev.Tenant, &api.Tenant{Spec: api.TenantSpec{Quota: map[string]int{"Instance": n}}}))
	}
	quota(1)
	outcome := s.Apply(pool(2))
	refused := site.Await(s.User, "workers", poolCounts(2, 1, 1)).Status.Condition(api.ConditionReady)
	assert.Equal(t, "MemberRefused", refused.Reason)
	assert.Contains(t, refused.Message, "quota")
	quota(2)
	s.Reach(outcome)
}

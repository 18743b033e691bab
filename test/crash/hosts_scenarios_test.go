package crash

import (
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

var (
	// The only boot of an adopted host is its first user's, and its only wipe the deletion's.
	adoption = scenario{name: "adoption", hosts: 1, acts: []act{
		{name: "occupy", do: occupy, adds: tally{boots: 1}},
		{name: "fail", do: failToAdopt},
		{name: "adopt", do: adopt},
		{name: "attach", do: attachAdopted},
		{name: "delete", do: removeAdopted, adds: wiped, removes: true},
	}}
	maintenance = scenario{name: "maintenance", hosts: 1, setUp: []act{creation}, acts: []act{
		{name: "maintain", do: maintain},
		{name: "restore", do: restore, adds: tally{boots: 1}},
	}}
	handingBack = scenario{name: "hand-back", hosts: 2, setUp: []act{creation}, acts: []act{
		{name: "replace", do: handBack, adds: deployed},
		{name: "recover", do: recoverHost, adds: wiped, removes: true},
	}}
)

func occupy(r *rig) {
	// After a start, networking sets the ports of each host that it has just seen free.
	r.await("the free host's ports to be set", r.process.hasWired)
	require.NoError(r.t, r.Rack.Occupy("host-1"))
	require.NoError(r.t, records.AwaitComparison(r.Ctx(), r.Daemon.Log))
	r.await("the host to be another's", func() bool { return len(r.hostsIn(api.PhaseUnavailable)) == 1 })
}

func failToAdopt(r *rig) {
	db := site.Adoption("db", "host-1", func(spec *api.InstanceSpec) { spec.RunStrategy = api.RunHalted })
	r.Admin.For(dev.Tenant).Apply(db)
	r.await("the failure", func() bool { return current(r, db) != nil && current(r, db).Status.Phase == api.PhaseFailed })
	r.demolish(db)
}

func (r *rig) adoptAs(db *api.Instance) {
	asked := r.Admin.For(dev.Tenant).Apply(db)
	r.await("the adoption", func() bool {
		now := current(r, db)
		return now != nil && now.Metadata.UID == asked.UID && now.Metadata.Generation == asked.Generation && atGoal(now)
	})
}

func adopt(r *rig) { r.adoptAs(site.Adoption("db", "host-1")) }

func attachAdopted(r *rig) {
	r.adoptAs(r.Edited("db", func(spec *api.InstanceSpec) {
		spec.Adopt.Attach, spec.NetworkAttachments[0].Address, spec.DeletionProtection = true, "10.0.0.77", new(false)
	}))
}

func removeAdopted(r *rig) {
	r.demolish(site.Instance("db"))
	r.awaitFree(1)
}

func maintain(r *rig) {
	r.Admin.Apply(site.Maintenance("host-1", nil))
	r.await("the maintenance", func() bool { return len(r.hostsIn(api.PhaseMaintenance)) == 1 })
	require.Equal(r.t, api.PowerOff, current(r, r.web()).Status.Power)
}

func restore(r *rig) {
	r.Admin.Restore("host-1")
	r.awaitWeb("start again", func(i *api.Instance) bool { return i.Status.Maintenance == nil })
}

func handBack(r *rig) {
	before := r.running()
	r.Apply(r.Edited("web", func(spec *api.InstanceSpec) { spec.ReplaceTrigger++ }))
	after := r.awaitWeb("move", func(i *api.Instance) bool { return i.Status.Host.Name != before.Status.Host.Name })
	require.Equal(r.t, r.identity(before), r.identity(after))
	r.await("a quarantine", func() bool { return len(r.hostsIn(api.PhaseQuarantined)) == 1 })
}

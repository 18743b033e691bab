package crash

import (
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

const spare = "host-2"

var (
	enrolling = act{name: "enrol", do: enrolSpare, adds: wiped}
	retiring  = act{name: "retire", do: retireSpare, adds: wiped, removes: true}
	// A life ends with the record in place, since the invariants go by it.
	enrolment = scenario{name: "enrolment", hosts: 1, spares: 1, sweeps: true, setUp: []act{enrolling, retiring}, acts: []act{
		{name: "forget", do: forgetSpare, removes: true},
		enrolling,
		{name: "inspect", do: inspectSpare},
		retiring,
	}}
)

func (r *rig) awaitSpare(what string, holds func(*api.Host) bool) (h *api.Host) {
	r.await("the spare host to be "+what, func() (exists bool) {
		h, exists = eventlog.Get[*api.Host](r.Daemon.Log, api.Fleet, spare)
		return exists && holds(h)
	})
	return h
}

func inspected(times int64) func(*api.Host) bool {
	return func(h *api.Host) bool {
		return resource.InspectionOf(h).Serial == times && resource.Obstacle(h) == "" && h.Status.IsTrue(api.ConditionEnrolled)
	}
}

func enrolSpare(r *rig) {
	before := r.Machine(spare)
	r.Admin.Apply(site.BMCLogin(spare, before.Password), r.Spare(spare))
	r.awaitSpare("enrolled", inspected(1))
	after := r.Machine(spare)
	require.Equal(r.t, before.AgentBoots+2, after.AgentBoots, "one inspection and one wipe")
	require.Empty(r.t, after.Remains())
	require.Len(r.t, list[*api.Host](r), 2)
}

func inspectSpare(r *rig) {
	before := r.Machine(spare)
	r.Admin.Apply(site.Named(spare, &api.Host{Spec: api.HostSpec{InspectTrigger: 1}}))
	r.awaitSpare("inspected", inspected(2))
	require.Equal(r.t, before.AgentBoots+1, r.Machine(spare).AgentBoots)
}

func retireSpare(r *rig) {
	id := r.awaitSpare("there", func(*api.Host) bool { return true }).Status.ExternalID
	r.Admin.Apply(site.Retirement(spare))
	h := r.awaitSpare("retired", site.In[*api.Host](api.PhaseRetired))
	require.True(r.t, h.Status.LastWipe.Final)
	require.NotContains(r.t, string(r.Ironic("GET", "nodes", "")), id)
}

func forgetSpare(r *rig) {
	r.Admin.Delete(site.Named(spare, &api.Host{}))
	r.await("the record to be gone", func() bool { return len(list[*api.Host](r)) == 1 })
}

package crash

import (
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

// The tally holds that no disk is written or erased, and that the disk boots once.
var rescueScenario = scenario{name: "rescue", hosts: 1, setUp: []act{creation}, acts: []act{
	{name: "rescue", do: rescue(func(spec *api.InstanceSpec) { spec.Rescue, spec.RescueKeys = new(true), []string{site.SSHKey} })},
	{name: "restart", do: rescue(func(spec *api.InstanceSpec) { spec.RestartTrigger++ })},
	{name: "unrescue", do: unrescue, adds: tally{boots: 1}},
}}

func rescue(change func(*api.InstanceSpec)) func(*rig) {
	return func(r *rig) {
		before, ramdisks := r.identity(current(r, r.web())), r.Rack.Machines()[0].AgentBoots
		r.edit(change, site.In[*api.Instance](api.PhaseRescue))
		m := r.Rack.Machines()[0]
		require.Equal(r.t, []any{hardware.Rescue, ramdisks + 1}, []any{m.Running, m.AgentBoots})
		require.Equal(r.t, before, r.identity(current(r, r.web())))
	}
}

func unrescue(r *rig) {
	r.edit(func(spec *api.InstanceSpec) { spec.Rescue = new(false) }, r.serves)
	require.Equal(r.t, hardware.System, r.Rack.Machines()[0].Running)
}

package crash

import (
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

var (
	onDefault = api.NetworkAttachment{Subnet: "default", Primary: true}
	onFront   = api.NetworkAttachment{Subnet: "front", Tagged: true, SecurityGroups: []string{"web"}}
	onBond    = api.NetworkAttachment{Subnet: "default", Primary: true, Bond: &api.Bond{Interfaces: []string{"eth0", "eth1"}}}
)

// The tally holds that the system is never started again.
var attachmentsScenario = scenario{name: "attachments", hosts: 1, setUp: []act{creation}, acts: []act{
	{name: "add", do: func(r *rig) {
		r.build(r.network()...)
		r.reattach(onFront, onBond)
	}},
	// The network can go only once the address and the group are released.
	{name: "remove", removes: true, do: func(r *rig) {
		r.reattach(onDefault)
		r.demolish(r.network()...)
	}},
	{name: "withdraw", removes: true, do: func(r *rig) {
		r.edit(func(spec *api.InstanceSpec) { spec.AutoExternalIP = false }, func(i *api.Instance) bool { return i.Status.ExternalAddress == "" })
		r.await("the external address to go", func() bool { return len(list[*api.ExternalIP](r)) == 0 })
	}},
	{name: "expose", do: func(r *rig) {
		r.edit(func(spec *api.InstanceSpec) { spec.AutoExternalIP = true }, r.serves)
		require.Len(r.t, list[*api.ExternalIP](r), 1)
	}},
}}

// reattach requires that the primary address is on its port at every moment.
func (r *rig) reattach(attachments ...api.NetworkAttachment) {
	before, journal := r.running(), len(r.Rack.Journal())
	r.edit(func(spec *api.InstanceSpec) { spec.NetworkAttachments = slices.Clone(attachments) }, func(i *api.Instance) bool {
		return r.serves(i) && i.Status.Wiring.Generation == i.Metadata.Generation
	})
	after := current(r, site.Instance("web"))
	require.Len(r.t, after.Status.NetworkAttachments, len(attachments))
	require.Equal(r.t, r.identity(before), r.identity(after))
	for _, action := range r.Rack.Journal()[journal:] {
		require.Equal(r.t, before.Status.PrimaryAddress, action.Places[0].Address.String())
	}
}

package crash

import (
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func dualStack() []api.Object {
	return []api.Object{
		site.Named("six", &api.VirtualNetwork{Spec: api.VirtualNetworkSpec{IPv4CIDR: "10.6.0.0/16", IPv6CIDR: api.IPv6Auto}}),
		site.Named("a", &api.Subnet{Spec: api.SubnetSpec{VirtualNetwork: "six", IPv4CIDR: "10.6.1.0/24", IPv6CIDR: api.IPv6Auto}}),
		site.Named("b", &api.Subnet{Spec: api.SubnetSpec{VirtualNetwork: "six", IPv4CIDR: "10.6.2.0/24", IPv6CIDR: api.IPv6Auto}}),
	}
}

var ipv6Scenario = scenario{
	name: "ipv6", hosts: 1,
	setUp: []act{{do: func(r *rig) {
		r.Admin.Apply(site.Named("six", &api.ExternalIPPool{Spec: api.ExternalIPPoolSpec{CIDRs: []string{"2001:db8:ff00::/55"}}}))
	}}},
	acts: []act{
		{name: "build", do: func(r *rig) {
			r.build(dualStack()...)
			r.awaitRouted(1)
			whole := current(r, site.Named("six", &api.VirtualNetwork{})).Status.IPv6CIDR
			first := current(r, site.Named("a", &api.Subnet{})).Status.IPv6CIDR
			require.Equal(r.t, whole[:len(whole)-2]+"64", first, "a fault has cost the network a /64")
		}},
		{name: "demolish", removes: true, do: func(r *rig) {
			r.demolish(dualStack()...)
			r.awaitRouted(0)
		}},
	},
}

// awaitRouted waits until the pools have given out that many ranges.
func (r *rig) awaitRouted(want int) {
	r.await("the count of routed ranges", func() bool {
		sum := 0
		for _, p := range list[*api.ExternalIPPool](r) {
			sum += p.Status.IPv6Allocated
		}
		return sum == want
	})
}

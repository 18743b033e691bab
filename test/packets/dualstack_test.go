//go:build real && linux

package packets

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers/networks/ovn/ovntest"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

// lookUp asks a host's own resolvers for a name's IPv4 and IPv6 addresses. It gives none for an unknown name.
func (r *rack) lookUp(host, name string, patience time.Duration) []string {
	var found strings.Builder
	cmd := exec.CommandContext(r.Ctx(), "sh", "-c", `for family in 4 6; do timeout "$1" getent -s dns --no-addrconfig ahostsv$family "$0" | sed 's/ .*//; q'; done`,
		name, fmt.Sprint(patience.Seconds()))
	cmd.Stdout = &found
	require.NoError(r.t, r.cables.Start(host, cmd))
	require.NoError(r.t, cmd.Wait())
	return strings.Fields(found.String())
}

func dualStack(name, cidr, cidr6 string) *api.Subnet {
	s := subnet(name, cidr)
	s.Spec.IPv6CIDR = cidr6
	return s
}

// bond and tagged change the last attachment.
func bond(spec *api.InstanceSpec) {
	spec.NetworkAttachments[len(spec.NetworkAttachments)-1].Bond = &api.Bond{Interfaces: []string{"eth0", "eth1"}}
}

func tagged(spec *api.InstanceSpec) {
	spec.NetworkAttachments[len(spec.NetworkAttachments)-1].Tagged = true
}

func TestTenantsWithTheSameRangesKeepTheirBondsNamesAndGroupsApartAndLeaveNothing(t *testing.T) {
	t.Parallel()
	t.Run("linux", func(t *testing.T) {
		t.Parallel()
		r := start(t, dev.Options{Switch: "ovs", Hosts: 4})
		keepTenantsApart(t, r, r.snapshot)
	})
	t.Run("ovn", func(t *testing.T) {
		t.Parallel()
		r := start(t, dev.Options{Switch: "ovs", Hosts: 4, Without: []string{service.Networking, service.IPDiscovery}})
		machines := ovntest.Start(t, r.cables, ovntest.Gateway1)
		r.dropCachedFlows = machines.DropCachedFlows
		site.UseOVN(t, r.Config, machines.Settings)
		r.Serve(service.Networking, service.IPDiscovery)
		keepTenantsApart(t, r, func() []string { return append(r.snapshot(), machines.Facts()...) })
	})
}

func keepTenantsApart(t *testing.T, r *rack, describe func() []string) {
	rival := r.tenant("rival")
	for _, u := range []*site.User{r.User, rival} {
		site.Await(u, "default", site.In[*api.SecurityGroup](api.PhaseReady))
		site.Await(u, "default", site.In[*api.Subnet](api.PhaseReady))
	}
	empty := describe()

	shared := func() []api.Object {
		net := network("net", "10.0.0.0/16")
		net.Spec.IPv6CIDR = "fd00::/48"
		return []api.Object{
			net, dualStack("front", "10.0.0.0/24", "fd00::/64"), dualStack("back", "10.0.1.0/24", "fd00:0:0:1::/64"), dualStack("data", "10.0.2.0/24", "fd00:0:0:2::/64"),
			group("apps"), group("data", api.Rule{Protocol: "all", FromGroup: "apps"}),
		}
	}
	// Each has an app at the same addresses, and a database with a name and addresses that the other lacks.
	// They are on different subnets, since in switch mode the gateway applies the groups.
	type tenant struct {
		*site.User
		app, db                 string
		name, address, address6 string
	}
	app := func(groups ...string) *api.Instance {
		return site.Instance("app", on("", "back", "10.0.1.10", groups...), bond, tagged, on("", "front", "10.0.0.10"), bond)
	}
	database := func(own tenant, more ...func(*api.InstanceSpec)) *api.Instance {
		return site.Instance(own.name, append([]func(*api.InstanceSpec){on("eth0", "data", own.address, "data")}, more...)...)
	}
	a := tenant{User: r.User, name: "orders", address: "10.0.2.11", address6: "fd00:0:0:2::b"}
	b := tenant{User: rival, name: "ledger", address: "10.0.2.12", address6: "fd00:0:0:2::c"}
	for _, own := range []*tenant{&a, &b} {
		build(own.User, shared()...)
		own.app, own.db = hostOf(own.Up(app("apps"))), hostOf(own.Up(database(*own)))
		r.serve(own.app, 80)
		r.serve(own.db, 80)
	}

	for _, pair := range [][2]tenant{{a, b}, {b, a}} {
		own, other := pair[0], pair[1]
		assert.Equal(t, "10.0.1.10", r.reaches(way(own.app, own.db, own.address)))
		assert.Equal(t, "fd00:0:0:1::a", r.reaches(way(own.app, own.db, own.address6)))
		r.only(way(own.app, own.db, own.address6),
			way(own.app, other.db, other.address), way(own.app, other.db, other.address6),
			way(own.db, own.app, "10.0.1.10"), way(own.db, own.app, "fd00:0:0:1::a"))
		assert.Equal(t, []string{own.address, own.address6}, r.lookUp(own.app, own.name, site.Patience))
		assert.Equal(t, []string{"10.0.1.10", "fd00:0:0:1::a"}, r.lookUp(own.db, "app.net.internal", site.Patience))
		assert.Empty(t, r.lookUp(own.app, other.name+".net.internal.", 2*window)) // OVN passes it on, and nobody answers
	}

	// An attachment comes and goes, and no datagram of the others is lost.
	goesOn, stop := r.converse(way(a.app, a.db, a.address))
	grown := a.Up(database(a, on("eth2", "front", "10.0.0.11")))
	require.Len(t, grown.Status.NetworkAttachments, 2)
	added := grown.Status.NetworkAttachments[1]
	r.run(a.db, "busybox", "ip", "address", "add", added.IPv6Address+"/64", "dev", added.Interface) // as the tenant would
	toAdded := way(a.app, a.db, added.IPv6Address)
	assert.Equal(t, "fd00::a", r.reaches(toAdded))
	r.only(toAdded, way(b.app, a.db, added.IPv6Address))
	goesOn()
	a.Up(database(a))
	r.only(way(a.app, a.db, a.address6), toAdded)
	goesOn()
	stop()
	assert.Equal(t, 1, r.Show(a.db).Boots)

	// Leaving the group closes the database to the app, for this tenant alone.
	a.Up(app())
	r.only(way(b.app, b.db, b.address6), way(a.app, a.db, a.address), way(a.app, a.db, a.address6))

	for _, own := range []tenant{a, b} {
		own.Down(app())
		own.Down(database(own))
		for _, o := range slices.Backward(shared()) {
			own.Down(o)
		}
	}
	assert.Equal(t, empty, describe())
}

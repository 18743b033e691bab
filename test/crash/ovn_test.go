//go:build real && linux

package crash

import (
	"strings"
	"testing"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/networks/ovn/ovntest"
	"github.com/metalbus/metalbus/test/site"
)

func TestAFaultAtAnyStepOnRealSystemsWithOVNLosesAndRepeatsNothing(t *testing.T) {
	strikeEach(t, []driver{{
		name: "ovn", equip: equip{withLinux("ovs"), withOVNFabric}, scenarios: onNetworks,
		own: "^ovsdb (north|south)bound (insert|update|delete|mutate)|^record lease", sampled: []string{"instance"},
	}})
}

// withOVNFabric puts real OVN in the place of the linux manager.
func withOVNFabric(r *rig) {
	r.started = append(r.started, func() {
		machines := ovntest.Start(r.t, r.Rack.Cabling, ovntest.Gateway1)
		site.UseOVN(r.t, r.Config, machines.Settings)
		r.listings = append(r.listings, func() (tables []string) {
			for _, fact := range machines.Facts() {
				tables = append(tables, strings.Fields(fact)[0])
			}
			return tables
		})
	})
	// A manager that has just started hears only what comes next, and these hosts send nothing by themselves.
	r.serveDHCP = func() {
		if web := current(r, site.Instance("web")); web != nil && web.Status.Host != nil && resource.AwaitsLife(web) {
			_ = r.Rack.Cabling.Renew(web.Status.Host.Name) // It may be off.
		}
	}
}

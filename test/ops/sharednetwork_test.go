package ops

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers/networks/flat"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func TestEarlierTenantsShareAFlatNetworkOnlyWithConsent(t *testing.T) {
	t.Parallel()
	dir, leases := t.TempDir(), filepath.Join(t.TempDir(), "leases")
	require.NoError(t, os.WriteFile(leases, nil, 0o600))
	start := func(consent bool, without ...string) (*site.Site, []*site.User) {
		s := site.Start(t, dev.Options{Dir: dir, Hosts: 4, Without: without, Configure: func(c *config.Config) {
			c.NetworkManagers[0].Driver, c.API.UnisolatedTenants = site.Driver(t, "flat", flat.Settings{LeaseFile: leases}), consent
		}})
		s.Unchecked = true // no lease ever comes, so no instance gets ready
		return s, []*site.User{s.User, s.Admin.For("other")}
	}
	placed := func(i *api.Instance) bool { return i.Status.Host != nil }
	waits := site.Says[*api.Instance](api.ConditionHostAssigned, "SharedNetworkInUse")
	settled := func(u *site.User, name string) *api.Instance {
		return site.Await(u, name, func(i *api.Instance) bool { return placed(i) || waits(i) })
	}

	before := site.Start(t, dev.Options{Dir: dir, Hosts: 4, Without: []string{service.Provisioning}})
	before.Admin.Reach(before.Admin.Apply(site.Named("other", &api.Tenant{})))
	require.NoError(t, before.Close())

	// Both ask before provisioning starts, so that they race.
	s, users := start(false, service.Provisioning)
	site.AwaitAll(s.Admin, func(all map[string]*api.NetworkClass) bool {
		return site.Count(all, site.Says[*api.NetworkClass](api.ConditionIsolated, "SharedNetwork")) > 0
	})
	for _, u := range users {
		u.Apply(site.Instance("web"))
	}
	require.NoError(t, s.Close())
	s, users = start(false)
	first, second := users[0], users[1]
	if !placed(settled(first, "web")) {
		first, second = second, first
	}
	require.True(t, placed(settled(first, "web")))
	require.False(t, placed(settled(second, "web")))
	first.Apply(site.Instance("more"))
	assert.True(t, placed(settled(first, "more")), "a tenant is not in its own way")

	first.Down(site.Instance("web"))
	first.Down(site.Instance("more"))
	site.Await(second, "web", placed)
	first.Apply(site.Instance("web"))
	require.False(t, placed(settled(first, "web")))

	require.NoError(t, s.Close())
	_, users = start(true)
	for _, u := range users {
		site.Await(u, "web", placed)
	}
}

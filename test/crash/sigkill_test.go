package crash

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/sim/control"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

// The random points are counted in events, so the kills fall among the work
// on a machine of any speed.
func TestSIGKILLOfDevLosesNoRequestAndDeploysNoHostTwice(t *testing.T) {
	t.Parallel()
	const hosts, seed = 8, 1
	random, dir := rand.New(rand.NewPCG(seed, 0)), t.TempDir()
	start := func() (*site.DevProcess, *site.User) {
		d := site.SpawnDev(t, dir, "--hosts", fmt.Sprint(hosts), "--no-packets")
		return d, site.Login(t, d.Tenant)
	}
	d, user := start()
	kill := func(after int, cursor string) {
		for _, err := range user.Client.Watch(user.Ctx(), client.Filter{Cursor: cursor}) {
			require.NoError(t, err)
			if after--; after <= 0 {
				break
			}
		}
		d.Kill()
		user.Client.Close()
		d, user = start()
	}
	// Each request leads to five events or more, however few waits are reported.
	inEachLife := func(request func(name string)) {
		for n := 0; n < hosts; n += 2 {
			_, cursor, err := user.Client.List(user.Ctx(), api.KindOf(&api.Instance{}), client.ListOptions{})
			require.NoError(t, err)
			request(fmt.Sprint("i-", n))
			request(fmt.Sprint("i-", n+1))
			kill(1+random.IntN(10), cursor)
		}
	}
	expect := func(wipes int) {
		for n := 1; n <= hosts; n++ {
			shown, err := control.Show.Do(user.Ctx(), control.NewClient(d.SimURL), fmt.Sprint("host-", n))
			require.NoError(t, err)
			assert.Equal(t, [3]int{1, 1, wipes}, [3]int{shown.Deploys, shown.Boots, shown.Wipes}, "host-%d, seed %d", n, seed)
		}
		site.Check(t, d.ConfigFile, d.SimURL)
	}

	inEachLife(func(name string) { user.Apply(site.Instance(name)) })
	site.AwaitAll(user, func(all map[string]*api.Instance) bool {
		return site.Count(all, site.In[*api.Instance](api.PhaseReady)) == hosts
	})
	expect(0)
	inEachLife(func(name string) { user.Delete(site.Instance(name)) })
	site.AwaitAll(user, func(all map[string]*api.Instance) bool { return len(all) == 0 })
	expect(1)
}

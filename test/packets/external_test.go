//go:build real && linux

package packets

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/sim/cabling"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func TestExternalAddressLetsInWhatARuleAllowsAndNATLetsTheRestOut(t *testing.T) {
	onEachSwitch(t, func(t *testing.T, kind string) {
		r := start(t, dev.Options{Switch: kind, Hosts: 2})
		basics(r.User)
		build(r.User, group("web", tcp(22)))
		// The primary is neither the first port nor the one that is open.
		web := r.Up(site.Instance("web", on("eth1", "front", "", "web"), on("eth0", "back", "", "open"), external))
		worker := hostOf(r.Up(site.Instance("worker", on("eth0", "back", "", "open"))))
		assert.Equal(t, map[string]string{"bridge": "Port", "ovs": "Gateway"}[kind], web.Status.NetworkAttachments[0].Enforcement)
		r.serve(outside, 80)
		r.serve(hostOf(web), 22)
		r.serve(hostOf(web), 80)

		http := way(outside, hostOf(web), web.Status.ExternalAddress)
		r.only(http.at(22), http)
		build(r.User, group("web", tcp(22), tcp(80)))
		assert.Equal(t, cabling.OutsideAddress, r.reaches(http))
		build(r.User, group("web", tcp(22)))
		r.only(http.at(22), http)

		fromWeb, fromWorker := way(hostOf(web), outside, cabling.OutsideAddress), way(worker, outside, cabling.OutsideAddress)
		r.reaches(way(worker, hostOf(web), web.Status.NetworkAttachments[1].Address))
		r.only(fromWeb, fromWorker)
		assert.Equal(t, natGateway(r.User), r.reaches(fromWorker))
		assert.Equal(t, web.Status.ExternalAddress, r.reaches(fromWeb))
		r.Down(site.Named("nat", &api.NATGateway{}))
		r.only(fromWeb, fromWorker)
	})
}

func TestMissingGroupLetsNothingOut(t *testing.T) {
	t.Parallel()
	r := start(t, dev.Options{Hosts: 1})
	basics(r.User)
	strict := func(name string) *api.SecurityGroup {
		g := group(name)
		g.Spec.Egress = []api.Rule{tcp(443)}
		return g
	}
	build(r.User, strict("old"), group("ssh", tcp(22)))
	web := r.Up(site.Instance("web", on("eth0", "front", "", "old"), external))
	r.serve(outside, 80)
	r.serve(outside, 443)
	r.serve(hostOf(web), 22)
	out, ssh := way(hostOf(web), outside, cabling.OutsideAddress), way(outside, hostOf(web), web.Status.ExternalAddress).at(22)
	r.only(out.at(443), out, ssh)

	edited := r.Apply(site.Instance("web", on("eth0", "front", "", "ssh", "new"), external))
	r.only(ssh, out, out.at(443))
	r.Apply(strict("new"))
	r.Reach(edited)
	r.only(out.at(443), out)
}

func TestHundredInstancesShareAPoolOfSixty(t *testing.T) {
	const instances, addresses = 100, 60
	onEachSwitch(t, func(t *testing.T, kind string) {
		d := site.SpawnDev(t, t.TempDir(), "--instant", "--switch", kind, "--hosts", fmt.Sprint(instances))
		u, admin := site.Login(t, d.Tenant), site.Login(t, d.Operator)
		admin.Down(site.Named("default", &api.ExternalIPPool{}))
		build(admin, site.Named("small", &api.ExternalIPPool{Spec: api.ExternalIPPoolSpec{CIDRs: []string{"198.51.100.0/27", "198.51.100.32/27"}}}))
		basics(u)
		forAll := func(request func(*api.Instance) error) {
			var asking sync.WaitGroup
			for n := range instances {
				asking.Go(func() {
					assert.NoError(t, request(site.Instance(fmt.Sprint("web-", n), on("eth0", "front", "", "open"), external)))
				})
			}
			asking.Wait()
		}
		// answering pings each address from outside, at most tries times.
		answering := func(tries string, all []string) []string {
			const script = `for a; do (for n in $(seq $0); do busybox ping -q -c 1 -W 1 $a >/dev/null && echo $a && break; done) & done; wait`
			return strings.Fields(site.Run(t, append([]string{"--context", d.OperatorFile, "sim", "exec", outside, "--", "sh", "-c", script, tries}, all...)...))
		}

		forAll(func(i *api.Instance) error { _, err := u.Client.Apply(u.Ctx(), i); return err })
		waits := site.Says[*api.Instance](api.ConditionExternalAddressReady, "PoolFull")
		given := map[string]bool{}
		for _, i := range site.AwaitAll(u, func(all map[string]*api.Instance) bool {
			return site.Count(all, ready) == addresses && site.Count(all, waits) == instances-addresses
		}) {
			if ready(i) {
				given[i.Status.ExternalAddress] = true
			}
		}
		all := slices.Collect(maps.Keys(given))
		require.Len(t, all, addresses)
		assert.ElementsMatch(t, all, answering("60", all))

		forAll(func(i *api.Instance) error {
			_, err := u.Client.Delete(u.Ctx(), api.KindOf(i), i.Metadata.Name, events.DeletionRequest{})
			return err
		})
		site.AwaitAll(u, func(all map[string]*api.Instance) bool { return len(all) == 0 })
		site.Await(admin, "small", func(p *api.ExternalIPPool) bool { return p.Status.Available == addresses })
		assert.Empty(t, answering("1", all))
		site.Check(t, d.ConfigFile, d.SimURL)
	})
}

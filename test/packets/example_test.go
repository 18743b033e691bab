//go:build real && linux

package packets

import (
	"encoding/json"
	"math/rand/v2"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/cli/manifest"
	"github.com/metalbus/metalbus/internal/sim/cabling"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

const twoTier = "../../examples/two-tier"

func TestTwoTierExampleDoesWhatItsCommentsSay(t *testing.T) {
	onEachSwitch(t, func(t *testing.T, kind string) {
		r := start(t, dev.Options{Switch: kind, Hosts: 3})
		site.Run(t, "--context", filepath.Join(r.Dir, dev.ContextFile), "apply", "-f", twoTier, "--wait")
		web, db := hostOf(site.Get[*api.Instance](r.User, "shop-web")), hostOf(site.Get[*api.Instance](r.User, "shop-db"))
		other := hostOf(r.Up(site.Instance("other", on("eth0", "shop-web", ""))))
		for place, all := range map[string][]int{outside: {80}, web: {22, 80, 443}, db: {22, 5432}} {
			for _, port := range all {
				r.serve(place, port)
			}
		}
		shop := way(outside, web, site.Get[*api.ExternalIP](r.User, "shop-web").Status.Address)
		postgres := way(web, db, "10.20.2.10").at(5432)
		outbound := site.Get[*api.NATGateway](r.User, "shop").Status.ExternalAddress

		r.reaches(shop.at(443))
		r.only(shop, shop.at(22), way(outside, db, outbound).at(5432), way(outside, db, postgres.address).at(5432))
		assert.Equal(t, outbound, r.reaches(way(db, outside, cabling.OutsideAddress)))
		assert.Equal(t, "10.20.2.200", r.reaches(postgres))
		r.only(way(other, outside, cabling.OutsideAddress), way(other, db, postgres.address).at(5432), way(other, web, "10.20.2.200"))
		// A switch does not filter within a subnet.
		if kind == "bridge" {
			r.only(postgres, postgres.at(22), way(db, web, "10.20.2.200"))
		}
	})
}

func TestManifestDeletedInAnyOrderLeavesNothing(t *testing.T) {
	onEachSwitch(t, func(t *testing.T, kind string) {
		r := start(t, dev.Options{Switch: kind, Hosts: 3})
		documents, err := manifest.Load([]string{twoTier}, nil)
		require.NoError(t, err)
		objects := []api.Object{
			site.Instance("auto", on("eth2", "shop-web", "", "shop-web"), external),
			site.Named("vip", &api.ExternalIP{}),
			site.Named("vip", &api.ExternalIPAttachment{Spec: api.ExternalIPAttachmentSpec{
				ExternalIP: "vip", Endpoint: &api.Endpoint{Subnet: "shop-web", Address: "10.20.1.250"},
			}}),
		}
		for _, document := range documents {
			o := document.Kind.New()
			require.NoError(t, json.Unmarshal(document.JSON, o))
			objects = append(objects, o)
		}
		claims := eventlog.NewRecords[map[string]any](r.Daemon.Log, "claim")
		before, claimed := r.snapshot(), claims.List()

		random := rand.New(rand.NewPCG(3, 4))
		for round := range 3 {
			random.Shuffle(len(objects), func(i, j int) { objects[i], objects[j] = objects[j], objects[i] })
			// The second deletion overtakes the building.
			if round != 1 {
				build(r.User, objects...)
				require.NotEqual(t, before, r.snapshot())
				require.Len(t, records.Leases(r.Daemon.Log).List(), 4)
			} else {
				r.Apply(objects...)
			}
			random.Shuffle(len(objects), func(i, j int) { objects[i], objects[j] = objects[j], objects[i] })
			var deletions []events.Outcome
			for _, o := range objects {
				deletions = append(deletions, r.Delete(o))
			}
			for _, deletion := range deletions {
				r.Reach(deletion)
			}
			require.Equal(t, before, r.snapshot(), "round %d", round)
			require.NoError(t, r.Daemon.Log.Sync(r.Ctx()))
			require.Empty(t, records.Leases(r.Daemon.Log).List())
			require.Equal(t, claimed, claims.List())
		}
	})
}

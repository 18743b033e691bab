// Package crash stops Metalbus at every step, and at random, and checks that
// nothing is lost or done twice.
package crash

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/daemon"
	"github.com/metalbus/metalbus/internal/dev"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func TestMain(m *testing.M) { os.Exit(site.Main(m)) }

// createAndDelete is one whole life. A step that is added to it later is
// covered without a change here.
func createAndDelete(t *testing.T, s *site.Site) {
	before := s.Show("host-1")
	web := s.Up(site.Instance("web", func(spec *api.InstanceSpec) { spec.UserData, spec.AutoExternalIP = "#cloud-config", true }))
	require.Equal(t, api.PowerOn, s.Show("host-1").Power)
	s.Down(web)
	after := s.Show("host-1")
	require.Equal(t, [3]int{1, 1, 1}, [3]int{after.Deploys - before.Deploys, after.Boots - before.Boots, after.Wipes - before.Wipes}, "deploys, boots, wipes")
	require.Equal(t, api.PhaseAvailable, site.Get[*api.Host](s.Admin, "host-1").Status.Phase)
	require.Empty(t, s.Rack.Translations())
}

func crashable(t *testing.T) (*site.Site, *process) {
	s := site.Start(t, dev.Options{Hosts: 1, Without: daemon.Services(), Configure: func(c *config.Config) {
		c.Networking.ResyncInterval = api.Duration(time.Hour)
	}})
	p := startProcess(t, s)
	createAndDelete(t, s) // the first life also has the start's effects
	return s, p
}

func TestCrashBeforeAndAfterEveryEffectLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	s, p := crashable(t)
	p.arm(point{}, "")
	createAndDelete(t, s)
	points, _ := p.report()
	for _, expected := range []point{{"write instance", 12}, {"write secrets", 1}, {"PUT /v1/nodes/NODE/states/provision", 2}, {"POST /sim/wire", 2}} {
		require.Contains(t, points, expected)
	}

	var chosen []point
	for group := range slices.Chunk(points, pointStride) {
		chosen = append(chosen, group[0])
	}
	// A site's log grows with each life, so each takes only a share of the points.
	for share := range slices.Chunk(chosen, 12) {
		t.Run(fmt.Sprint(share[0]), func(t *testing.T) {
			t.Parallel()
			s, p := crashable(t)
			strikes := 0
			for _, at := range share {
				for _, f := range []fault{crashBefore, crashAfter} {
					t.Log(f, at)
					p.arm(at, f)
					createAndDelete(t, s)
					// Services run side by side, so a life can have a few effects fewer.
					if _, struck := p.report(); struck {
						strikes++
					}
				}
			}
			t.Logf("%d crashes at %d points", strikes, len(share))
			if len(share) > 6 {
				assert.Positive(t, strikes)
			}
		})
	}
}

package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func TestDeletionThatIsForcedDuringAReinstallSaysThatTheDisksWereNotErased(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1, Configure: func(c *config.Config) { c.Provisioning.ForceGrace = api.Duration(time.Second) }})
	web := s.Up(site.Instance("web"))
	require.NoError(t, s.Rack.Fail("host-1", hardware.FailPower))
	s.Apply(site.Instance("web", func(spec *api.InstanceSpec) { spec.ReinstallTrigger, spec.ForceOffTrigger = 1, 1 }))
	stuck := site.Await(s.User, "web", waitsFor("PowerFailed"))
	require.False(t, stuck.Status.IsTrue(api.ConditionProvisioned))
	forced, err := s.Admin.Client.For("demo").Delete(s.Ctx(), api.KindOf(web), "web", events.DeletionRequest{Force: true})
	require.NoError(t, err)
	s.Reach(forced)
	history := s.History(web)
	last, err := history[len(history)-1].Object()
	require.NoError(t, err)
	assert.Contains(t, last.Common().Condition(api.ConditionProvisioned).Message, "whose disks were not erased")
}

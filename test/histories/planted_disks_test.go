package histories

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

// eraser clears every disk for a reinstall.
type eraser struct{ backend.Driver }

func (e eraser) Deploy(ctx context.Context, id string, owner api.Owner, what backend.Deployment) (bool, error) {
	if what.Serial > 1 {
		return e.Wipe(ctx, id, owner, 1)
	}
	return e.Driver.Deploy(ctx, id, owner, what)
}

func TestCheckerCatchesAnEraseWithoutACause(t *testing.T) {
	s := plant(t, 1, service.Provisioning, func(env *service.Env) { env.Hosts = eraser{env.Hosts} })
	s.Up(site.Instance("web"))
	s.Apply(site.Instance("web", func(spec *api.InstanceSpec) { spec.ReinstallTrigger = 1 }))
	require.Eventually(t, func() bool { return s.Show("host-1").Wipes > 0 }, site.Patience, time.Duration(moment))
	caught(t, gather(t, s), expected{9: {"host-1 was erased while no wipe was under way"}})
}

func TestCheckerCatchesAWipeThatLeavesTheData(t *testing.T) {
	// The driver gives itself the consent that the operator has not.
	s := plant(t, 1, service.Provisioning, func(env *service.Env) {
		var settings map[string]any
		assert.NoError(t, json.Unmarshal(env.Config.Backend.Settings, &settings))
		settings["accept"] = map[string]bool{"unprovenWipe": true}
		careless, err := drivers.Backend(site.Driver(t, env.Config.Backend.Driver, settings), env.Logger)
		assert.NoError(t, err)
		env.Hosts = careless
	})
	s.Down(s.Up(site.Instance("first")))
	s.Up(site.Instance("second"))
	caught(t, gather(t, s), expected{10: {"without the operator's consent", "host-1 passed to demo/second with the data of"}})
}

package histories

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

// careless erases what it adopts.
type careless struct{ backend.Driver }

func (c careless) Adopt(ctx context.Context, id string, owner api.Owner) (bool, error) {
	if done, err := backend.Adopt(ctx, c.Driver, id, owner); !done {
		return false, err
	}
	return c.Wipe(ctx, id, owner, 1)
}

func TestCheckerCatchesAnAdoptionThatErases(t *testing.T) {
	s := plant(t, 1, service.Provisioning, func(env *service.Env) { env.Hosts = careless{env.Hosts} })
	s.Occupy("host-1")
	s.Admin.For("demo").Apply(site.Adoption("db", "host-1"))
	require.Eventually(t, func() bool { return s.Show("host-1").Wipes > 0 }, site.Patience, time.Duration(moment))
	caught(t, gather(t, s), expected{9: {"host-1 had a wipe though it was only adopted", "host-1 had a power-off though it was only adopted"}})
}

func TestCheckerCatchesAStartDuringMaintenance(t *testing.T) {
	s := plant(t, 1, "", nil)
	s.Up(site.Instance("web"))
	s.Admin.Reach(s.Admin.Apply(site.Maintenance("host-1", nil)))
	s.Ironic("PUT", "nodes/host-1/states/power", `{"target": "power on"}`)
	caught(t, gather(t, s), expected{9: {"host-1 had a boot during its maintenance"}})
}

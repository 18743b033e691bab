package daemon

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/pkg/api"
)

func withOneManager(t *testing.T) *Daemon {
	c := outsideConfig(t)
	c.NetworkManagers = []config.NetworkManager{{Name: "site", Driver: config.Driver{Driver: "simnet", Settings: []byte(`{"url": "http://127.0.0.1:1"}`)}}}
	return open(t, Options{Config: c})
}

func TestDefaultClassIsMadeOnceAndStaysDeleted(t *testing.T) {
	d := withOneManager(t)
	stop := run(t, d, service.API)
	class := logtest.Await(t, d.Log, api.Fleet, DefaultClass, func(*api.NetworkClass) bool { return true })
	assert.Equal(t, api.NetworkClassSpec{FabricManager: "site", Default: true}, class.Spec)
	d.offerDefaultClass(t.Context(), d.opts.Config.NetworkManagers)
	stop()

	_, err := eventlog.Update(t.Context(), d.Log, api.Fleet, DefaultClass, func(c *api.NetworkClass) (events.What, error) {
		c.Metadata.Deletion = &api.Deletion{RequestedAt: resource.Now(), FinishedAt: resource.Now()}
		return events.Deleted, nil
	})
	require.NoError(t, err)
	run(t, d, service.API)
	d.offerDefaultClass(t.Context(), d.opts.Config.NetworkManagers)
	assert.Empty(t, eventlog.List[*api.NetworkClass](d.Log))
}

func TestOperatorsOwnClassIsLeftAlone(t *testing.T) {
	d := withOneManager(t)
	logtest.Create(t, d.Log, api.Fleet, "mine", &api.NetworkClass{Spec: api.NetworkClassSpec{FabricManager: "site"}})
	run(t, d, service.API)
	d.offerDefaultClass(t.Context(), d.opts.Config.NetworkManagers)
	assert.Len(t, eventlog.List[*api.NetworkClass](d.Log), 1)
}

func TestDefaultClassNeedsExactlyOneFabricManager(t *testing.T) {
	plain, named, k8s := config.NetworkManager{Name: "a"}, config.NetworkManager{Name: "b", Role: "fabric"}, config.NetworkManager{Name: "c", Role: "k8s"}
	for _, managers := range [][]config.NetworkManager{nil, {k8s}, {plain, named}} {
		_, ok := onlyFabricManager(managers)
		assert.False(t, ok, managers)
	}
	name, ok := onlyFabricManager([]config.NetworkManager{named, k8s})
	assert.True(t, ok)
	assert.Equal(t, "b", name)
}

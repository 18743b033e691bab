package ironic_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backendtest"
	"github.com/metalbus/metalbus/internal/drivers/hosts/ironic"
	"github.com/metalbus/metalbus/internal/sim"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/internal/sim/ironicapi"
	"github.com/metalbus/metalbus/pkg/api"
)

var everyNode = ironic.Filter{All: true}

// Instant transitions leave only their result to see; slow ones show every state and lock.
var paces = map[string]sim.Options{"Instant": {Instant: true, Hosts: 2}, "InSteps": {Step: 5 * time.Millisecond, Hosts: 2}}

func TestSimulatedIronicPassesTheSuite(t *testing.T) {
	for name, options := range paces {
		t.Run(name, func(t *testing.T) {
			backendtest.Run(t, func(t *testing.T) backendtest.Bed { return newSimBed(t, options) })
		})
	}
}

func TestSimulatedIronicKeepsTheDriversOwnRules(t *testing.T) {
	for name, options := range paces {
		t.Run(name, func(t *testing.T) {
			runIronicRules(t, func(t *testing.T) backendtest.Bed { return newSimBed(t, options) })
		})
	}
}

func TestADeployThatIsBrokenOffIsWipedOnce(t *testing.T) {
	bed := newSimBed(t, paces["Instant"])
	c := claim(t, bed, backendtest.Plain, backendtest.NewOwner())
	_, unlock := bed.rack.Hold("host-1", ironicapi.Deploying)
	bed.rack.Hold("host-1", ironicapi.MidDeploy)
	for _, locked := range []func() (bool, error){
		func() (bool, error) { return c.driver.Deploy(t.Context(), c.id, c.owner, backendtest.NewDeployment(1)) },
		func() (bool, error) { return c.driver.SetPower(t.Context(), c.id, c.owner, api.PowerOff) },
		func() (bool, error) { return c.driver.Wipe(t.Context(), c.id, c.owner, 1) },
	} {
		done, err := locked()
		require.NoError(t, err)
		require.False(t, done)
	}
	unlock()
	require.NoError(t, c.wipe(1))
	c.counts(1, 1)
}

func TestAnOlderIronicLacksOnlyHealthAndPortNames(t *testing.T) {
	rack := newSimBed(t, sim.Options{Instant: true, Hosts: 1, MaxVersion: 69}).rack
	d, id, owner := newDriver(t, ironic.Settings{URL: rack.URL, Nodes: everyNode}), rack.NodeID("host-1"), backendtest.NewOwner()
	_, err := d.Health(t.Context())
	require.ErrorIs(t, err, backend.ErrNoHealth)
	ports, err := d.Interfaces(t.Context())
	require.NoError(t, err)
	require.Regexp(t, `^enx[0-9a-f]{12}$`, ports[id][0].Name)

	require.NoError(t, d.Claim(t.Context(), id, owner))
	require.NoError(t, backendtest.Finish(t, func() (bool, error) { return d.Deploy(t.Context(), id, owner, backendtest.NewDeployment(1)) }))
	require.NoError(t, backendtest.Finish(t, func() (bool, error) { return d.Wipe(t.Context(), id, owner, 1) }))
	require.NoError(t, d.Release(t.Context(), id, owner))
}

func TestAnIronicThatWouldStartTheImageGetsNoDeploy(t *testing.T) {
	rack := newSimBed(t, sim.Options{Instant: true, Hosts: 1, MaxVersion: 68}).rack
	d, id, owner := newDriver(t, ironic.Settings{URL: rack.URL, Nodes: everyNode}), rack.NodeID("host-1"), backendtest.NewOwner()
	require.NoError(t, d.Claim(t.Context(), id, owner))
	_, err := d.Deploy(t.Context(), id, owner, backendtest.NewDeployment(1))
	require.ErrorContains(t, err, "needs Ironic's API 1.69")
	require.NotErrorAs(t, err, new(*backend.Failure), "no other host would do better")
}

func TestAListHasEveryPageOrNone(t *testing.T) {
	rack := newSimBed(t, sim.Options{Instant: true, Hosts: 1001}).rack
	d := newDriver(t, ironic.Settings{URL: rack.URL, Nodes: everyNode})
	hosts, err := d.List(t.Context())
	require.NoError(t, err)
	require.Len(t, hosts, 1001)

	rack.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if marker := r.URL.Query().Get("marker"); marker != "" {
			fault(w, http.StatusNotFound, "Node "+marker+" could not be found.")
			return
		}
		next.ServeHTTP(w, r)
	})
	hosts, err = d.List(t.Context())
	require.Error(t, err)
	require.NotErrorIs(t, err, backend.ErrNotFound)
	require.Empty(t, hosts)
}

type simBed struct {
	operator
	rack *sim.Rack
	free []string
}

func newSimBed(t *testing.T, options sim.Options) *simBed {
	rack, err := sim.Start(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, rack.Close()) })
	return &simBed{operator{t: t, url: rack.URL}, rack, rack.Hosts()}
}

func (b *simBed) Enrol(*testing.T, backendtest.Kind) backendtest.Host {
	name := b.free[0]
	b.free = b.free[1:]
	return &simHost{node: node{b.operator, b.rack.NodeID(name)}, rack: b.rack, name: name, unstall: func() {}}
}

type simHost struct {
	node
	rack    *sim.Rack
	name    string
	unstall func()
}

func (h *simHost) SetHealth(value string) { require.NoError(h.t, h.rack.SetHealth(value, h.name)) }

func (h *simHost) Break(fault backendtest.Fault) {
	switch fault {
	case backendtest.LoseBMC:
		h.SetHealth(hardware.HealthLost)
	case backendtest.StallDeploy:
		_, h.unstall = h.rack.Hold(h.name, ironicapi.MidDeploy)
	default:
		require.NoError(h.t, h.rack.Fail(h.name, hardware.Fault(fault)))
	}
}

func (h *simHost) Mend() {
	require.NoError(h.t, h.rack.Fail(h.name, hardware.FailNone))
	h.unstall()
}

func (h *simHost) Counts() (deploys, wipes int) {
	shown, err := h.rack.Show(h.name)
	require.NoError(h.t, err)
	return shown.Deploys, shown.Wipes
}

package netris_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/netris"
	"github.com/metalbus/metalbus/internal/drivers/networks/netris/netristest"
	"github.com/metalbus/metalbus/pkg/api"
)

const provisioning = netristest.ProvisioningVNet

func TestFiftyAttachmentsAtOnceLoseNoPort(t *testing.T) {
	const hosts = 50
	b := newBed(t, hosts)
	b.SetQuirks(netristest.Quirks{SettleReads: 2, NotModified: 97})
	for _, move := range []struct {
		port fabric.Link
		vnet string
	}{{onProvisioning, provisioning}, {on(b.subnet), name(b.subnet.ID)}, {onProvisioning, provisioning}} {
		var calls sync.WaitGroup
		for n := range hosts {
			calls.Go(func() { assert.NoError(t, b.tryWire(n+1, move.port)) })
		}
		calls.Wait()
		for n := range hosts {
			assert.Equal(t, move.vnet, b.VNetOf(host(n+1), "eth0"))
		}
	}
	assert.Less(t, len(b.writes()), 5*hosts, "the changes are batched")
}

func TestAPutReplacesEveryPortSoALostChangeIsWrittenAgain(t *testing.T) {
	b := newBed(t, 2)
	b.wire(2, onProvisioning)
	path := b.vnetPath(provisioning)
	b.must("PUT "+path, "%s", vnetBody(provisioning))
	require.Empty(t, b.VNetOf("host-2", "eth0"))

	var lose atomic.Int32
	b.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		lost := r.Method == http.MethodPut && lose.Add(-1) >= 0
		if lost {
			fmt.Fprint(w, `{"isSuccess": true}`)
		}
		return lost
	})
	lose.Store(1)
	b.wire(1, onProvisioning)
	assert.Equal(t, provisioning, b.VNetOf("host-1", "eth0"))
	lose.Store(99)
	require.ErrorContains(t, b.tryWire(1), "another writer")
}

func TestAPortJoinsOnlyAfterTheSwitchesHaveEveryPortOff(t *testing.T) {
	b := newBed(t, 1)
	b.wire(1, onProvisioning)
	old, next := b.vnetPath(provisioning), b.vnetPath(name(b.subnet.ID))
	b.SetQuirks(netristest.Quirks{SettleReads: 3})
	b.restart(func(s *netris.Settings) { s.SettleTimeout = 1 })
	b.Requests()
	// The second call finds the port gone, and must still wait.
	require.ErrorContains(t, b.tryWire(1, fabric.Link{}, fixed(b.subnet, 9)), "still provisioning")
	assert.Equal(t, []string{"PUT " + old}, b.writes())
	b.SetQuirks(netristest.Quirks{})
	b.wire(1, fabric.Link{}, fixed(b.subnet, 9))
	requests := b.Requests()
	assert.Equal(t, 2, count(requests, "GET "+old))
	assert.Regexp(t, old+".*POST /api/acl.*PUT "+next, strings.Join(requests, " "))
}

func TestWhatIsNotOursIsNeverChanged(t *testing.T) {
	b := newBed(t, 1, uncached)
	b.AddServer("host-2", "eth0", "eth1", "bmc")
	b.must("PUT "+b.vnetPath(provisioning), "%s", strings.Replace(vnetBody(provisioning, b.portEntry("host-2", "bmc")), `"auto"`, `77, "tags": ["site"]`, 1))
	b.must("POST /api/v2/vnet", "%s", vnetBody("metalbus-storage", b.portEntry("host-1", "eth1")))
	b.must("PUT "+b.vnetPath(name(b.subnet.ID)), "%s", vnetBody(name(b.subnet.ID), b.portEntry("host-1", "eth0")))

	require.ErrorContains(t, b.tryWire(1, onProvisioning), `port eth1 is on the V-Net "metalbus-storage"`)
	assert.Equal(t, "metalbus-storage", b.VNetOf("host-1", "eth1"))
	assert.Empty(t, b.VNetOf("host-1", "eth0"), "it leaves the tenant all the same, and joins nothing")

	b.wire(2, onProvisioning)
	b.wire(2)
	assert.Equal(t, provisioning, b.VNetOf("host-2", "bmc"))
	answer := b.must("GET "+b.vnetPath(provisioning), "")
	assert.Contains(t, answer, `"tags":["site"]`)
	assert.Contains(t, answer, `"vlan":77`)
	assert.Contains(t, answer, `"state":{"id":"active"`)
}

func TestServersAndPortsAreFoundByName(t *testing.T) {
	b := newBed(t, 1, func(s *netris.Settings) { s.Servers = map[string]string{"host-2": "R1U7"} })
	require.ErrorContains(t, b.tryWire(3), `one server named "host-3"`)
	b.AddServer("R1U7", "eth0")
	b.wire(2, onProvisioning)
	assert.Equal(t, provisioning, b.VNetOf("R1U7", "eth0"))
	require.ErrorContains(t, b.tryWire(2, fabric.Link{}, on(b.subnet)), `whose ports are ["eth0"]`)
}

func TestOneRefusedPortHoldsUpNoOther(t *testing.T) {
	const hosts = 12
	b := newBed(t, hosts)
	b.SetQuirks(netristest.Quirks{SettleReads: 2})
	stale := fmt.Sprint(b.id("/api/v2/hw", "host-7"))
	b.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Query().Get("switchID") != stale {
			return false
		}
		fmt.Fprint(w, `{"isSuccess": true, "data": [{"id": 9999, "port": "eth0"}]}`)
		return true
	})
	var calls sync.WaitGroup
	for n := 1; n <= hosts; n++ {
		calls.Go(func() { assert.Equal(t, n == 7, b.tryWire(n, onProvisioning) != nil, host(n)) })
	}
	calls.Wait()
}

func TestASweepWritesNothingAndListsEachKindOnce(t *testing.T) {
	const hosts = 10
	b := newBed(t, hosts)
	sweep := func() {
		require.NoError(t, b.driver.EnsureNetwork(t.Context(), b.subnet.Network))
		require.NoError(t, b.driver.EnsureSubnet(t.Context(), b.subnet))
		for n := range hosts {
			b.wire(n+1, onProvisioning, fixed(b.subnet, byte(10+n), fabric.Rule{Protocol: "all", Peer: anywhere}))
			require.NoError(t, b.driver.EnsureTranslation(t.Context(), b.forwarding(n)))
		}
	}
	sweep()
	b.restart(func(s *netris.Settings) { s.CacheTime = api.Duration(time.Hour) })
	b.Requests()
	sweep()
	requests := b.Requests()
	assert.Equal(t, len(requests)-1, count(requests, "GET "), "all but the login are reads")
	assert.LessOrEqual(t, len(requests), hosts+13, "%s", requests)
}

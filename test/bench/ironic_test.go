//go:build bench

package bench

import (
	"encoding/json"
	"flag"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/sim"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

var (
	ironicHosts   = flag.Int("ironic-hosts", 50, "the size of the fleet on real Ironic")
	ironicSingles = flag.Int("ironic-singles", 5, "how many single deploys are timed")
)

// BenchmarkRealIronic needs root, and the Ironic that test/rig/install installs.
func BenchmarkRealIronic(b *testing.B) {
	address := ironicUp(b)
	rack := ironicRack(b, sim.Options{Hosts: *ironicHosts, IronicURL: address})
	own := ironicServe(b, rack, newIronicMeter(b, address))

	var took, added []time.Duration
	for range *ironicSingles {
		whole, part, name := own.deploy(1)
		took, added = append(took, whole), append(added, part)
		own.remove(name)
	}
	figures{"s": median(took).Seconds(), "s-added": median(added).Seconds(), "s-added-most": slices.Max(added).Seconds()}.reportAs(b, "one")

	whole, part, _ := own.deploy(own.hosts)
	figures{"s": whole.Seconds(), "s-added": part.Seconds(), "calls/instance": float64(own.meter.calls.Load()) / float64(own.hosts)}.reportAs(b, "all")

	b.Run("idle", func(b *testing.B) {
		own.meter.reset()
		time.Sleep(*idleWindow)
		figures{"calls/min": float64(own.meter.calls.Load()) / idleWindow.Minutes(), "MiB": own.process.Mebibytes(b, "VmRSS")}.report(b)
	})
	b.Run("health", func(b *testing.B) { ironicHealth(b, own, rack, address) })
}

// ironicHealth turns each host Critical at its BMC, at moments spread over two
// sweeps and five of Ironic's own polls, and times the tenant's events.
func ironicHealth(b *testing.B, own *ironicSite, rack *sim.Rack, address string) {
	type change struct {
		host  string
		heard time.Time
	}
	hosts, interval := rack.Hosts(), time.Duration(config.Default().Health.Interval)
	heard := make(chan change, len(hosts))
	subscription, err := own.client.Conn().Subscribe("metalbus.status."+own.client.Tenant()+".instance.*", func(msg *nats.Msg) {
		var event struct {
			Type string
			Data api.Instance
		}
		if json.Unmarshal(msg.Data, &event) == nil && event.Type == events.Type(instanceKind, events.HealthChanged) {
			heard <- change{event.Data.Status.Host.Name, time.Now()}
		}
	})
	require.NoError(b, err)
	require.NoError(b, own.client.Conn().Flush())

	own.meter.reset()
	set := map[string]time.Time{}
	for _, host := range hosts {
		set[host] = time.Now()
		require.NoError(b, rack.SetHealth("Critical", host))
		time.Sleep(2 * interval / time.Duration(len(hosts)))
	}
	var changes []change
	for range hosts {
		select {
		case c := <-heard:
			changes = append(changes, c)
		case <-time.After(site.Patience):
			b.Fatalf("only %d of %d changes of health were told", len(changes), len(hosts))
		}
	}
	require.NoError(b, subscription.Unsubscribe())
	bound := interval + own.meter.longestSweep()

	var fromBMC, fromIronic []time.Duration
	for _, c := range changes {
		fromBMC = append(fromBMC, c.heard.Sub(set[c.host]))
		fromIronic = append(fromIronic, c.heard.Sub(ironicSawCritical(b, address, rack.NodeID(c.host))))
	}
	result := ratio("s-longest", slices.Max(fromIronic).Seconds(), bound.Seconds())
	result["s-median"], result["s-median-from-bmc"] = median(fromIronic).Seconds(), median(fromBMC).Seconds()
	result.report(b)
}

// ironicSawCritical reads the moment from the node's history. Ironic has this machine's clock.
func ironicSawCritical(b *testing.B, address, id string) time.Time {
	var answer struct {
		History []struct {
			Event string
			At    time.Time `json:"created_at"`
		}
	}
	require.NoError(b, json.Unmarshal(site.CallIronic(b, address, http.MethodGet, "nodes/"+id+"/history?detail=true", ""), &answer))
	for _, entry := range answer.History {
		if strings.Contains(entry.Event, "health='Critical'") {
			return entry.At
		}
	}
	b.Fatalf("the history of node %s has no change of health", id)
	return time.Time{}
}

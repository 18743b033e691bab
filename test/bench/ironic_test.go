//go:build bench

package bench

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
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
	ironicIdle    = flag.Duration("ironic-idle", time.Minute, "how long idle calls are counted; a multiple of the inventory's interval")
	ironicSingles = flag.Int("ironic-singles", 5, "how many single deploys are timed")
)

// BenchmarkRealIronic needs root, and the Ironic that test/rig/install installs.
func BenchmarkRealIronic(b *testing.B) {
	address := ironicUp(b)
	rack := ironicRack(b, sim.Options{Hosts: *ironicHosts, IronicURL: address})
	all, most := *ironicHosts, *ironicHosts*44/50

	// The baseline comes first: Metalbus would take its nodes out of use.
	plain := newIronicClient(b, ironicCount(b, address), rack)
	base := ironicDeploys(plain.meter, plain.deploy, plain.undeploy, most, all)
	plain.undeploy()
	own := ironicServe(b, rack, ironicCount(b, address))
	measured := ironicDeploys(own.meter, own.deploy, own.undeploy, most, all)
	for i, name := range []string{"one", "most", "all"} {
		compare(b, "deploy-"+name, "s", measured[i].took.Seconds(), base[i].took.Seconds())
		ironicReport(b, "deploy-"+name+"-added", map[string]float64{"s": (measured[i].took - base[i].took).Seconds()})
		compare(b, "deploy-"+name+"-calls", "calls/instance", measured[i].calls, base[i].calls)
	}

	idle := map[string]*ironicSite{"idle": own}
	for _, hosts := range []int{*fleetSize / 10, *fleetSize} {
		simulated := ironicRack(b, sim.Options{Hosts: hosts})
		idle[fmt.Sprint("idle-simulated-", hosts)] = ironicServe(b, simulated, ironicCount(b, simulated.URL))
	}
	ironicWatchIdle(b, idle)

	// Health comes last: sweeps that a burst has slowed lengthen the pause that follows it.
	ironicHealth(b, own, rack, address)
}

func ironicReport(b *testing.B, name string, byUnit map[string]float64) {
	b.Run(name, func(b *testing.B) {
		b.ReportMetric(0, "ns/op")
		for unit, value := range byUnit {
			b.ReportMetric(value, unit)
		}
	})
}

type ironicRound struct {
	took  time.Duration
	calls float64
}

// ironicDeploys gives the median of single deploys, and then a round of each
// size. The last stays deployed.
func ironicDeploys(meter *ironicMeter, deploy func(n int) time.Duration, undeploy func(), sizes ...int) []ironicRound {
	round := func(n int) ironicRound {
		undeploy()
		before := meter.calls.Load()
		took := deploy(n)
		return ironicRound{took, float64(meter.calls.Load()-before) / float64(n)}
	}
	var singles []ironicRound
	for range *ironicSingles {
		singles = append(singles, round(1))
	}
	slices.SortFunc(singles, func(a, b ironicRound) int { return cmp.Compare(a.took, b.took) })
	rounds := []ironicRound{singles[len(singles)/2]}
	for _, n := range sizes {
		rounds = append(rounds, round(n))
	}
	return rounds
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

	own.meter.longestSweep()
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
	slices.Sort(fromBMC)
	slices.Sort(fromIronic)
	compare(b, "health-longest", "s", slices.Max(fromIronic).Seconds(), bound.Seconds())
	ironicReport(b, "health-median", map[string]float64{
		"s-from-ironic": fromIronic[len(hosts)/2].Seconds(), "s-from-bmc": fromBMC[len(hosts)/2].Seconds(),
	})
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

func ironicWatchIdle(b *testing.B, sites map[string]*ironicSite) {
	before := map[string]int64{}
	for name, s := range sites {
		before[name] = s.meter.calls.Load()
	}
	time.Sleep(*ironicIdle)
	for _, name := range slices.Sorted(maps.Keys(sites)) {
		s := sites[name]
		perMinute := float64(s.meter.calls.Load()-before[name]) / ironicIdle.Minutes()
		ironicReport(b, name, map[string]float64{
			"calls/min": perMinute, "calls/host/min": perMinute / float64(s.hosts),
			"MiB": s.process.Mebibytes(b, "VmRSS"), "peak-MiB": s.process.Mebibytes(b, "VmHWM"),
		})
	}
}

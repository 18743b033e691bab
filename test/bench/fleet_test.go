//go:build bench

package bench

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"runtime/pprof"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/daemon"
	"github.com/metalbus/metalbus/internal/sim"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

const (
	samples = 101
	// spareHosts stay free beside a burst's.
	spareHosts = 8
	// defaultSubnetHolds is a little less than the addresses that it has.
	defaultSubnetHolds = 16_000
)

// BenchmarkLargeFleet always makes the burst. Each other part runs only if -bench selects it.
func BenchmarkLargeFleet(b *testing.B) {
	hosts := min(*fleetSize+spareHosts+probeCount, hardware.MaxMachines)
	n := min(cmp.Or(*burstSize, hosts), hosts-spareHosts-probeCount)
	singly := func(t *tenant, n int) time.Duration { took, _ := t.request(n); return took }

	dir, start := b.TempDir(), time.Now()
	large := startRack(b, dir, hosts)
	figures{"s": time.Since(start).Seconds(), "MiB": large.mebibytes("VmRSS"), "hosts": float64(hosts)}.reportAs(b, "discovery")
	burst := large.burst(n, singly)
	burst.figures().reportAs(b, "burst")
	b.Run("health", burst.compareHealth)
	b.Run("one-more", func(b *testing.B) {
		empty := startRack(b, b.TempDir(), spareHosts)
		ratio("ms", milliseconds(medianOf(samples, large.on(b).requestOne)), milliseconds(medianOf(samples, empty.requestOne))).report(b)
	})
	large.stop()

	b.Run("against-bare-writes", func(b *testing.B) { ratio("s", burst.took.Seconds(), startBare(b).write(n).Seconds()).report(b) })
	b.Run("against-a-tenth", func(b *testing.B) {
		tenth := startRack(b, b.TempDir(), *fleetSize/10+spareHosts+probeCount).burst(n/10, singly)
		result := ratio("s", burst.took.Seconds(), tenth.took.Seconds())
		result["baseline-peak-MiB"] = tenth.peak
		result.report(b)
	})
	b.Run("restart", func(b *testing.B) { restart(b, dir, hosts, large.spec) })
	b.Run("idle", func(b *testing.B) { watchIdle(b, large) })
	b.Run("pool", func(b *testing.B) {
		r := startRack(b, b.TempDir(), hosts)
		reach(b, connect(b, r.Operator).client, site.Named("all", &api.HealthPolicy{Spec: api.HealthPolicySpec{Strategy: api.StrategyReboot}}))
		pool := r.burst(n, (*tenant).requestPool)
		result := pool.figures()
		maps.Copy(result, ratio("s", pool.took.Seconds(), burst.took.Seconds()))
		result.report(b)
	})
}

// burst is what it took to bring many instances up at once.
type burst struct {
	instances       int
	took, processor time.Duration
	writes          uint64
	peak            float64
	probes          *probes
	// health has the delays of the changes of health that were made meanwhile.
	health []time.Duration
}

func (r rack) burst(n int, request func(*tenant, int) time.Duration) burst {
	if n > defaultSubnetHolds {
		r.useLargeSubnet()
	}
	result := burst{instances: n, probes: newProbes(r)}
	if *profile != "" {
		file, err := os.Create(*profile)
		require.NoError(r.b, err)
		defer file.Close()
		require.NoError(r.b, pprof.StartCPUProfile(file))
		defer pprof.StopCPUProfile()
	}
	writes, processor := r.countWrites(), r.processor()
	result.health = result.probes.during(r.b, func() {
		result.took = request(r.tenant, n)
		result.processor, result.writes, result.peak = r.processor()-processor, writes(), r.mebibytes("VmHWM")
	})
	return result
}

func (u burst) figures() figures {
	n := float64(u.instances)
	return figures{
		"s": u.took.Seconds(), "instances": n, "peak-MiB": u.peak,
		"cpu-ms/instance": milliseconds(u.processor) / n, "writes/instance": float64(u.writes) / n,
	}
}

func (u burst) compareHealth(b *testing.B) {
	atRest := u.probes.during(b, func() { time.Sleep(restWindow) })
	result := ratio("s-mean", mean(u.health).Seconds(), mean(atRest).Seconds())
	result["s-longest"], result["baseline-s-longest"] = slices.Max(u.health).Seconds(), slices.Max(atRest).Seconds()
	result["changes"] = float64(len(u.health))
	result.report(b)
}

// watchIdle runs NATS and all services on the store of a dev that has stopped,
// with the default intervals. The rack is in this process, so its memory is not counted.
func watchIdle(b *testing.B, stopped rack) {
	machines, err := sim.Start(b.Context(), sim.Options{Dir: filepath.Join(stopped.Dir, "rack"), Instant: true})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, machines.Close()) })
	c, err := config.Load(stopped.ConfigFile)
	require.NoError(b, err)
	c.NATS = dev.OwnStore(stopped.ConfigFile, c.NATS)
	defaults := config.Default()
	c.Health, c.Provisioning, c.Networking = defaults.Health, defaults.Provisioning, defaults.Networking
	text, err := json.Marshal(c)
	require.NoError(b, err)
	file := filepath.Join(b.TempDir(), "metalbus.yaml")
	require.NoError(b, os.WriteFile(file, text, 0o600))

	process := site.SpawnServe(b, file)
	t := connect(b, stopped.Tenant)
	t.named, t.spec = stopped.named+samples, stopped.spec
	t.requestOne()

	var heard atomic.Int64
	_, err = connect(b, stopped.Operator).client.Conn().Subscribe("metalbus.status.>", func(*nats.Msg) { heard.Add(1) })
	require.NoError(b, err)
	calls := func() (n int) {
		for _, count := range machines.Requests() {
			n += count
		}
		return n
	}
	before := calls()
	time.Sleep(*idleWindow)
	figures{
		"events": float64(heard.Load()), "calls/min": float64(calls()-before) / idleWindow.Minutes(),
		"MiB": process.Mebibytes(b, "VmRSS"), "peak-MiB": process.Mebibytes(b, "VmHWM"),
	}.report(b)
}

// restart times a process with all services, from its start until it has
// answered a request. NATS and the rack stay up, as they do for the baseline.
func restart(b *testing.B, dir string, hosts int, asked api.InstanceSpec) {
	var flags []string
	for _, name := range daemon.Services() {
		flags = append(flags, "--without", name)
	}
	r := startRack(b, dir, hosts, flags...)
	js := r.asService()

	const restarts = 5
	baseline := medianOf(restarts, func() time.Duration { return readLastEvents(b, js) })
	took := medianOf(restarts, func() time.Duration {
		start := time.Now()
		defer site.Spawn(b, site.Binary(b), "serve", "--config", r.ConfigFile).End(syscall.SIGTERM)
		ctx, cancel := context.WithTimeout(b.Context(), patience())
		defer cancel()
		_, err := r.client.Apply(ctx, site.Instance("web-1", func(spec *api.InstanceSpec) { *spec = asked }))
		require.NoError(b, err)
		return time.Since(start)
	})
	ratio("s", took.Seconds(), baseline.Seconds()).report(b)
}

//go:build bench

package bench

import (
	"encoding/json"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/bus"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/daemon"
	"github.com/metalbus/metalbus/internal/sim"
	"github.com/metalbus/metalbus/test/site"
)

const (
	samples = 101
	// spareHosts stay free beside a burst's.
	spareHosts = 8
	idleWindow = time.Minute
)

func BenchmarkOneRequest(b *testing.B) {
	chain, r := startBare(b).chain(), startRack(b, b.TempDir(), spareHosts)
	baseline := medianOf(samples, chain)
	compare(b, "to-ready", "ms", milliseconds(medianOf(samples, r.requestOne)), milliseconds(baseline))
}

func BenchmarkLargeFleet(b *testing.B) {
	empty := startRack(b, b.TempDir(), spareHosts)
	alone := medianOf(samples, empty.requestOne)
	empty.stop()

	small := startRack(b, b.TempDir(), *fleetSize/10+spareHosts)
	smallTook, _ := small.request(*fleetSize / 10)
	smallPeak := small.mebibytes("VmHWM")
	small.stop()

	writes := startBare(b).write(*fleetSize)
	dir := b.TempDir()
	large := startRack(b, dir, *fleetSize+spareHosts)
	took, _ := large.request(*fleetSize)
	compare(b, "burst", "s", took.Seconds(), writes.Seconds())
	compare(b, "time-against-a-tenth", "s", took.Seconds(), smallTook.Seconds())
	compare(b, "memory-against-a-tenth", "MiB", large.mebibytes("VmHWM"), smallPeak)
	compare(b, "one-more", "ms", milliseconds(medianOf(samples, large.requestOne)), milliseconds(alone))
	watchIdle(b, "idle-with-the-rack", large)
	large.stop()
	restart(b, dir)
	if !*inProcess {
		watchIdle(b, "idle", serveAlone(b, large))
	}
}

func watchIdle(b *testing.B, name string, r rack) {
	operator := connect(b, r.Operator)
	before := r.heard.Load()
	time.Sleep(idleWindow)
	b.Run(name, func(b *testing.B) {
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(float64(r.heard.Load()-before+operator.heard.Load()), "events")
		b.ReportMetric(r.mebibytes("VmRSS"), "MiB")
		b.ReportMetric(r.mebibytes("VmHWM"), "peak-MiB")
	})
}

// serveAlone runs NATS and all services on the store of a dev that has stopped,
// with the default intervals. The rack is in this process, so its memory is not counted.
func serveAlone(b *testing.B, stopped rack) rack {
	hardware, err := sim.Start(b.Context(), sim.Options{Dir: filepath.Join(stopped.Dir, "rack"), Instant: true})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, hardware.Close()) })
	c, err := config.Load(stopped.ConfigFile)
	require.NoError(b, err)
	c.NATS = dev.OwnStore(stopped.ConfigFile, c.NATS)
	defaults := config.Default()
	c.Health, c.Provisioning, c.Networking = defaults.Health, defaults.Provisioning, defaults.Networking
	text, err := json.Marshal(c)
	require.NoError(b, err)
	file := filepath.Join(b.TempDir(), "metalbus.yaml")
	require.NoError(b, os.WriteFile(file, text, 0o600))

	process := *stopped.DevProcess
	process.Process = site.SpawnServe(b, file).Process
	r := rack{tenant: connect(b, process.Tenant), DevProcess: &process}
	r.named = stopped.named
	r.requestOne()
	return r
}

// restart times a process with all services, from its start until it has
// answered a request. NATS and the rack stay up, as they do for the baseline.
func restart(b *testing.B, dir string) {
	var flags []string
	for _, name := range daemon.Services() {
		flags = append(flags, "--without", name)
	}
	r := startRack(b, dir, *fleetSize+spareHosts, flags...)
	defer r.stop()
	c, err := config.Load(r.ConfigFile)
	require.NoError(b, err)
	services, err := bus.Open(b.Context(), c.NATS, zap.NewNop())
	require.NoError(b, err)
	defer services.Close()

	const restarts = 5
	baseline := medianOf(restarts, func() time.Duration { return readLastEvents(b, services.JS) })
	took := medianOf(restarts, func() time.Duration {
		start := time.Now()
		defer site.Spawn(b, site.Binary(b), "serve", "--config", r.ConfigFile).End(syscall.SIGTERM)
		_, err := r.client.Apply(b.Context(), site.Instance("web-1"))
		require.NoError(b, err)
		return time.Since(start)
	})
	compare(b, "restart", "s", took.Seconds(), baseline.Seconds())
}

//go:build bench

package bench

import (
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/bus"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/cli/install"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/test/site"
)

// rack is `metalbus dev --instant --no-packets --no-consoles`, and its tenant.
type rack struct {
	*tenant
	*site.DevProcess
	stop func()
}

func startRack(b *testing.B, dir string, hosts int, flags ...string) rack {
	if *inProcess && len(flags) == 0 {
		d, err := dev.Start(b.Context(), dev.Options{Dir: dir, Hosts: hosts, Instant: true})
		require.NoError(b, err)
		stop := func() { require.NoError(b, d.Close()) }
		b.Cleanup(stop)
		files := &site.DevProcess{Dir: dir, ConfigFile: filepath.Join(dir, install.ConfigFile), Tenant: d.Tenant, Operator: d.Operator, SimURL: d.Rack.URL}
		return rack{connect(b, d.Tenant), files, stop}
	}
	d := site.SpawnDevWithin(b, patience(), dir, append([]string{"--instant", "--no-packets", "--no-consoles", "--hosts", strconv.Itoa(hosts)}, flags...)...)
	stop := func() { d.End(syscall.SIGTERM) }
	b.Cleanup(stop)
	return rack{connect(b, d.Tenant), d, stop}
}

// mebibytes gives a memory figure of /proc/PID/status.
func (r rack) mebibytes(field string) float64 {
	if r.Process == nil {
		return 0
	}
	return r.Mebibytes(r.b, field)
}

// processor is the processor time used so far. Other work on the machine changes it less than it does a duration.
func (r rack) processor() time.Duration {
	if r.Process != nil {
		return r.Processor(r.b)
	}
	var usage syscall.Rusage
	require.NoError(r.b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// asService connects as the services do, so that it can read the log itself.
func (r rack) asService() jetstream.JetStream {
	c, err := config.Load(r.ConfigFile)
	require.NoError(r.b, err)
	services, err := bus.Open(r.b.Context(), c.NATS, zap.NewNop())
	require.NoError(r.b, err)
	r.b.Cleanup(services.Close)
	return services.JS
}

// countWrites gives a function that tells how many messages of any sort the log has taken since.
func (r rack) countWrites() func() uint64 {
	js := r.asService()
	last := func() uint64 {
		stream, err := js.Stream(r.b.Context(), eventlog.Stream)
		require.NoError(r.b, err)
		return stream.CachedInfo().State.LastSeq
	}
	before := last()
	return func() uint64 { return last() - before }
}

//go:build bench

package bench

import (
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/test/site"
)

// rack is `metalbus dev --instant --no-packets`, and its tenant.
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
		return rack{connect(b, d.Tenant), &site.DevProcess{Operator: d.Operator, SimURL: d.Rack.URL}, stop}
	}
	d := site.SpawnDev(b, dir, append(flags, "--instant", "--no-packets", "--hosts", strconv.Itoa(hosts))...)
	return rack{connect(b, d.Tenant), d, func() { d.End(syscall.SIGTERM) }}
}

// mebibytes gives a memory figure of /proc/PID/status.
func (r rack) mebibytes(field string) float64 {
	if r.Process == nil {
		return 1
	}
	return r.Mebibytes(r.b, field)
}

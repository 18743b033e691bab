//go:build bench

package bench

import (
	"flag"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/metalbus/metalbus/test/site"
)

var (
	fleetSize = flag.Int("hosts", 10_000, "the size of the large fleet")
	inProcess = flag.Bool("in-process", false, "run Metalbus in this process, for -cpuprofile; memory figures then mean nothing")
)

func TestMain(m *testing.M) { os.Exit(site.Main(m)) }

// compare reports a measure, its baseline and their ratio as one line.
func compare(b *testing.B, name, unit string, measure, baseline float64) {
	b.Run(name, func(b *testing.B) {
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(measure, unit)
		b.ReportMetric(baseline, "baseline-"+unit)
		b.ReportMetric(measure/baseline, "ratio")
	})
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// medianOf times n runs.
func medianOf(n int, run func() time.Duration) time.Duration {
	times := make([]time.Duration, n)
	for i := range times {
		times[i] = run()
	}
	slices.Sort(times)
	return times[n/2]
}

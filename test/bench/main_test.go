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
	fleetSize  = flag.Int("hosts", 10_000, "the size of the large fleet")
	burstSize  = flag.Int("instances", 0, "how many instances the large fleet is asked for, if not one for each host")
	idleWindow = flag.Duration("idle", 30*time.Second, "how long an idle fleet is watched; a multiple of the inventory's interval")
	inProcess  = flag.Bool("in-process", false, "run Metalbus in this process, to profile it; memory figures then mean nothing")
	profile    = flag.String("burst-profile", "", "with -in-process, the file for a CPU profile of the last burst alone")
)

func TestMain(m *testing.M) { os.Exit(site.Main(m)) }

// figures are reported by their units.
type figures map[string]float64

func (f figures) report(b *testing.B) {
	b.ReportMetric(0, "ns/op")
	for unit, value := range f {
		b.ReportMetric(value, unit)
	}
}

// reportAs gives the figures a line of their own.
func (f figures) reportAs(b *testing.B, name string) { b.Run(name, f.report) }

func ratio(unit string, measure, baseline float64) figures {
	return figures{unit: measure, "baseline-" + unit: baseline, "ratio": measure / baseline}
}

// patience grows with the fleet.
func patience() time.Duration { return site.Patience * time.Duration(1+*fleetSize/10_000) }

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// medianOf times n runs.
func medianOf(n int, run func() time.Duration) time.Duration {
	times := make([]time.Duration, n)
	for i := range times {
		times[i] = run()
	}
	return median(times)
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

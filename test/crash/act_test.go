package crash

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// record is what an act did, and what it left.
type record struct {
	points []point
	// built counts the equipment's objects by kind, and launched the act's jobs by template.
	built, launched map[string]int
}

// lull is how long without a change ends an act. No verdict depends on it: if
// it is too short, a point is left out or a comparison is laxer.
const lull = 150 * time.Millisecond

// play runs an act with at most one strike, and holds it to the hardware's counts.
func (r *rig) play(a act, s strike) (_ record, struck bool) {
	launched := r.launched()
	r.process.arm(s)
	a.do(r)
	var seen []point
	r.await("a lull", func() bool {
		var quiet time.Duration
		seen, struck, quiet = r.process.report()
		return struck || quiet > lull
	})
	r.process.arm(strike{})

	boots := a.adds.boots + a.adds.deploys*r.bootsOfADeploy
	want := tally{r.counted.deploys + a.adds.deploys, r.counted.boots + boots, r.counted.wipes + a.adds.wipes}
	before := r.counted
	if r.counted = r.tally(); a.atMost && (struck || r.counted.boots > before.boots) {
		want.boots = min(want.boots, r.counted.boots)
	}
	require.Equal(r.t, want, r.counted, "the back end's own count, since the site began")

	now := r.launched()
	for template, n := range launched {
		now[template] -= n
	}
	maps.DeleteFunc(now, func(_ string, n int) bool { return n == 0 })
	return record{points: seen, launched: now}, struck
}

// compare holds what an act has left against the same act without a fault.
func (r *rig) compare(a act, got, plain record) {
	for _, template := range keys(got.launched, plain.launched) {
		have, want := got.launched[template], plain.launched[template]
		// A reinstall keeps the address, so its translation may be left in place meanwhile.
		if a.name != "reinstall" || !strings.HasSuffix(template, "-nat") || have > 1 {
			require.Equal(r.t, want, have, "jobs of the template %s", template)
		}
	}
	r.awaitNo(func() string {
		built := r.built()
		for _, kind := range keys(built, plain.built) {
			if have, want := built[kind], plain.built[kind]; a.removes && have > want || !a.removes && have < want {
				return fmt.Sprintf("the equipment has %d of %q, and %d without a fault", have, kind, want)
			}
		}
		return ""
	})
}

// leftover names a record that still speaks of a deleted resource.
func (r *rig) leftover() string {
	for _, family := range []string{"claim", "jobs"} {
		for key, value := range eventlog.NewRecords[json.RawMessage](r.Daemon.Log, family).List() {
			for _, kind := range api.Kinds() {
				for _, e := range r.Daemon.Log.Entries(kind) {
					if resource.Deleted(e.Object) && strings.Contains(key+string(*value), e.Object.Head().Metadata.UID) {
						return fmt.Sprintf("the record %s.%s outlives %s: %s", family, key, e.Key, *value)
					}
				}
			}
		}
	}
	return ""
}

func count(kinds []string) map[string]int {
	counts := map[string]int{}
	for _, kind := range kinds {
		counts[kind]++
	}
	return counts
}

func keys(a, b map[string]int) []string {
	return slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
}

// Package histories runs seeded sequences of requests and faults against a
// small model, and shows that the checker catches faults planted on purpose.
package histories

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

var (
	soak    = flag.Duration("soak", 0, "run fresh seeds for this long")
	oneSeed = flag.Uint64("seed", 0, "run only this seed")
)

// fixedSeeds have every sort of operation between them.
var fixedSeeds = []uint64{89, 115}

func TestRandomHistoriesAgreeWithTheModel(t *testing.T) {
	t.Parallel()
	total := &tally{counts: map[string]int{}}
	t.Cleanup(func() { fmt.Println("The random histories had:", total) })
	one := func(seed uint64) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { runHistory(t, seed, total) })
	}
	switch {
	case *oneSeed != 0:
		one(*oneSeed)
	case *soak == 0:
		for _, seed := range fixedSeeds {
			one(seed)
		}
	default:
		var workers sync.WaitGroup
		end := time.Now().Add(*soak)
		// A history spends much of its time waiting for sweeps.
		for range 2 * runtime.GOMAXPROCS(0) {
			workers.Go(func() {
				for time.Now().Before(end) && !t.Failed() {
					one(1 + rand.Uint64N(1e12))
				}
			})
		}
		workers.Wait()
	}
}

func TestFixedSeedsHaveEverySortOfOperation(t *testing.T) {
	seen := map[string]bool{}
	for _, seed := range fixedSeeds {
		for _, op := range generate(seed).ops {
			seen[op.sort] = true
		}
	}
	for _, s := range sorts {
		assert.True(t, seen[s.name], s.name)
	}
}

// tally counts what the histories did.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(what string, n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[what] += n
}

func (t *tally) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var text strings.Builder
	for _, what := range slices.Sorted(maps.Keys(t.counts)) {
		fmt.Fprintf(&text, "\n%8d %s", t.counts[what], what)
	}
	return text.String()
}

// Package crash strikes Metalbus at every step, and kills it at random, and
// checks that nothing is lost or done twice.
package crash

import (
	"bytes"
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/install"
	"github.com/metalbus/metalbus/test/site"
)

var (
	soak     = flag.Bool("soak", false, "strike every point with every fault")
	only     = flag.String("strike", "", "make only the strikes that match this regular expression")
	seed     = flag.Uint64("seed", 1, "picks the sample of strikes")
	patience = flag.Duration("patience", site.Patience, "bounds each wait of a life")
)

const (
	// sampleLives is how many lives a sampled scenario gets.
	sampleLives = 2
	// livesOfASite bounds the log, which the checker reads after each life.
	livesOfASite = 10
	// tries is how often a strike is armed. Services run side by side, so a life
	// can have a few effects fewer than the recorded one.
	tries = 2
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(400) // each restart makes garbage, and little lasts
	os.Exit(site.Main(m))
}

func TestAFaultAtAnyStepLosesAndRepeatsNothing(t *testing.T) { strikeEach(t, drivers) }

func strikeEach(t *testing.T, table []driver) {
	t.Parallel()
	for _, d := range table {
		for _, s := range scenarios {
			if slices.Contains(d.sampled, s.name) || (*soak || *only != "") && slices.Contains(d.scenarios, s.name) {
				t.Run(d.name+"/"+s.name, func(t *testing.T) {
					t.Parallel()
					(&campaign{driver: d, scenario: s, test: t.Name()}).run(t)
				})
			}
		}
	}
}

// campaign is all the strikes at one scenario on one driver. Each life takes
// one strike in each of its acts.
type campaign struct {
	driver   driver
	scenario scenario
	test     string

	// plain and due have an entry for each act.
	plain []record
	due   [][]strike
	armed map[string]int

	points, struck, lives int
	missed                []string
}

func (c *campaign) run(t *testing.T) {
	c.armed = map[string]int{}
	for n := 1; n == 1 || c.pending() && !t.Failed(); n++ {
		t.Run(fmt.Sprint("site-", n), c.onASite)
	}
	t.Logf("%s on %s: %d points, %d strikes in %d lives, %d not reached %q",
		c.scenario.name, c.driver.name, c.points, c.struck, c.lives, len(c.missed), c.missed)
	if *only == "" {
		assert.Positive(t, c.struck)
	}
}

func (c *campaign) pending() bool {
	return !every(c.due, func(strikes []strike) bool { return len(strikes) == 0 })
}

func (c *campaign) onASite(t *testing.T) {
	r := startRig(t, c.driver, c.scenario)
	for _, a := range c.scenario.setUp {
		r.play(a, strike{})
	}
	if c.plain == nil {
		c.record(r)
	}
	for n := 0; n < livesOfASite && c.pending(); n++ {
		c.live(r)
	}
}

// record runs a life without faults, and plans the strikes.
func (c *campaign) record(r *rig) {
	own, wanted := regexp.MustCompile(c.driver.own), regexp.MustCompile(*only)
	for _, a := range c.scenario.acts {
		plain, _ := r.play(a, strike{})
		plain.built = r.built()
		var due []strike
		for _, at := range plain.points {
			if !own.MatchString(at.sort) {
				continue
			}
			c.points++
			for _, f := range faults {
				if s := (strike{f, at}); wanted.MatchString(label(a, s)) {
					due = append(due, s)
				}
			}
		}
		if !*soak && *only == "" {
			due = c.sample(due)
		}
		c.plain, c.due = append(c.plain, plain), append(c.due, due)
	}
	require.Positive(r.t, c.points, "nothing matches %s: the driver's effects are not seen", own)
}

// sample ranks changes by a hash, so that an effect more or less in the record
// does not change the choice. One is the first of its sort, which every life reaches.
func (c *campaign) sample(all []strike) []strike {
	rank := func(s strike) []byte {
		sum := sha256.Sum256(fmt.Append(nil, *seed, c.test, len(c.due), s))
		return sum[:]
	}
	all = slices.DeleteFunc(all, func(s strike) bool { return clocked.MatchString(s.sort) || reads.MatchString(s.sort) })
	slices.SortFunc(all, func(a, b strike) int { return bytes.Compare(rank(a), rank(b)) })
	if i := slices.IndexFunc(all, func(s strike) bool { return s.nth == 1 }); i > 0 {
		all[0], all[i] = all[i], all[0]
	}
	return all[:min(len(all), sampleLives)]
}

func label(a act, s strike) string { return a.name + ": " + s.String() }

func (c *campaign) live(r *rig) {
	var made []string
	r.output.take()
	defer func() {
		if r.t.Failed() {
			r.t.Logf("the services' log:\n%s\n%s", r.output.take(), c.blame(made))
		}
	}()
	c.lives++
	for i, a := range c.scenario.acts {
		var s strike
		if len(c.due[i]) > 0 {
			s, c.due[i] = c.due[i][0], c.due[i][1:]
			made = append(made, label(a, s))
			c.armed[label(a, s)]++
		}
		got, struck := r.play(a, s)
		r.compare(a, got, c.plain[i])
		switch {
		case struck:
			c.struck++
		case s == strike{}:
		case c.armed[label(a, s)] < tries:
			c.due[i] = append(c.due[i], s)
		default:
			c.missed = append(c.missed, label(a, s))
		}
	}
	r.awaitNo(r.leftover)
	site.Check(r.t, filepath.Join(r.Dir, install.ConfigFile), r.Rack.URL)
}

// blame says how to repeat a life.
func (c *campaign) blame(made []string) string {
	var patterns []string
	for _, s := range made {
		patterns = append(patterns, regexp.QuoteMeta(s))
	}
	return fmt.Sprintf("scenario %s on driver %s failed with these strikes: %s\nTo repeat: go test%s ./test/crash -run '^%s$' -strike '^(%s)$'",
		c.scenario.name, c.driver.name, strings.Join(made, "; "), tagFlag, strings.ReplaceAll(c.test, "/", "$/^"), strings.Join(patterns, "|"))
}

// tagFlag is what `go test` needs to build this binary.
var tagFlag string

package crash

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/daemon"
)

// point is the nth effect of one sort in an act, such as the third write to a host.
type point struct {
	sort string
	nth  int
}

// fault is what happens at a point.
type fault string

const (
	crashBefore fault = "crash before"
	crashAfter  fault = "crash after"
	fail        fault = "fail"
	loseAnswer  fault = "lose the answer to"
)

var faults = []fault{crashBefore, crashAfter, fail, loseAnswer}

// strike is one fault at one point.
type strike struct {
	fault fault
	point
}

func (s strike) String() string { return fmt.Sprintf("%s %s #%d", s.fault, s.sort, s.nth) }

// The log's callers cannot tell a write that failed from one whose answer was lost.
var (
	errDead   = errors.New("the process has crashed")
	errFailed = fmt.Errorf("failed on purpose: %w", nats.ErrTimeout)
	errLost   = fmt.Errorf("the answer is lost on purpose: %w", nats.ErrTimeout)
)

var (
	// reads change nothing.
	reads = regexp.MustCompile(` (GET|select|Leases)\b`)
	// clocked effects also come with time alone, so only an act's first is a point.
	clocked = regexp.MustCompile(`record (sweep|report|audit)|store audit|ironic GET /v1/(nodes|ports|portgroups)$|/audit`)
)

// process runs all services, sees each of their effects, and starts them again
// when they have crashed.
type process struct {
	// dir takes the runs' files.
	dir string

	mu     sync.Mutex
	counts map[string]int
	// totals are the counts of all acts.
	totals map[string]int
	seen   []point
	// worked is how much of seen ends with a change. Polling goes on after that.
	worked  int
	changed time.Time
	target  strike
	struck  bool
	// wired is true once simnet has set a host's ports since the last crash.
	wired bool
}

// run is the process from one start to its crash.
type run struct {
	*process
	kill context.CancelFunc
	dead bool
	// closers end the proxies, so that no call of this run lands in the next.
	closers []func()
}

func startProcess(t *testing.T, c *config.Config, logger *zap.Logger) *process {
	p := &process{dir: t.TempDir(), counts: map[string]int{}, totals: map[string]int{}}
	ctx, stop := context.WithCancel(t.Context())
	var runs sync.WaitGroup
	runs.Go(func() {
		for ctx.Err() == nil {
			if !assert.NoError(t, p.serve(ctx, c, logger), "the process has ended by itself") {
				return
			}
		}
	})
	t.Cleanup(func() { stop(); runs.Wait() })
	return p
}

func (p *process) serve(ctx context.Context, c *config.Config, logger *zap.Logger) error {
	ctx, kill := context.WithCancel(ctx)
	defer kill()
	r := &run{process: p, kill: kill}
	defer func() {
		for _, closer := range r.closers {
			closer()
		}
	}()
	c, err := r.reroute(*c)
	if err != nil {
		return err
	}
	hooks := daemon.Hooks{LeaseIdentity: "crashing", Adapt: r.watchCalls, Around: func(subject string, write func() error) error {
		return r.effect(sortOfWrite(subject), write)
	}}
	return daemon.Serve(ctx, daemon.Options{Config: c, Logger: logger, Hooks: hooks}, daemon.Services())
}

// arm starts the count again, with a strike or with the zero one.
func (p *process) arm(target strike) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.counts, p.seen, p.worked, p.changed, p.target, p.struck = map[string]int{}, nil, 0, time.Now(), target, false
}

func (p *process) report() (seen []point, struck bool, quiet time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.seen[:p.worked], p.struck, time.Since(p.changed)
}

func (p *process) hasWired() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.wired
}

// total counts the effects ever whose sort ends in one of the suffixes.
func (p *process) total(suffixes ...string) (n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for sort, count := range p.totals {
		for _, suffix := range suffixes {
			if strings.HasSuffix(sort, suffix) {
				n += count
			}
		}
	}
	return n
}

// effect counts only effects that succeed, so that a lost race for a subject
// does not shift the points.
func (r *run) effect(sort string, do func() error) error {
	if err := r.before(sort); err != nil {
		return err
	}
	if err := do(); err != nil {
		return err
	}
	return r.after(sort)
}

func (r *run) before(sort string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.strikeAt(point{sort, r.counts[sort] + 1}, crashBefore, fail, errFailed)
}

func (r *run) after(sort string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.counts[sort]++
	r.totals[sort]++
	at, timed := point{sort, r.counts[sort]}, clocked.MatchString(sort)
	if !timed || at.nth == 1 {
		r.seen = append(r.seen, at)
	}
	if !timed && !reads.MatchString(sort) {
		r.worked, r.changed = len(r.seen), time.Now()
	}
	return r.strikeAt(at, crashAfter, loseAnswer, errLost)
}

// strikeAt needs the lock. Two effects at once can step over a number.
func (r *run) strikeAt(at point, crash, spoil fault, spoilt error) error {
	switch {
	case r.dead:
		return errDead
	case r.struck || r.target.sort != at.sort || at.nth < r.target.nth:
	case r.target.fault == crash:
		r.struck, r.dead, r.wired = true, true, false
		r.kill()
		return errDead
	case r.target.fault == spoil:
		r.struck = true
		return spoilt
	}
	return nil
}

func sortOfWrite(subject string) string {
	tokens := strings.Split(subject, ".")
	switch tokens[1] {
	case "events":
		return "log " + tokens[3]
	case "internal":
		return "record " + tokens[2]
	}
	return "store " + tokens[1]
}

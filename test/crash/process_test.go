package crash

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/internal/daemon"
	"github.com/metalbus/metalbus/internal/sim/control"
	"github.com/metalbus/metalbus/test/site"
)

// point is the nth effect of one sort, such as the third write to a host.
type point struct {
	sort string
	nth  int
}

// fault is what happens at a point.
type fault string

const (
	crashBefore fault = "crash before"
	crashAfter  fault = "crash after"
)

var errDead = errors.New("the process has crashed")

// process runs all services, sees each of their effects, and starts them again
// when they have crashed.
type process struct {
	mu     sync.Mutex
	counts map[string]int
	seen   []point
	target point
	fault  fault
	struck bool
	dead   bool
	kill   context.CancelFunc
}

func startProcess(t *testing.T, s *site.Site) *process {
	p := &process{counts: map[string]int{}}
	s.Rack.Intercept(p.intercept)
	ctx, stop := context.WithCancel(t.Context())
	var lives sync.WaitGroup
	lives.Go(func() {
		for ctx.Err() == nil {
			life, kill := context.WithCancel(ctx)
			p.mu.Lock()
			p.dead, p.kill = false, kill
			p.mu.Unlock()
			hooks := daemon.Hooks{LeaseIdentity: "crashing", Around: func(subject string, write func() error) error {
				return p.effect(sortOfWrite(subject), write)
			}}
			assert.NoError(t, daemon.Serve(life, daemon.Options{Config: s.Config, Hooks: hooks}, daemon.Services()))
			kill()
		}
	})
	t.Cleanup(func() { stop(); lives.Wait(); s.Rack.Intercept(nil) })
	return p
}

// arm starts the count again, with a fault at one point.
func (p *process) arm(target point, f fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.counts, p.seen, p.target, p.fault, p.struck = map[string]int{}, nil, target, f, false
}

func (p *process) report() (seen []point, struck bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.seen, p.struck
}

// strike is called with mu held.
func (p *process) strike(at point, f fault) bool {
	if p.struck || p.target != at || p.fault != f {
		return false
	}
	p.struck, p.dead = true, true
	p.kill()
	return true
}

// effect counts only effects that succeed, so that a lost race for a subject
// does not shift the points.
func (p *process) effect(sort string, do func() error) error {
	p.mu.Lock()
	stopped := p.dead || p.strike(point{sort, p.counts[sort] + 1}, crashBefore)
	p.mu.Unlock()
	if stopped {
		return errDead
	}
	if err := do(); err != nil || sort == "" {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.counts[sort]++
	at := point{sort, p.counts[sort]}
	p.seen = append(p.seen, at)
	if p.strike(at, crashAfter) || p.dead {
		return errDead
	}
	return nil
}

func sortOfWrite(subject string) string {
	tokens := strings.Split(subject, ".")
	switch tokens[1] {
	case "events":
		return "write " + tokens[3]
	case "internal":
		if tokens[2] == "sweep" || tokens[2] == "report" {
			return "" // by the clock, and no part of a life cycle
		}
		return "write record " + tokens[2]
	}
	return "write " + tokens[1]
}

var anyUUID = regexp.MustCompile(`[0-9a-f-]{36}`)

func (p *process) intercept(w http.ResponseWriter, r *http.Request, next http.Handler) {
	if r.URL.Path == control.LeasesPath {
		next.ServeHTTP(w, r)
		return
	}
	sort := fmt.Sprint(r.Method, " ", anyUUID.ReplaceAllString(r.URL.Path, "NODE"))
	if r.Method == http.MethodGet && !strings.Contains(sort, "NODE") || r.URL.Path == string(control.Audit) {
		sort = "" // lists are read by the clock
	}
	answer := httptest.NewRecorder()
	if p.effect(sort, func() error { next.ServeHTTP(answer, r); return nil }) != nil {
		panic(http.ErrAbortHandler)
	}
	w.Header().Set("Content-Type", answer.Header().Get("Content-Type"))
	w.WriteHeader(answer.Code)
	_, _ = w.Write(answer.Body.Bytes()) // the caller may have crashed meanwhile
}

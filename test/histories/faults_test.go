package histories

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/daemon"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/sim/control"
	"github.com/metalbus/metalbus/test/site"
)

// effect is a sort of thing that the services do to the world.
type effect string

const (
	logWrite effect = "write to the log"
	rackCall effect = "call to the rack"
	rackRead effect = "read of the rack"
)

// blow is what a fault does to an effect.
type blow string

const (
	crashBefore blow = "crash before"
	crashAfter  blow = "crash after"
	failure     blow = "fail"
	lostAnswer  blow = "lose the answer of"
)

// fault strikes the nth effect of its sort from when it is armed.
type fault struct {
	blow   blow
	effect effect
	nth    int
}

func (f fault) String() string { return fmt.Sprintf("%s %s number %d", f.blow, f.effect, f.nth) }

var (
	errFailed = errors.New("a planned failure")
	errNoWord = errors.New("no answer came")
)

// layout gives the services of each process. Each process has a view of its own.
type layout [][]string

// stage runs the services, strikes their effects, and starts a process again
// when it has crashed.
type stage struct {
	total *tally
	// sweeps is a clock that slows down with the services. swept tells of each.
	sweeps atomic.Int64
	swept  reconcile.Signal
	// processOf goes by the service's name.
	processOf map[string]*process

	mu    sync.Mutex
	armed []*fault
	calm  bool
}

type process struct {
	life context.Context
	kill context.CancelFunc
}

func startStage(t *testing.T, s *site.Site, l layout, logger *zap.Logger, total *tally) *stage {
	st := &stage{total: total, swept: reconcile.NewSignal(), processOf: map[string]*process{}}
	ctx, stop := context.WithCancel(context.Background())
	for _, services := range l {
		p := &process{}
		st.begin(ctx, p)
		for _, name := range services {
			st.processOf[name] = p
		}
	}
	s.Rack.Intercept(st.intercept)
	var lives sync.WaitGroup
	for _, services := range l {
		p := st.processOf[services[0]]
		opts := daemon.Options{Config: s.Config, Logger: logger, Hooks: daemon.Hooks{
			LeaseIdentity: "crashing",
			Around:        func(_ string, write func() error) error { return st.do(p, logWrite, write) },
			Adapt: func(name string, env *service.Env) {
				if name == service.HealthWatcher {
					env.Hosts = sweepCounter{env.Hosts, st}
				}
			},
		}}
		lives.Go(func() {
			for ctx.Err() == nil && assert.NoError(t, daemon.Serve(p.life, opts, services)) {
				st.begin(ctx, p)
			}
		})
	}
	t.Cleanup(func() { stop(); lives.Wait(); s.Rack.Intercept(nil) })
	return st
}

func (st *stage) begin(ctx context.Context, p *process) {
	st.mu.Lock()
	defer st.mu.Unlock()
	p.life, p.kill = context.WithCancel(ctx)
}

type sweepCounter struct {
	backend.Driver
	*stage
}

func (c sweepCounter) Health(ctx context.Context) (map[string]backend.Health, error) {
	health, err := c.Driver.Health(ctx)
	if err == nil {
		c.sweeps.Add(1)
		c.swept.Raise()
	}
	return health, err
}

func (st *stage) arm(f fault) {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.armed, st.calm = append(st.armed, &f), false
}

// disarm lets every call through, since the test's own cannot be told from the services'.
func (st *stage) disarm() {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.armed, st.calm = nil, true
}

// next counts one effect, and returns the blow that is due, if any.
func (st *stage) next(p *process, e effect) (due blow, life context.Context, kill func()) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.calm {
		return "", context.Background(), nil
	}
	st.armed = slices.DeleteFunc(st.armed, func(f *fault) bool {
		if f.effect != e || due != "" || p.life.Err() != nil {
			return false
		}
		if f.nth--; f.nth == 0 {
			due = f.blow
			st.total.add("faults", 1)
			st.total.add("faults: "+string(due)+" a "+string(e), 1)
		}
		return f.nth == 0
	})
	return due, p.life, p.kill
}

func (st *stage) do(p *process, e effect, act func() error) error {
	due, life, kill := st.next(p, e)
	if due == crashBefore {
		kill()
	}
	if life.Err() != nil {
		return errNoWord
	}
	if due == failure {
		return errFailed
	}
	err := act()
	if due == crashAfter {
		kill()
	}
	if due == lostAnswer || life.Err() != nil {
		return errNoWord
	}
	return err
}

func (st *stage) intercept(w http.ResponseWriter, r *http.Request, next http.Handler) {
	if r.URL.Path == control.LeasesPath {
		next.ServeHTTP(w, r)
		return
	}
	p, e := st.processOf[service.Provisioning], rackCall
	if strings.HasPrefix(r.URL.Path, control.Prefix) {
		p = st.processOf[service.Networking]
	}
	if r.Method == http.MethodGet || r.URL.Path == string(control.Audit) {
		e = rackRead
	}
	answer := httptest.NewRecorder()
	switch err := st.do(p, e, func() error { next.ServeHTTP(answer, r); return nil }); {
	case errors.Is(err, errFailed):
		http.Error(w, err.Error(), http.StatusInternalServerError)
	case err != nil:
		panic(http.ErrAbortHandler)
	default:
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		_, _ = w.Write(answer.Body.Bytes()) // the caller may have crashed meanwhile
	}
}

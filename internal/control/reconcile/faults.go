package reconcile

import (
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
)

// A step's first faults are logged, and then one in each interval: an outage
// fails every resource for one cause.
const (
	faultBurst    = 3
	faultInterval = time.Minute
)

// faults logs when a loop's faults start and end, within bounds.
type faults struct {
	logger *zap.Logger

	mu    sync.Mutex
	open  map[resource.Key]fault
	steps map[string]*stepFaults
}

type fault struct {
	step   string
	logged bool
}

type stepFaults struct {
	starts, summaries *rate.Limiter
	failing, unlogged int
}

func newFaults(logger *zap.Logger) *faults {
	return &faults{logger: logger, open: map[resource.Key]fault{}, steps: map[string]*stepFaults{}}
}

func (f *faults) count() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.open)
}

// note takes the end of a pass, whose err is nil if it met no fault.
func (f *faults) note(entry *eventlog.Entry, step string, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	was, failing := f.open[entry.Key]
	if failing && (err == nil || was.step != step) {
		f.end(entry, was)
		failing = false
	}
	if err != nil && !failing {
		f.start(entry, step, err)
	}
}

func (f *faults) start(entry *eventlog.Entry, step string, err error) {
	s := f.steps[step]
	if s == nil {
		every := rate.Every(faultInterval)
		s = &stepFaults{starts: rate.NewLimiter(every, faultBurst), summaries: rate.NewLimiter(every, 1)}
		f.steps[step] = s
	}
	s.failing++
	logged := s.starts.Allow()
	f.open[entry.Key] = fault{step: step, logged: logged}
	if logged {
		f.about(entry, step).Warn("a step failed and will be retried", zap.Int("failing", s.failing), zap.Error(err))
	} else {
		s.unlogged++
	}
}

func (f *faults) end(entry *eventlog.Entry, was fault) {
	delete(f.open, entry.Key)
	if was.logged {
		f.about(entry, was.step).Info("the fault has ended")
	}
	s := f.steps[was.step]
	if s.failing--; s.failing == 0 && s.unlogged > 0 && s.summaries.Allow() {
		f.logger.Info("the step fails for no resource any more",
			zap.String("kind", entry.Key.Kind), zap.String("step", was.step), zap.Int("unlogged", s.unlogged))
		s.unlogged = 0
	}
}

func (f *faults) about(entry *eventlog.Entry, step string) *zap.Logger {
	return f.logger.With(zap.Stringer("resource", entry.Key), zap.String("correlationid", entry.Cause.CorrelationID), zap.String("step", step))
}

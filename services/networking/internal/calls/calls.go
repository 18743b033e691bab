// Package calls remembers the last call made for each thing on the fabric, so
// that a pass that changes nothing costs nothing and a sweep can repeat them all.
package calls

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
)

// Stage orders a sweep, which builds each thing after what it stands on.
type Stage int

// The values of Stage.
const (
	Network Stage = iota
	Subnet
	Group
	Translation
	Host
	stages
)

// sweepWidth keeps a sweep from crowding out the calls that someone waits for.
const sweepWidth = 8

// Call is one wanted result on the fabric.
type Call struct {
	// For is the resource that makes the call, and is woken if a repeat fails.
	For   resource.Key
	Stage Stage
	// Want is all that Do sends, for comparison with the last call.
	Want any
	Do   func(context.Context) error
}

// Options configure New.
type Options struct {
	Log     *eventlog.Log
	Wake    func(resource.Key)
	Timeout time.Duration
	// CheckLease must succeed just before each call.
	CheckLease func() error
	// Count, if set, is told how each call ended.
	Count func(error)
}

// Memory lets one call run for a resource at a time.
type Memory struct {
	opts Options

	mu    sync.Mutex
	slots map[resource.Key]*slot
}

type slot struct {
	// running is held during a call, and guards good.
	running sync.Mutex
	good    *Call // the last call, if it succeeded
	tried   bool  // guarded by Memory.mu
}

// New returns a memory of no calls.
func New(opts Options) *Memory { return &Memory{opts: opts, slots: map[resource.Key]*slot{}} }

// triedTopic fires after each call for the resource.
type triedTopic resource.Key

// Ensure makes the call, unless the last one was the same and succeeded.
func (m *Memory) Ensure(ctx context.Context, c Call) error {
	m.mu.Lock()
	s := m.slots[c.For]
	if s == nil {
		s = &slot{}
		m.slots[c.For] = s
	}
	m.mu.Unlock()

	s.running.Lock()
	defer s.running.Unlock()
	if s.good != nil && reflect.DeepEqual(s.good.Want, c.Want) {
		return nil
	}
	s.good = nil
	err := m.Once(ctx, c.Do)
	if err == nil {
		s.good = &c
	}
	m.mu.Lock()
	s.tried = true
	m.mu.Unlock()
	m.opts.Log.Fire(triedTopic(c.For))
	return err
}

// Once makes a call that is not remembered.
func (m *Memory) Once(ctx context.Context, do func(context.Context) error) error {
	if err := m.opts.CheckLease(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, m.opts.Timeout)
	defer cancel()
	err := do(ctx)
	if m.opts.Count != nil {
		m.opts.Count(err)
	}
	return err
}

// Forget returns once the resource's call is not running and will not be repeated.
func (m *Memory) Forget(key resource.Key) {
	m.mu.Lock()
	s := m.slots[key]
	delete(m.slots, key)
	m.mu.Unlock()
	if s != nil {
		s.running.Lock()
		defer s.running.Unlock()
		s.good = nil
	}
}

// Tried reports whether this process has made a call for base. If not, r is
// woken when it has. That is how a rebooted gateway is built from the bottom up.
func (m *Memory) Tried(r *eventlog.Reader, base resource.Key) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s := m.slots[base]; s != nil && s.tried {
		return true
	}
	r.Await(triedTopic(base))
	return false
}

// Sweep repeats each remembered call that is still wanted. One that fails is
// left to its resource, which retries and reports it.
func (m *Memory) Sweep(ctx context.Context, wanted func(resource.Key) bool) {
	m.mu.Lock()
	slots := slices.Collect(maps.Values(m.slots))
	m.mu.Unlock()
	for stage := range stages {
		var group errgroup.Group
		group.SetLimit(sweepWidth)
		for _, s := range slots {
			group.Go(func() error { m.repeat(ctx, s, stage, wanted); return nil })
		}
		_ = group.Wait()
	}
}

func (m *Memory) repeat(ctx context.Context, s *slot, stage Stage, wanted func(resource.Key) bool) {
	if ctx.Err() != nil || !s.running.TryLock() {
		return
	}
	defer s.running.Unlock()
	c := s.good
	if c != nil && c.Stage == stage && wanted(c.For) && m.Once(ctx, c.Do) != nil {
		s.good = nil
		m.opts.Wake(c.For)
	}
}

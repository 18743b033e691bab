package ironicapi

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/sim/store"
)

// advance runs n's steps until one has to take time or is held.
func (s *Server) advance(n *row) {
	n.stepTimer = nil
	for len(n.Steps) > 0 {
		st := steps[n.Steps[len(n.Steps)-1]]
		s.enter(n, st)
		if st.waits && !s.callsBack(n) || s.held(n, st) {
			return
		}
		if s.opts.Step > 0 {
			s.after(s.opts.Step, &n.stepTimer, func() {
				if !s.held(n, st) {
					s.complete(n, st)
					s.advance(n)
				}
			})
			return
		}
		s.complete(n, st)
	}
	s.observe(n)
}

func (s *Server) enter(n *row, st step) {
	changes := record{"reservation": conductor}
	if st.waits {
		changes["reservation"] = nil
	}
	if st.state != "" && st.state != n.state() {
		changes["provision_state"], changes["provision_updated_at"] = st.state, s.now()
	}
	s.set(n, changes)
}

func (s *Server) complete(n *row, st step) {
	n.Steps = n.Steps[:len(n.Steps)-1]
	s.set(n, record{"reservation": nil})
	if next := st.run(s, n); next != "" {
		n.Steps = append(n.Steps, next)
	}
}

// after runs work later, unless slot has been cleared or reused by then.
func (s *Server) after(delay time.Duration, slot **time.Timer, work func()) {
	var timer *time.Timer
	timer = time.AfterFunc(delay, func() {
		s.change(func() {
			if *slot == timer {
				*slot = nil
				work()
			}
		})
	})
	*slot = timer
}

// change makes a change that no caller waits for.
func (s *Server) change(work func()) {
	err := s.opts.DB.Update(func() error { work(); return nil })
	if err != nil && !errors.Is(err, store.ErrClosed) {
		s.opts.Logger.Error("the simulated Ironic cannot save its work", zap.Error(err))
	}
}

// settle ends a transition in a stable state.
func (s *Server) settle(n *row, state string) {
	s.set(n, record{"provision_state": state, "target_provision_state": nil, "provision_updated_at": s.now()})
}

// fail ends a transition badly. Its target stays set, unless state is a stable one.
func (s *Server) fail(n *row, state, format string, args ...any) {
	target := n.Fields["target_provision_state"]
	s.settle(n, state)
	if state == deployFailed || state == cleanFailed || state == inspectFailed {
		s.set(n, record{"target_provision_state": target})
	}
	s.complain(n, format, args...)
}

func (s *Server) complain(n *row, format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	s.note(n, "ERROR", text)
	s.set(n, record{"last_error": text})
	n.syncTimer = nil // a new error gets the whole delay
	s.syncLater(n)
}

// Stage is a point at which a test can stop a host.
type Stage string

// The values of Stage.
const (
	// Deploying has the node locked in deploying.
	Deploying Stage = "deploying"
	// MidDeploy rests in wait call-back, and MidWipe in clean wait.
	MidDeploy Stage = "deploy"
	MidWipe   Stage = "wipe"
	// MidInspection rests in inspect wait.
	MidInspection Stage = "inspection"
	// MidPower has the node locked, with target_power_state set.
	MidPower Stage = "power"
)

type holdKey struct {
	host  string
	stage Stage
}

type hold struct {
	reached func()
	// stopped is the node that waits for the release.
	stopped *row
}

// Hold stops a host whenever it comes to stage, until release is called.
// reached is closed when it first does.
func (s *Server) Hold(host string, stage Stage) (reached <-chan struct{}, release func()) {
	key, arrival := holdKey{host, stage}, make(chan struct{})
	h := &hold{reached: sync.OnceFunc(func() { close(arrival) })}
	s.change(func() { s.holds[key] = h })
	return arrival, sync.OnceFunc(func() {
		s.change(func() {
			if s.holds[key] == h {
				delete(s.holds, key)
			}
			if h.stopped != nil && len(h.stopped.Steps) > 0 {
				s.advance(h.stopped)
			}
		})
	})
}

func (s *Server) held(n *row, st step) bool {
	h := s.holds[holdKey{systemID(n), st.stage}]
	if h != nil {
		h.stopped = n
		h.reached()
	}
	return h != nil
}

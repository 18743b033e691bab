package reconcile

import (
	"fmt"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
)

type ending int

const (
	endNext ending = iota
	endDone
	endAgain
	endPaused
	endWaiting
	endRetry
	endStalled
)

// Result is how a step ended. Whatever the step changed in its resource is
// saved with it, in one event.
type Result struct {
	ending          ending
	reason, message string
	err             error
	what            events.What
	phase           api.Phase
	after           time.Duration
	brief           bool
}

// Next goes on to the next step, and leaves the step's condition as it is.
func Next() Result { return Result{} }

// Done makes the step's condition true, and goes on to the next step.
func Done(reason, format string, args ...any) Result {
	return Result{ending: endDone, reason: reason, message: fmt.Sprintf(format, args...)}
}

// Again starts the table from the top once the step's changes are saved. It
// is how an intent is recorded before the act. The step must have changed
// something, or it would run for ever.
func Again() Result { return Result{ending: endAgain} }

// Pause stops until the next wake-up, and reports nothing. It is for a wait
// that is not worth an event.
func Pause() Result { return Result{ending: endPaused} }

// Waiting makes the step's condition false, and stops until the next wake-up.
func Waiting(reason, format string, args ...any) Result {
	return Result{ending: endWaiting, reason: reason, message: fmt.Sprintf(format, args...)}
}

// Retry is Waiting with back-off. Tenants see the message; err is only logged.
func Retry(err error, reason, format string, args ...any) Result {
	return Result{ending: endRetry, err: err, reason: reason, message: fmt.Sprintf(format, args...)}
}

// Error is Retry for a fault of Metalbus's own, such as a failed write to the
// log. It changes no condition and saves nothing.
func Error(err error) Result { return Result{ending: endRetry, err: err} }

// Stalled is Waiting for a state that only a user's change can end. It fails
// the resource, if the loop is the one that summarises it.
func Stalled(reason, format string, args ...any) Result {
	return Result{ending: endStalled, reason: reason, message: fmt.Sprintf(format, args...)}
}

// As names the event that saves the result. The default is events.Progressed.
func (r Result) As(what events.What) Result {
	r.what = what
	return r
}

// In says that a wait leaves the instance Stopped or Unavailable, which nothing else in it shows.
func (r Result) In(phase api.Phase) Result {
	r.phase = phase
	return r
}

// After wakes the resource after d at the latest.
func (r Result) After(d time.Duration) Result {
	r.after = max(d, time.Millisecond)
	return r
}

// Briefly is how long a wait that is Brief goes unreported.
const Briefly = 250 * time.Millisecond

// Brief marks a wait that is often over at once. It is reported only if it lasts.
func (r Result) Brief() Result {
	r.brief = r.ending == endWaiting
	return r
}

func (r Result) stops() bool { return r.ending >= endPaused }

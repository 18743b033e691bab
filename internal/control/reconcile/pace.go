package reconcile

import (
	"cmp"
	"time"
)

// Pace keeps a sweep of a back end to a tenth of the time, however large the fleet.
type Pace struct{ tookBefore time.Duration }

// After gives the pause that follows a sweep. It goes by the quicker of the last
// two, so that one stall does not leave the fleet unwatched for nine times as long.
func (p *Pace) After(took, interval time.Duration) time.Duration {
	usual := min(took, cmp.Or(p.tookBefore, took))
	p.tookBefore = took
	return max(interval-took, 9*usual)
}

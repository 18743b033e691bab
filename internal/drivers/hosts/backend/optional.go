package backend

import (
	"context"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
)

// Each interface here has a function that callers use, which says what happens
// on a back end without it. Wrapping a Driver in another type would hide them.

// Examiner knows what can be wrong with its back end.
type Examiner interface {
	// namedRoots has the ids of the hosts whose root disk a rootDevice names.
	Examine(ctx context.Context, namedRoots map[string]bool) []events.Finding
}

// Examine finds nothing unless d is an Examiner.
func Examine(ctx context.Context, d Driver, namedRoots map[string]bool) []events.Finding {
	if e, ok := d.(Examiner); ok {
		return e.Examine(ctx, namedRoots)
	}
	return nil
}

// Restarter tells a restart from a stop.
type Restarter interface {
	// HoldOff cuts the power as the first half of a restart, which the next SetPower ends.
	HoldOff(ctx context.Context, id string, owner api.Owner) (done bool, err error)
}

// HoldOff simply powers off unless p is a Restarter.
func HoldOff(ctx context.Context, p Power, id string, owner api.Owner) (done bool, err error) {
	if r, ok := p.(Restarter); ok {
		return r.HoldOff(ctx, id, owner)
	}
	return p.SetPower(ctx, id, owner, api.PowerOff)
}

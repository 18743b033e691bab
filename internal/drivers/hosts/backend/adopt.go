package backend

import (
	"context"

	"github.com/metalbus/metalbus/pkg/api"
)

// AdoptedSerial is the serial of the deploy that an adopted system counts as.
const AdoptedSerial = 1

// Adopter takes over hosts that are in use.
type Adopter interface {
	// Adopt stamps a host that holds a system, be it someone else's or that of an
	// earlier owner in the same tenant. It touches neither power nor disks.
	// Afterwards the host is as after a Deploy with AdoptedSerial. A host that
	// Metalbus could not look after gives a *Failure.
	Adopt(ctx context.Context, id string, owner api.Owner) (done bool, err error)
}

// Adopt fails unless d is an Adopter.
func Adopt(ctx context.Context, d Driver, id string, owner api.Owner) (done bool, err error) {
	if a, ok := d.(Adopter); ok {
		return a.Adopt(ctx, id, owner)
	}
	return false, Unadoptable("the back end " + d.Name() + " cannot adopt hosts")
}

// Unadoptable is Adopt's refusal.
func Unadoptable(why string) *Failure { return &Failure{Cause: why, Detail: why, Untouched: true} }

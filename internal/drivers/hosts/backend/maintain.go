package backend

import "context"

// Maintainer is a back end that would undo what a technician does to a host's power.
type Maintainer interface {
	// SetMaintenance makes the back end leave the host alone, or look after it again.
	// It changes only a host that is free or stamped, and never ends a maintenance
	// that someone else has set.
	SetMaintenance(ctx context.Context, id string, on bool) error
}

// SetMaintenance has nothing to do unless d is a Maintainer.
func SetMaintenance(ctx context.Context, d Driver, id string, on bool) error {
	if m, ok := d.(Maintainer); ok {
		return m.SetMaintenance(ctx, id, on)
	}
	return nil
}

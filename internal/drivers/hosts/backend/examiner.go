package backend

import (
	"context"

	"github.com/metalbus/metalbus/events"
)

// Examiner is a Driver that knows what can be wrong with its back end.
type Examiner interface {
	Examine(ctx context.Context) []events.Finding
}

// Examine asks a driver that is an Examiner.
func Examine(ctx context.Context, d Driver) []events.Finding {
	if e, ok := d.(Examiner); ok {
		return e.Examine(ctx)
	}
	return nil
}

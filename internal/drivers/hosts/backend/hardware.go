package backend

import (
	"context"
	"errors"
	"time"

	"github.com/metalbus/metalbus/pkg/api"
)

// HardwareSource keeps what inspections have found.
type HardwareSource interface {
	// Hardware gives the result of the host's last inspection and when that ended, or ErrNoHardware.
	Hardware(ctx context.Context, id string) (api.Parts, time.Time, error)
}

// ErrNoHardware is for a host that was never inspected, or a back end that keeps no results.
var ErrNoHardware = errors.New("the back end has no inspection data for the host")

// Hardware gives ErrNoHardware unless d is a HardwareSource.
func Hardware(ctx context.Context, d Driver, id string) (api.Parts, time.Time, error) {
	if source, ok := d.(HardwareSource); ok {
		return source.Hardware(ctx, id)
	}
	return api.Parts{}, time.Time{}, ErrNoHardware
}

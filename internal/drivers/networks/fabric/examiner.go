package fabric

import (
	"context"

	"github.com/metalbus/metalbus/events"
)

// Examiner is a manager that can tell what is wrong with its equipment.
type Examiner interface {
	// Examine changes nothing that carries traffic. A finding's Subject is a part of the
	// equipment, or empty for the whole. An error means that the equipment does not answer.
	Examine(ctx context.Context) ([]events.Finding, error)
}

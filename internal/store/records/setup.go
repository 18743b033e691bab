package records

import (
	"context"
	"time"

	"github.com/metalbus/metalbus/internal/store/eventlog"
)

type setupStep struct {
	DoneAt time.Time `json:"doneAt"`
}

// Once runs do unless the log says that the step of that name is done, so what
// the operator later removes stays removed. do must be safe to repeat.
func Once(ctx context.Context, log *eventlog.Log, step string, do func() error) error {
	steps := eventlog.NewRecords[setupStep](log, "setup")
	if steps.Get(step) != nil {
		return nil
	}
	if err := do(); err != nil {
		return err
	}
	return steps.Update(ctx, step, func(*setupStep) (*setupStep, error) { return &setupStep{DoneAt: time.Now().UTC()}, nil })
}

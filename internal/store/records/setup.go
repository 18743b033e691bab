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
	if Done(log, step) {
		return nil
	}
	if err := do(); err != nil {
		return err
	}
	return setupSteps(log).Update(ctx, step, func(*setupStep) (*setupStep, error) { return &setupStep{DoneAt: time.Now().UTC()}, nil })
}

// Done reports whether Once has finished the step, as far as the view knows.
func Done(log *eventlog.Log, step string) bool { return setupSteps(log).Get(step) != nil }

func setupSteps(log *eventlog.Log) eventlog.Records[setupStep] {
	return eventlog.NewRecords[setupStep](log, "setup")
}

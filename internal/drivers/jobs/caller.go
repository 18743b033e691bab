package jobs

import (
	"context"
	"errors"
	"slices"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// Caller is who a job runs for. It travels in the context, past drivers that
// know nothing of resources. Either field may be nil.
type Caller struct {
	// Report is told when a job starts and ends, at least once each.
	Report func(context.Context, api.Job) error
	// Superseded ends the wait for an Apply, which is left running.
	Superseded func() bool
}

// ErrSuperseded means that the caller now wants something else.
var ErrSuperseded = errors.New("the job is no longer wanted")

type callerKey struct{}

// For returns a context whose jobs run for c.
func For(ctx context.Context, c Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, c)
}

func callerOf(ctx context.Context) Caller {
	c, _ := ctx.Value(callerKey{}).(Caller)
	return c
}

// Show puts a job into the status of the resource with that uid, if it still exists.
// It is the only writer of status.jobs.
func Show(ctx context.Context, log *eventlog.Log, key resource.Key, uid string, job api.Job) error {
	_, err := log.Declare(eventlog.Writes{Fields: []string{"status.jobs"}}).Commit(ctx, key, func(prev *eventlog.Entry) (api.Object, events.What, error) {
		if !prev.Exists() || prev.Object.Head().Metadata.UID != uid {
			return nil, "", nil
		}
		o := prev.Copy()
		o.Common().Jobs = withJob(o.Common().Jobs, job)
		return o, events.Progressed, nil
	})
	return err
}

const historyLength = 10

func withJob(history []api.Job, job api.Job) []api.Job {
	if i := slices.IndexFunc(history, func(j api.Job) bool { return j.ID == job.ID && j.InputsHash == job.InputsHash }); i >= 0 {
		history[i] = job
		return history
	}
	history = append(history, job)
	return history[max(0, len(history)-historyLength):]
}

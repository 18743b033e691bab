package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// Intent is what a job means for the one before it.
type Intent string

// The values of Intent.
const (
	// Apply waits for a running job.
	Apply Intent = ""
	// Withdraw cancels a running Apply, and waits for its end.
	Withdraw Intent = "Withdraw"
	// Remove is a last Withdraw. It is given the inputs of the job before it,
	// and is not launched if there was none.
	Remove Intent = "Remove"
)

// Job is a wanted result.
type Job struct {
	Key      Key
	Template string
	Intent   Intent
	// Inputs are encoded as JSON. They hold no secret.
	Inputs any
	// Confirms is true if the playbook must publish its token as DoneArtifact.
	// Ansible succeeds also when no host matched.
	Confirms bool
}

// Options configure New.
type Options struct {
	Runner Runner
	Config config.Jobs
	Log    *eventlog.Log
	// CheckLease must succeed just before each launch.
	CheckLease func() error
}

// Tracker runs jobs. Calls with different keys may run at once.
type Tracker struct {
	opts    Options
	records eventlog.Records[record]
	queries sync.Map // *query by Key
}

// User is a driver that may run jobs.
type User interface {
	// UseJobs is called before any other method. t is nil if no runner is configured.
	UseJobs(manager string, t *Tracker) error
	// Actions lists those whose templates it launches. It needs no Tracker.
	Actions() []string
}

// ErrNoRunner is what a User says to a nil Tracker.
var ErrNoRunner = errors.New("it runs jobs, so set jobs.driver")

// New contacts nothing.
func New(opts Options) (*Tracker, error) {
	for _, action := range slices.Sorted(maps.Keys(opts.Config.Templates)) {
		if !slices.Contains(Actions, action) {
			return nil, fmt.Errorf("jobs.templates: %q is unknown (there are: %s)", action, strings.Join(Actions, ", "))
		}
		if opts.Config.Templates[action] == "" {
			return nil, fmt.Errorf("jobs.templates.%s: must not be empty", action)
		}
	}
	return &Tracker{opts: opts, records: eventlog.NewRecords[record](opts.Log, "jobs")}, nil
}

// PollInterval is the pause between calls of Advance or Stop.
func (t *Tracker) PollInterval() time.Duration { return time.Duration(t.opts.Config.PollInterval) }

// Check says why a template could not be launched. It launches nothing, and needs no log.
func (t *Tracker) Check(ctx context.Context, template string) error {
	_, err := t.opts.Runner.Resolve(ctx, template)
	return err
}

// Run returns once the job has succeeded, now or earlier, or with a *Failure
// while it backs off. If ctx ends, the job runs on, and a later call adopts it.
func (t *Tracker) Run(ctx context.Context, job Job) error {
	return t.await(ctx, func() (bool, error) {
		done, err := t.Advance(ctx, job)
		if superseded := callerOf(ctx).Superseded; !done && err == nil && job.Intent == Apply && superseded != nil && superseded() {
			return false, ErrSuperseded
		}
		return done, err
	})
}

func (t *Tracker) await(ctx context.Context, advance func() (bool, error)) error {
	for pause := 10 * time.Millisecond; ctx.Err() == nil; pause = min(pause*3/2, t.PollInterval()) {
		if done, err := advance(); done || err != nil {
			return err
		}
		reconcile.Sleep(ctx, pause)
	}
	return ctx.Err()
}

// Advance is Run without the waiting.
func (t *Tracker) Advance(ctx context.Context, job Job) (done bool, err error) {
	s, err := t.open(ctx, job)
	if err != nil {
		return false, err
	}
	if job.Intent == Remove {
		if s.last == nil {
			return true, nil
		}
		s.job.Inputs = s.last.Launch.Inputs
	}
	if done, err = s.advance(ctx); done && job.Intent == Remove {
		err = s.store(ctx, nil)
	}
	if err != nil {
		return false, fmt.Errorf("job template %q: %w", job.Template, err)
	}
	return done, nil
}

// Stop cancels the key's Apply if one is running, and reports whether none is.
func (t *Tracker) Stop(ctx context.Context, key Key) (stopped bool, err error) {
	s, err := t.open(ctx, Job{Key: key})
	if err != nil {
		return false, err
	}
	running := func() bool { return s.last != nil && s.last.State == api.JobRunning && s.last.Intent == Apply }
	if running() && s.last.ID == "" {
		err = s.adopt(ctx)
	}
	if err == nil && running() {
		err = s.follow(ctx, true)
	}
	if errors.Is(err, ErrLater) {
		err = nil
	}
	return err == nil && !running(), err
}

// Forget drops all that is known of a key.
func (t *Tracker) Forget(ctx context.Context, key Key) error {
	return t.records.Update(ctx, string(key), func(*record) (*record, error) { return nil, nil })
}

// Asked decodes the inputs of the key's last job, however it ended. It leaves
// into as it is if there was none. Like open, it reads from the stream's leader.
func (t *Tracker) Asked(ctx context.Context, key Key, into any) error {
	var last *record
	err := t.records.Update(ctx, string(key), func(stored *record) (*record, error) { last = stored; return stored, nil })
	if err != nil || last == nil {
		return err
	}
	return json.Unmarshal(last.Launch.Inputs, into)
}

// Redo is for work that was seen undone at that time. The key's job runs again,
// unless it has succeeded since.
func (t *Tracker) Redo(ctx context.Context, key Key, seen time.Time) error {
	return t.records.Update(ctx, string(key), func(last *record) (*record, error) {
		if last != nil && last.State == api.JobSucceeded && last.EndedAt.Before(seen) {
			last.State = ""
		}
		return last, nil
	})
}

// FromBackup reports whether only a restored backup says that the key's work is
// done. That ends when its job has succeeded again.
func (t *Tracker) FromBackup(key Key) bool {
	return t.records.Get(string(key)).fromBackup(t.opts.Log.ID())
}

var errOvertaken = errors.New("another process has moved the job on")

// open reads the key's record from the stream's leader: after a write whose
// answer was lost, the view may be behind.
func (t *Tracker) open(ctx context.Context, job Job) (*series, error) {
	s := &series{Options: t.opts, job: job, report: callerOf(ctx).Report}
	s.save = func(ctx context.Context, next *record) error {
		return t.records.Update(ctx, string(job.Key), func(stored *record) (*record, error) {
			if !sameAttempt(stored, s.last) && !sameAttempt(stored, next) {
				return nil, errOvertaken
			}
			if next != nil && next.State == api.JobSucceeded {
				next.SucceededIn = t.opts.Log.ID()
			} else if next != nil && stored != nil {
				next.SucceededIn = stored.SucceededIn
			}
			return next, nil
		})
	}
	return s, t.records.Update(ctx, string(job.Key), func(stored *record) (*record, error) {
		if stored.fromBackup(t.opts.Log.ID()) && stored.State == api.JobSucceeded {
			stored.State = ""
		}
		s.last = stored
		return stored, nil
	})
}

func sameAttempt(a, b *record) bool {
	return a == b || a != nil && b != nil && a.Launch.Token == b.Launch.Token
}

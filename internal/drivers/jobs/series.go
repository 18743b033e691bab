package jobs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/metalbus/metalbus/pkg/api"
)

// launchPatience bounds a launch, which is not cut short with its caller: that
// would leave it in doubt.
const launchPatience = time.Minute

// series takes the jobs of one key towards the one that is wanted.
type series struct {
	Options
	job  Job
	last *record
	save func(context.Context, *record) error
	// report and read may be nil.
	report func(context.Context, api.Job) error
	read   func(Artifacts) *Failure
}

// advance goes as far as it can without waiting. It launches at most one job.
func (s *series) advance(ctx context.Context) (done bool, err error) {
	inputs, err := json.Marshal(s.job.Inputs)
	if err != nil {
		return false, err
	}
	hash := digest(s.job.Template, s.job.Intent, json.RawMessage(inputs))[:16]
	for launched := false; err == nil; {
		switch next := decide(s.last, hash, s.job.Intent, time.Now(), time.Duration(s.Config.RetryAfter)); {
		case next == rest:
			return true, nil
		case next == backOff, next == launch && launched:
			return false, s.failure()
		case next == launch:
			launched, err = true, s.launch(ctx, hash, inputs)
		case next == adopt:
			err = s.adopt(ctx)
		default:
			mine := s.last.Hash == hash && next == follow
			launched, err = launched || mine, s.follow(ctx, next == cancel)
		}
	}
	if errors.Is(err, ErrLater) {
		err = nil
	}
	return false, err
}

func (s *series) failure() error {
	if s.last.ID == "" {
		return s.last.Failure
	}
	return fmt.Errorf("%s: %w", s.last.ID, s.last.Failure)
}

func (s *series) store(ctx context.Context, next *record) error {
	if err := s.save(ctx, next); err != nil {
		return err
	}
	s.last = next
	return nil
}

// publish reports first, so that a crash repeats a report and never loses one.
func (s *series) publish(ctx context.Context, next record) error {
	if s.report != nil {
		if err := s.report(ctx, next.shown()); err != nil {
			return err
		}
	}
	return s.store(ctx, &next)
}

func (s *series) launch(ctx context.Context, hash string, inputs json.RawMessage) error {
	template, err := s.Runner.Resolve(ctx, s.job.Template)
	if err == nil {
		err = cmp.Or(ctx.Err(), s.CheckLease())
	}
	if err != nil {
		return err
	}
	r := record{
		Name: s.job.Template, Hash: hash, Intent: s.job.Intent, Confirms: s.job.Confirms, State: api.JobRunning,
		Launch: Launch{Template: template, Token: uuid.NewString(), At: time.Now(), Inputs: inputs},
	}
	if s.last != nil && s.last.Hash == hash {
		r.Failures = s.last.Failures
	}
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), launchPatience)
	defer stop()
	if err := s.store(ctx, new(r)); err != nil {
		return err
	}
	r.ID, err = s.Runner.Launch(ctx, r.Launch)
	switch {
	case errors.Is(err, ErrLater):
		r.State = ""
		return cmp.Or(s.store(ctx, &r), ErrLater)
	case err != nil && !errors.As(err, &r.Failure):
		return err
	case r.ID == "":
		r.end(r.Failure)
	}
	return s.publish(ctx, r)
}

func (s *series) adopt(ctx context.Context) (err error) {
	r := *s.last
	if r.ID, err = s.Runner.Find(ctx, r.Launch); err != nil {
		return err
	}
	if r.ID == "" {
		r.State = ""
		return s.store(ctx, &r)
	}
	return s.publish(ctx, r)
}

// follow gives ErrLater while the job runs.
func (s *series) follow(ctx context.Context, unwanted bool) error {
	r := *s.last
	status, err := s.Runner.Status(ctx, r.ID)
	if err != nil {
		return err
	}
	if status.Ended {
		if r.Failure = cmp.Or(r.Failure, status.Failure); r.Failure == nil {
			r.Failure = s.check(r, status.Artifacts)
		}
		r.end(r.Failure)
		return s.publish(ctx, r)
	}
	if limit := time.Duration(s.Config.Timeout); r.Failure == nil && time.Since(r.Launch.At) > limit {
		r.Failure = Failed(TimedOut, "it was canceled after %s (jobs.timeout)", limit)
		if err := s.store(ctx, &r); err != nil {
			return err
		}
	}
	if unwanted || r.Failure != nil {
		err = s.Runner.Cancel(ctx, r.ID)
	}
	return cmp.Or(err, ErrLater)
}

func (s *series) check(r record, artifacts Artifacts) *Failure {
	if s.read != nil {
		return s.read(artifacts)
	}
	if !r.Confirms {
		return nil
	}
	var token string
	if failure := artifacts.Decode(DoneArtifact, &token); failure != nil || token == r.Launch.Token {
		return failure
	}
	return Failed(ArtifactsMalformed, "%s is not the job's %s", DoneArtifact, TokenVariable)
}

package awxtest

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/drivers/jobs"
)

// Play is a job's playbook. Its context ends when the job is canceled.
type Play func(ctx context.Context, v Variables) Outcome

// Variables are those that reached a job.
type Variables struct {
	Inputs json.RawMessage `json:"metalbus"`
	Token  string          `json:"metalbus_token"`
}

// Outcome is how a playbook ended.
type Outcome struct {
	// FailedTask, if set, fails the job.
	FailedTask, Message string
	// Error is why the playbook could not run at all.
	Error     string
	Artifacts map[string]any
}

// Confirm is a playbook that publishes that it has run.
func Confirm(_ context.Context, v Variables) Outcome {
	return Outcome{Artifacts: map[string]any{jobs.DoneArtifact: v.Token}}
}

// Through runs a real playbook of the runner's.
func Through(runner jobs.Runner, template string) Play {
	return func(ctx context.Context, v Variables) (outcome Outcome) {
		l := jobs.Launch{Token: v.Token, Inputs: v.Inputs}
		var id string
		var status jobs.Status
		var err error
		if l.Template, err = runner.Resolve(ctx, template); err == nil {
			id, err = runner.Launch(ctx, l)
		}
		for err == nil && !status.Ended {
			reconcile.Sleep(context.WithoutCancel(ctx), 20*time.Millisecond)
			if status, err = runner.Status(ctx, id); err == nil && ctx.Err() != nil {
				err = runner.Cancel(ctx, id)
			}
		}
		switch f := status.Failure; {
		case err != nil:
			return Outcome{Error: err.Error()}
		case f != nil && f.Task == "":
			return Outcome{Error: f.Error()}
		case f != nil:
			return Outcome{FailedTask: f.Task, Message: f.Detail}
		case json.Unmarshal(status.Artifacts, &outcome.Artifacts) != nil:
			outcome.Artifacts = map[string]any{"_ansible_no_log": true}
		}
		return outcome
	}
}

// Template is a job template, or a workflow's if it has Nodes. Its flags are
// false by default, as in AWX.
type Template struct {
	Name  string
	Play  Play
	Nodes []Play
	// Sliced makes each launch a workflow of two jobs.
	Sliced bool
	// AskVariables is ask_variables_on_launch, and Simultaneous allow_simultaneous.
	AskVariables, Simultaneous bool
	// Needs is a variable that its survey requires.
	Needs string
	// ReadOnly means that the token may see it and not launch it.
	ReadOnly bool

	id      int
	deleted bool
}

// Usable is a template that is set up as Metalbus needs.
func Usable(name string, play Play) Template {
	return Template{Name: name, Play: play, AskVariables: true, Simultaneous: true}
}

// Add makes a template. One of the same name is in another organization.
func (s *Server) Add(t Template) {
	s.change(func() {
		t.id = len(s.templates) + 1
		s.templates = append(s.templates, &t)
	})
}

// Edit changes the templates of that name, for later launches.
func (s *Server) Edit(name string, edit func(*Template)) {
	s.change(func() {
		for _, t := range s.templates {
			if t.Name == name {
				edit(t)
			}
		}
	})
}

// Delete removes the templates of that name.
func (s *Server) Delete(name string) { s.Edit(name, func(t *Template) { t.deleted = true }) }

// Job is one launch.
type Job struct {
	ID       int
	Template string
	Status   string
	// Variables is JSON.
	Variables string

	template          *Template
	workflow          bool
	parent            *Job
	created, finished time.Time
	outcome           Outcome
	cancel            context.CancelFunc
	purged            bool
	// looks counts reads since the job ended. Its events are saved after the first.
	looks int
}

func (j *Job) active() bool { return j.finished.IsZero() }

// create needs the lock.
func (s *Server) create(t *Template, variables string, parent *Job) *Job {
	j := &Job{
		ID: len(s.jobs) + 1, Template: t.Name, Status: "pending", Variables: variables,
		template: t, parent: parent, created: time.Now(), cancel: func() {},
	}
	s.jobs = append(s.jobs, j)
	return j
}

// launch needs the lock.
func (s *Server) launch(t *Template, variables string) *Job {
	j, play, nodes := s.create(t, variables, nil), t.Play, t.Nodes
	if t.Sliced {
		nodes = []Play{play, play}
	}
	if j.workflow = nodes != nil; j.workflow {
		play = func(ctx context.Context, _ Variables) Outcome {
			for _, node := range nodes {
				var part *Job
				s.change(func() { part = s.create(t, variables, j) })
				if s.run(ctx, part, node) != "successful" {
					return Outcome{FailedTask: "a node"}
				}
			}
			return Outcome{}
		}
	}
	var ctx context.Context
	ctx, j.cancel = context.WithCancel(s.life)
	s.running.Go(func() { s.run(ctx, j, play) })
	return j
}

func (s *Server) run(ctx context.Context, j *Job, play Play) (status string) {
	var outcome Outcome
	if s.await(ctx, func() bool { return s.mayStart(j) }) {
		s.change(func() { j.Status = "running" })
		var v Variables
		_ = json.Unmarshal([]byte(j.Variables), &v) // Variables of other shapes do not reach a Play.
		outcome = play(ctx, v)
	}
	switch status = "successful"; {
	case ctx.Err() != nil:
		status = "canceled"
	case outcome.Error != "":
		status = "error"
	case outcome.FailedTask != "":
		status = "failed"
	}
	s.change(func() { j.Status, j.outcome, j.finished = status, outcome, time.Now() })
	return status
}

func (s *Server) mayStart(j *Job) bool {
	return j.template.Simultaneous || j.parent != nil ||
		!slices.ContainsFunc(s.jobs[:j.ID-1], func(other *Job) bool { return other.template == j.template && other.active() })
}

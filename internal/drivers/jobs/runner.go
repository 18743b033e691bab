// Package jobs runs Ansible playbooks through a runner, once for each change of
// their inputs, and keeps track of them across crashes.
package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"time"
)

// Runner is what runs playbooks: AWX, or ansible-playbook. An error that is a
// *Failure is certain. After any other, the call may or may not have had effect.
type Runner interface {
	// Resolve checks that a template can be launched, and returns what
	// Launch.Template must be. It starts nothing.
	Resolve(ctx context.Context, template string) (string, error)
	// Launch starts a new job each time. If it gives both an id and a *Failure,
	// the job exists and must not run.
	Launch(ctx context.Context, l Launch) (id string, err error)
	// Find returns the job of a launch whose answer was lost, or "" if there is none.
	Find(ctx context.Context, l Launch) (id string, err error)
	Status(ctx context.Context, id string) (Status, error)
	// Cancel asks a job to end, if it has not, and does not wait.
	Cancel(ctx context.Context, id string) error
}

// ErrLater means that Resolve or Launch has no room for a job, or that Find
// cannot tell yet. Nothing was started.
var ErrLater = errors.New("ask again later")

// The variables that every job gets, and the artifact that confirms its work.
const (
	InputsVariable = "metalbus"
	TokenVariable  = "metalbus_token"
	DoneArtifact   = "metalbus_done"
)

// Launch is one attempt to start a job.
type Launch struct {
	Template string `json:"template"`
	// Token is unique to the attempt.
	Token  string          `json:"token"`
	At     time.Time       `json:"at"`
	Inputs json.RawMessage `json:"inputs"`
}

// Variables are the job's extra variables. No text in them may be evaluated.
func (l Launch) Variables() map[string]any {
	return map[string]any{InputsVariable: l.Inputs, TokenVariable: l.Token}
}

// Status is how a job stands.
type Status struct {
	Ended bool
	// Failure is nil if the job ended well.
	Failure   *Failure
	Artifacts Artifacts
}

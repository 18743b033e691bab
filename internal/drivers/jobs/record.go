package jobs

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"time"

	"github.com/metalbus/metalbus/pkg/api"
)

// record is the last job for one thing. It is stored before the launch.
type record struct {
	// Name is the template's, as configured.
	Name   string `json:"name"`
	Hash   string `json:"hash"`
	Launch Launch `json:"launch"`
	Intent Intent `json:"intent,omitempty"`
	// Confirms is Job.Confirms.
	Confirms bool   `json:"confirms,omitempty"`
	ID       string `json:"id,omitempty"`
	// State is JobRunning from just before the launch. It is empty if a job must
	// be launched whatever the inputs.
	State api.JobState `json:"state,omitempty"`
	// Failure, on a running job, is why it is being canceled.
	Failure *Failure `json:"failure,omitempty"`
	// Failures counts those in a row with these inputs.
	Failures int       `json:"failures,omitempty"`
	EndedAt  time.Time `json:"endedAt,omitzero"`
	// SucceededIn is the id of the event log in which a job for the thing last
	// succeeded. A restore changes that id.
	SucceededIn string `json:"succeededIn,omitempty"`
}

// fromBackup is true if the last success is known only from a restored backup, so
// that the equipment may have changed since.
func (r *record) fromBackup(logID string) bool {
	return r != nil && r.Confirms && r.SucceededIn != "" && r.SucceededIn != logID
}

func digest(parts ...any) string {
	encoded, _ := json.Marshal(parts) // they are strings and JSON
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:16])
}

// Key identifies the thing that a series of jobs works on.
type Key string

// KeyOf makes a key of any text.
func KeyOf(parts ...string) Key { return Key(digest(parts)) }

// move is what to do next for a job.
type move int

const (
	launch move = iota
	adopt
	follow
	cancel
	backOff
	rest
)

// maxDoublings makes the longest pause 32 minutes by default.
const maxDoublings = 6

// decide is given the last job, which may be nil, and the one that is wanted.
func decide(last *record, hash string, intent Intent, now time.Time, retryAfter time.Duration) move {
	switch {
	case last == nil:
		return launch
	case last.State == api.JobRunning && last.ID == "":
		return adopt
	case last.State == api.JobRunning && last.Hash != hash && intent != Apply && last.Intent == Apply:
		return cancel
	case last.State == api.JobRunning:
		return follow
	case last.Hash != hash || last.State == "":
		return launch
	case last.State == api.JobSucceeded:
		return rest
	case now.Before(last.EndedAt.Add(retryAfter << min(last.Failures-1, maxDoublings))):
		return backOff
	}
	return launch
}

func (r *record) end(failure *Failure) {
	r.State, r.Failure, r.EndedAt = api.JobSucceeded, failure, time.Now()
	if failure == nil {
		r.Failures = 0
		return
	}
	r.State = api.JobFailed
	r.Failures++
	if failure.Reason == Canceled {
		r.State = api.JobCanceled
	}
}

// shown is the job as a resource's status has it.
func (r *record) shown() api.Job {
	job := api.Job{
		ID: r.ID, Template: r.Name, State: r.State, Message: "the job has been launched",
		InputsHash: r.Hash, LaunchedAt: r.Launch.At.UTC().Truncate(time.Millisecond),
	}
	switch {
	case r.State == api.JobSucceeded:
		job.Message = "the job succeeded"
	case r.State != api.JobRunning:
		job.Reason, job.Message = string(r.Failure.Reason), r.Failure.Summary()
	}
	return job
}

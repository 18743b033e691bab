package api

import "time"

// Job is one run of an Ansible playbook on a resource's behalf.
type Job struct {
	// ID is the runner's name for the job. It is empty if the launch was refused.
	ID       string   `json:"id"`
	Template string   `json:"template"`
	State    JobState `json:"state"`
	// Reason names the way in which the job failed.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message"`
	// InputsHash is the same for jobs with the same template and variables.
	InputsHash string    `json:"inputsHash"`
	LaunchedAt time.Time `json:"launchedAt"`
}

// JobState is how far a job has come.
type JobState string

// The values of JobState.
const (
	JobRunning   JobState = "Running"
	JobSucceeded JobState = "Succeeded"
	JobFailed    JobState = "Failed"
	JobCanceled  JobState = "Canceled"
)

// ConditionTemplateApplied is present on an instance whose template is a job.
const ConditionTemplateApplied = "TemplateApplied"

// TemplateRun is the running of an instance's template on its host.
type TemplateRun struct {
	Name string `json:"name"`
	// Serial is that of the install which it belongs to.
	Serial int64 `json:"serial"`
	Done   bool  `json:"done,omitempty"`
}

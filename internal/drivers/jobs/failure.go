package jobs

import (
	"fmt"
	"strings"
)

// Reason names a way in which a job fails.
type Reason string

// The values of Reason.
const (
	TaskFailed         Reason = "JobFailed"
	CouldNotRun        Reason = "JobError"
	Canceled           Reason = "JobCanceled"
	TimedOut           Reason = "JobTimedOut"
	Purged             Reason = "JobPurged"
	Refused            Reason = "JobRefused"
	TemplateUnusable   Reason = "JobTemplateUnusable"
	VariablesDropped   Reason = "JobVariablesDropped"
	UnsafeText         Reason = "JobUnsafeText"
	ArtifactsMissing   Reason = "JobArtifactsMissing"
	ArtifactsHidden    Reason = "JobArtifactsHidden"
	ArtifactsMalformed Reason = "JobArtifactsMalformed"
)

var summaries = map[Reason]string{
	TaskFailed:         "the job failed",
	CouldNotRun:        "the job could not run",
	Canceled:           "the job was canceled",
	TimedOut:           "the job took too long",
	Purged:             "the job is gone, so its outcome is unknown",
	Refused:            "the job's launch was refused",
	TemplateUnusable:   "the job's template is missing or ambiguous",
	VariablesDropped:   "the job's template drops its variables",
	UnsafeText:         "the job's variables hold {{, {%, {# or #jinja2:, which the runner might evaluate",
	ArtifactsMissing:   "the job did not publish its result",
	ArtifactsHidden:    "the job's result is hidden by no_log",
	ArtifactsMalformed: "the job's result is malformed",
}

// Failure is a job that is known not to have done its work.
type Failure struct {
	Reason Reason `json:"reason"`
	// Task is the name of the task that failed, if one did.
	Task string `json:"task,omitempty"`
	// Detail is for the operator: it may name machines.
	Detail string `json:"detail,omitempty"`
}

// Failed returns a failure with a detail of bounded length.
func Failed(reason Reason, format string, args ...any) *Failure {
	return &Failure{Reason: reason, Detail: fmt.Sprintf("%.1000s", strings.TrimSpace(fmt.Sprintf(format, args...)))}
}

// At names the task that failed.
func (f *Failure) At(task string) *Failure {
	f.Task = fmt.Sprintf("%.200s", task)
	return f
}

// Summary is what a tenant may see.
func (f *Failure) Summary() string {
	if f.Task == "" {
		return summaries[f.Reason]
	}
	return fmt.Sprintf("%s at the task %q", summaries[f.Reason], f.Task)
}

func (f *Failure) Error() string { return strings.TrimSuffix(f.Summary()+": "+f.Detail, ": ") }

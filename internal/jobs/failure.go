package jobs

import (
	"bytes"
	"encoding/json"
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

// Artifacts is what a playbook published with set_stats. As in AWX, it is a
// JSON object, or a string if it is hidden.
type Artifacts json.RawMessage

// These have room for the leases of 10,000 hosts with four ports each.
const (
	MaxArtifactBytes  = 8 << 20
	maxArtifactValues = 250_000
)

// ByName returns all artifacts.
func (a Artifacts) ByName() (all map[string]json.RawMessage, failure *Failure) {
	switch {
	case len(a) == 0:
	case a[0] == '"':
		return nil, Failed(ArtifactsHidden, "do not publish _ansible_no_log with set_stats")
	case len(a) > MaxArtifactBytes || bytes.Count(a, []byte(",")) > maxArtifactValues:
		return nil, Failed(ArtifactsMalformed, "the artifacts have more than 8 MiB or 250,000 values: publish less")
	case json.Unmarshal(a, &all) != nil:
		return nil, Failed(ArtifactsMalformed, "the artifacts are no object, or are nested too deeply")
	}
	return all, nil
}

// Decode reads one artifact into a pointer.
func (a Artifacts) Decode(name string, into any) *Failure {
	all, failure := a.ByName()
	if failure != nil {
		return failure
	}
	value, ok := all[name]
	if !ok || string(value) == "null" {
		return Failed(ArtifactsMissing, "the playbook must publish %s with set_stats; check too that its hosts are in the inventory", name)
	}
	if err := json.Unmarshal(value, into); err != nil {
		return Failed(ArtifactsMalformed, "%s: %v", name, err)
	}
	return nil
}

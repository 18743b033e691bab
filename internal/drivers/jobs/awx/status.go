package awx

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/metalbus/metalbus/internal/drivers/jobs"
)

// eventPatience is how long a failed job's events, which name the task, may lag.
const eventPatience = time.Minute

// Status implements jobs.Runner.
func (r *Runner) Status(ctx context.Context, id string) (jobs.Status, error) {
	var job struct {
		Status      string          `json:"status"`
		Finished    time.Time       `json:"finished"`
		Explanation string          `json:"job_explanation"`
		Artifacts   json.RawMessage `json:"artifacts"`
		EventsSaved *bool           `json:"event_processing_finished"`
	}
	err := r.call(ctx, id, nil, nil, &job)
	if says(err, http.StatusNotFound) {
		return jobs.Status{Ended: true, Failure: jobs.Failed(jobs.Purged, "AWX no longer has it")}, nil
	}
	if err != nil {
		return jobs.Status{}, err
	}
	status := jobs.Status{Ended: true, Artifacts: jobs.Artifacts(job.Artifacts)}
	switch job.Status {
	case "new", "pending", "waiting", "running":
		return jobs.Status{}, nil
	case "successful":
	case "failed":
		status.Failure = jobs.Failed(jobs.TaskFailed, "%s", job.Explanation)
	case "error":
		status.Failure = jobs.Failed(jobs.CouldNotRun, "%s", job.Explanation)
		return status, nil
	case "canceled":
		status.Failure = jobs.Failed(jobs.Canceled, "%s", job.Explanation)
		return status, nil
	default:
		return jobs.Status{}, fmt.Errorf("AWX gives %s the unknown status %q", id, job.Status)
	}
	switch {
	case strings.HasPrefix(id, workflowJobs):
		return r.throughNodes(ctx, id, status)
	case status.Failure == nil:
		return status, nil
	case job.EventsSaved != nil && !*job.EventsSaved && time.Since(job.Finished) < eventPatience:
		return jobs.Status{}, nil
	}
	status.Failure = cmp.Or(r.failingTask(ctx, id), status.Failure)
	return status, nil
}

// failingTask gives nil if it cannot tell: the job has failed either way.
func (r *Runner) failingTask(ctx context.Context, id string) *jobs.Failure {
	type event struct {
		Task string `json:"task"`
		Host string `json:"host_name"`
		Data struct {
			Result struct {
				Message any `json:"msg"`
			} `json:"res"`
		} `json:"event_data"`
	}
	query := url.Values{"failed": {"true"}, "event__in": {"runner_on_failed,runner_on_unreachable"}, "order_by": {"-counter"}}
	for e, err := range list[event](ctx, r, id+"/job_events", query) {
		if err == nil {
			return jobs.Failed(jobs.TaskFailed, "on %s: %v", e.Host, e.Data.Result.Message).At(e.Task)
		}
	}
	return nil
}

// throughNodes completes a workflow's status from its jobs: it has neither
// tasks nor artifacts of its own.
func (r *Runner) throughNodes(ctx context.Context, id string, status jobs.Status) (jobs.Status, error) {
	type node struct {
		Summary struct {
			Job struct {
				ID   int    `json:"id"`
				Type string `json:"type"`
			} `json:"job"`
		} `json:"summary_fields"`
	}
	merged, unreadable := map[string]json.RawMessage{}, jobs.Artifacts(nil)
	for n, err := range list[node](ctx, r, id+"/workflow_nodes", url.Values{"order_by": {"id"}}) {
		if err != nil {
			return jobs.Status{}, err
		}
		kind := n.Summary.Job.Type + "s"
		if kind != plainJobs && kind != workflowJobs {
			continue // an approval, an update, or a node that did not run
		}
		part, err := r.Status(ctx, fmt.Sprintf("%s/%d", kind, n.Summary.Job.ID))
		if err != nil || !part.Ended {
			return jobs.Status{}, err
		}
		if status.Failure != nil && part.Failure != nil && part.Failure.Task != "" {
			status.Failure = part.Failure
		}
		artifacts, failure := part.Artifacts.ByName()
		if failure != nil {
			unreadable = part.Artifacts
		}
		maps.Copy(merged, artifacts)
	}
	if status.Artifacts = unreadable; unreadable != nil && len(merged) == 0 {
		return status, nil
	}
	encoded, err := json.Marshal(merged)
	status.Artifacts = encoded
	return status, err
}

// Cancel implements jobs.Runner.
func (r *Runner) Cancel(ctx context.Context, id string) error {
	err := r.call(ctx, id+"/cancel", nil, struct{}{}, nil)
	if says(err, http.StatusNotFound) || says(err, http.StatusMethodNotAllowed) {
		return nil // It has ended.
	}
	// Only a superuser gets 405 for a job that has ended. Others are refused as if they lacked the right.
	var job struct {
		Finished time.Time `json:"finished"`
	}
	if says(err, http.StatusForbidden) && r.call(ctx, id, nil, nil, &job) == nil && !job.Finished.IsZero() {
		return nil
	}
	return err
}

package awx

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/metalbus/metalbus/internal/drivers/jobs"
)

const (
	jobTemplates      = "job_templates"
	workflowTemplates = "workflow_job_templates"
	plainJobs         = "jobs"
	workflowJobs      = "workflow_jobs"
	// clockMargin is how far AWX's clock may be behind ours.
	clockMargin = 15 * time.Minute
)

const askAdvice = "turn on its Prompt on launch for variables (ask_variables_on_launch)"

// Resolve implements jobs.Runner. It keeps no id, which would go stale.
func (r *Runner) Resolve(ctx context.Context, name string) (string, error) {
	type template struct {
		ID   int  `json:"id"`
		Asks bool `json:"ask_variables_on_launch"`
	}
	for _, kind := range []string{jobTemplates, workflowTemplates} {
		var found []template
		for t, err := range list[template](ctx, r, kind, url.Values{"name": {name}}) {
			if err != nil {
				return "", err
			}
			found = append(found, t)
		}
		switch {
		case len(found) > 1:
			return "", jobs.Failed(jobs.TemplateUnusable, "%d organizations have one of that name: rename them, or let the token see only one", len(found))
		case len(found) == 1 && !found[0].Asks:
			return "", jobs.Failed(jobs.VariablesDropped, askAdvice)
		case len(found) == 1:
			return fmt.Sprintf("%s/%d", kind, found[0].ID), nil
		}
	}
	return "", jobs.Failed(jobs.TemplateUnusable, "AWX has no template of that name that the token may see")
}

// Launch implements jobs.Runner.
func (r *Runner) Launch(ctx context.Context, l jobs.Launch) (string, error) {
	if failure := r.checkText(ctx, l.Inputs); failure != nil {
		return "", failure
	}
	var answer struct {
		Job      int            `json:"job"`
		Workflow int            `json:"workflow_job"`
		Ignored  map[string]any `json:"ignored_fields"`
	}
	err := r.call(ctx, l.Template+"/launch", nil, map[string]any{"extra_vars": l.Variables()}, &answer)
	if refused := (*refusal)(nil); errors.As(err, &refused) && refused.code < http.StatusInternalServerError && refused.code != http.StatusRequestTimeout {
		return "", jobs.Failed(jobs.Refused, "%v", err)
	}
	id := fmt.Sprintf("%s/%d", plainJobs, answer.Job)
	switch {
	case err != nil:
		return "", err
	case answer.Workflow != 0:
		id = fmt.Sprintf("%s/%d", workflowJobs, answer.Workflow)
	case answer.Job == 0:
		return "", errors.New("AWX's answer to the launch names no job")
	}
	if len(answer.Ignored) > 0 {
		return id, jobs.Failed(jobs.VariablesDropped, "AWX ignored %s: %s", strings.Join(slices.Sorted(maps.Keys(answer.Ignored)), ", "), askAdvice)
	}
	return id, nil
}

// jinja matches what Ansible takes for a template. JSON has these only inside strings.
var jinja = regexp.MustCompile(`\{[{%#]|#jinja2:`)

// checkText lets such text through only if AWX is known to mark it as unsafe.
// The API has no way for a launch to ask for that.
func (r *Runner) checkText(ctx context.Context, inputs json.RawMessage) *jobs.Failure {
	if !jinja.Match(inputs) {
		return nil
	}
	var settings struct {
		Allow string `json:"ALLOW_JINJA_IN_EXTRA_VARS"`
	}
	if err := r.call(ctx, "settings/jobs", nil, nil, &settings); err != nil {
		return jobs.Failed(jobs.UnsafeText, "ALLOW_JINJA_IN_EXTRA_VARS cannot be checked, which takes a system auditor: %v", err)
	}
	if settings.Allow != "template" && settings.Allow != "never" {
		return jobs.Failed(jobs.UnsafeText, "AWX's ALLOW_JINJA_IN_EXTRA_VARS is %q: set it to template or never", settings.Allow)
	}
	return nil
}

// Find implements jobs.Runner. AWX refuses to filter on variables.
func (r *Runner) Find(ctx context.Context, l jobs.Launch) (string, error) {
	type row struct {
		ID        int    `json:"id"`
		Variables string `json:"extra_vars"`
	}
	// A launch may be served for as long as we would have waited for its answer.
	settled := time.Since(l.At) > r.http.Timeout
	// The slices of a job have its token too, so the workflow comes first.
	places := [][2]string{{"slice_workflow_jobs", workflowJobs}, {plainJobs, plainJobs}}
	if strings.HasPrefix(l.Template, workflowTemplates) {
		places = [][2]string{{workflowJobs, workflowJobs}}
	}
	for _, place := range places {
		query := url.Values{"created__gte": {l.At.Add(-clockMargin).UTC().Format(time.RFC3339)}, "order_by": {"-id"}}
		for job, err := range list[row](ctx, r, l.Template+"/"+place[0], query) {
			if says(err, http.StatusNotFound) {
				break // AWX deletes no template that has an active job.
			}
			if err != nil {
				return "", err
			}
			var variables map[string]any
			if json.Unmarshal([]byte(job.Variables), &variables) == nil && variables[jobs.TokenVariable] == l.Token {
				return fmt.Sprintf("%s/%d", place[1], job.ID), nil
			}
		}
	}
	if !settled {
		return "", jobs.ErrLater
	}
	return "", nil
}

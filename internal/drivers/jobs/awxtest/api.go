package awxtest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

type object = map[string]any

var notFound = object{"detail": "Not found."}

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	route := func(pattern string, serve func(*http.Request) (int, any)) {
		mux.HandleFunc(pattern+"/{$}", func(w http.ResponseWriter, r *http.Request) {
			code, answer := http.StatusUnauthorized, any(object{"detail": "Authentication credentials were not provided."})
			if r.Header.Get("Authorization") == "Bearer "+Token {
				s.change(func() { code, answer = serve(r) })
			}
			respond(w, code, answer)
		})
	}
	for prefix, workflow := range map[string]bool{"": false, "workflow_": true} {
		templates, jobs := "/"+prefix+"job_templates", "/"+prefix+"jobs"
		route("GET "+templates, func(r *http.Request) (int, any) { return s.listTemplates(r, workflow) })
		route("POST "+templates+"/{id}/launch", s.onTemplate(workflow, s.serveLaunch))
		route("GET "+templates+"/{id}"+jobs, s.onTemplate(workflow, s.listJobs(workflow)))
		route("GET "+jobs+"/{id}", s.onJob(workflow, serveJob))
		route("POST "+jobs+"/{id}/cancel", s.onJob(workflow, serveCancel))
		route("GET "+jobs+"/{id}/cancel", s.onJob(workflow, func(_ *http.Request, j *Job) (int, any) {
			return http.StatusOK, object{"can_cancel": j.active()}
		}))
	}
	route("GET /job_templates/{id}/slice_workflow_jobs", s.onTemplate(false, s.listJobs(true)))
	route("GET /workflow_jobs/{id}/workflow_nodes", s.onJob(true, s.listNodes))
	route("GET /jobs/{id}/job_events", s.onJob(false, listEvents))
	route("GET /settings/jobs", func(*http.Request) (int, any) {
		if s.jinja == "" {
			return http.StatusForbidden, object{"detail": "You do not have permission to perform this action."}
		}
		return http.StatusOK, object{"ALLOW_JINJA_IN_EXTRA_VARS": s.jinja}
	})
	return mux
}

func respond(w http.ResponseWriter, code int, answer any) {
	w.Header().Set("Content-Type", "application/json")
	if job, ok := answer.(object); ok && code == http.StatusCreated {
		w.Header().Set("Location", job["url"].(string))
	}
	w.WriteHeader(code)
	if answer != nil {
		_ = json.NewEncoder(w).Encode(answer) // The client may have gone.
	}
}

func byID[T any](r *http.Request, all []*T) *T {
	if id, _ := strconv.Atoi(r.PathValue("id")); id >= 1 && id <= len(all) {
		return all[id-1]
	}
	return nil
}

func (s *Server) onTemplate(workflow bool, serve func(*http.Request, *Template) (int, any)) func(*http.Request) (int, any) {
	return func(r *http.Request) (int, any) {
		if t := byID(r, s.templates); t != nil && !t.deleted && (t.Nodes != nil) == workflow {
			return serve(r, t)
		}
		return http.StatusNotFound, notFound
	}
}

func (s *Server) onJob(workflow bool, serve func(*http.Request, *Job) (int, any)) func(*http.Request) (int, any) {
	return func(r *http.Request) (int, any) {
		if j := byID(r, s.jobs); j != nil && !j.purged && j.workflow == workflow {
			return serve(r, j)
		}
		return http.StatusNotFound, notFound
	}
}

func page(r *http.Request, rows []object) (int, any) {
	query := r.URL.Query()
	number, _ := strconv.Atoi(cmp.Or(query.Get("page"), "1"))
	size, _ := strconv.Atoi(cmp.Or(query.Get("page_size"), "25"))
	size = min(size, 200)
	first := (number - 1) * size
	if first < 0 || size < 1 || first >= max(len(rows), 1) {
		return http.StatusNotFound, object{"detail": "Invalid page."}
	}
	if strings.HasPrefix(query.Get("order_by"), "-") {
		slices.Reverse(rows)
	}
	link := func(to int, exists bool) any {
		if !exists {
			return nil
		}
		query.Set("page", strconv.Itoa(to))
		path, _, _ := strings.Cut(r.RequestURI, "?")
		return path + "?" + query.Encode()
	}
	return http.StatusOK, object{
		"count": len(rows), "next": link(number+1, first+size < len(rows)), "previous": link(number-1, number > 1),
		"results": append([]object{}, rows[first:min(first+size, len(rows))]...),
	}
}

func (s *Server) listTemplates(r *http.Request, workflow bool) (int, any) {
	var rows []object
	for _, t := range s.templates {
		if !t.deleted && (t.Nodes != nil) == workflow && t.Name == cmp.Or(r.URL.Query().Get("name"), t.Name) {
			rows = append(rows, object{"id": t.id, "name": t.Name, "ask_variables_on_launch": t.AskVariables, "allow_simultaneous": t.Simultaneous})
		}
	}
	return page(r, rows)
}

func (s *Server) serveLaunch(r *http.Request, t *Template) (int, any) {
	var body struct {
		Variables map[string]json.RawMessage `json:"extra_vars"`
	}
	switch {
	case t.ReadOnly:
		return http.StatusForbidden, object{"detail": "You do not have permission to perform this action."}
	case r.Header.Get("Content-Type") != "application/json":
		return http.StatusUnsupportedMediaType, object{"detail": "Unsupported media type in request."}
	case json.NewDecoder(r.Body).Decode(&body) != nil:
		return http.StatusBadRequest, object{"detail": "JSON parse error"}
	case t.Needs != "" && body.Variables[t.Needs] == nil:
		return http.StatusBadRequest, object{"variables_needed_to_start": []string{"'" + t.Needs + "' value missing"}}
	}
	variables, ignored := []byte("{}"), object{}
	if len(body.Variables) > 0 && t.AskVariables {
		variables, _ = json.Marshal(body.Variables) // It came from JSON.
	} else if len(body.Variables) > 0 {
		ignored["extra_vars"] = body.Variables
	}
	j := s.launch(t, string(variables))
	answer := j.row()
	answer[j.kind()], answer["ignored_fields"] = j.ID, ignored
	return http.StatusCreated, answer
}

func (j *Job) kind() string {
	if j.workflow {
		return "workflow_job"
	}
	return "job"
}

func (j *Job) row() object {
	row := object{
		"id": j.ID, "type": j.kind(), "url": fmt.Sprintf("/api/v2/%ss/%d/", j.kind(), j.ID), "status": j.Status,
		"failed": !j.active() && j.Status != "successful", "created": j.created, "finished": nil,
		"job_explanation": j.outcome.Error, "extra_vars": j.Variables,
	}
	if !j.active() {
		row["finished"] = j.finished
	}
	switch artifacts := j.outcome.Artifacts; {
	case j.workflow:
	case artifacts["_ansible_no_log"] == true:
		row["artifacts"] = "$hidden due to Ansible no_log flag$"
	case artifacts == nil:
		row["artifacts"] = object{}
	default:
		row["artifacts"] = artifacts
	}
	return row
}

func serveJob(_ *http.Request, j *Job) (int, any) {
	if !j.active() {
		j.looks++
	}
	row := j.row()
	if !j.workflow {
		row["event_processing_finished"] = j.looks > 1
	}
	return http.StatusOK, row
}

// serveCancel answers a user who is no superuser.
func serveCancel(_ *http.Request, j *Job) (int, any) {
	if !j.active() {
		return http.StatusForbidden, object{"detail": "You do not have permission to perform this action."}
	}
	j.cancel()
	return http.StatusAccepted, nil
}

func (s *Server) listJobs(workflow bool) func(*http.Request, *Template) (int, any) {
	return func(r *http.Request, t *Template) (int, any) {
		if strings.Contains(r.URL.RawQuery, "extra_vars") {
			return http.StatusForbidden, object{"detail": "Filtering on extra_vars is not allowed."}
		}
		since, err := time.Parse(time.RFC3339, cmp.Or(r.URL.Query().Get("created__gte"), "2000-01-01T00:00:00Z"))
		if err != nil {
			return http.StatusBadRequest, object{"detail": "created__gte has an invalid format."}
		}
		var rows []object
		for _, j := range s.jobs {
			if j.template == t && j.workflow == workflow && !j.purged && !j.created.Before(since) {
				rows = append(rows, j.row())
			}
		}
		return page(r, rows)
	}
}

func (s *Server) listNodes(r *http.Request, workflow *Job) (int, any) {
	rows := []object{{"job": nil, "do_not_run": true, "summary_fields": object{}}}
	for _, j := range s.jobs {
		if j.parent == workflow {
			rows = append(rows, object{"job": j.ID, "summary_fields": object{"job": object{"id": j.ID, "type": j.kind(), "status": j.Status}}})
		}
	}
	return page(r, rows)
}

// listEvents has a failure that was ignored, and the summary, which counts as failed too.
func listEvents(r *http.Request, j *Job) (int, any) {
	var rows []object
	if j.looks > 1 && j.Status == "failed" {
		rows = []object{
			{"event": "runner_on_failed", "failed": true, "task": j.outcome.FailedTask, "host_name": "leaf-1", "event_data": object{"res": object{"msg": j.outcome.Message}}},
			{"event": "runner_on_failed", "failed": false, "task": "An ignored failure", "host_name": "leaf-1"},
			{"event": "playbook_on_stats", "failed": true, "task": ""},
		}
	}
	query := r.URL.Query()
	return page(r, slices.DeleteFunc(rows, func(e object) bool {
		return query.Has("failed") && query.Get("failed") != fmt.Sprint(e["failed"]) ||
			query.Has("event__in") && !slices.Contains(strings.Split(query.Get("event__in"), ","), e["event"].(string))
	}))
}

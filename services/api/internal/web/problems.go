package web

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/problem"
)

// writeTimeout is how long a reader has to take an answer, or a page of events.
const writeTimeout = 30 * time.Second

// refusal is an error that the caller may be shown.
type refusal struct {
	status   int
	problems problem.List
}

func (r refusal) Error() string {
	lines := make([]string, len(r.problems))
	for i, p := range r.problems {
		lines[i] = p.Error()
	}
	return strings.Join(lines, "; ")
}

var statuses = map[events.Code]int{
	events.CodeMalformed:        http.StatusBadRequest,
	events.CodeUnauthorized:     http.StatusUnauthorized,
	events.CodeForbidden:        http.StatusForbidden,
	events.CodeQuotaExceeded:    http.StatusForbidden,
	events.CodeNotFound:         http.StatusNotFound,
	events.CodeMethodNotAllowed: http.StatusMethodNotAllowed,
	events.CodeConflict:         http.StatusConflict,
	events.CodeCursorExpired:    http.StatusGone,
	events.CodeTooManyRequests:  http.StatusTooManyRequests,
	events.CodeUnavailable:      http.StatusServiceUnavailable,
}

// statusOf gives otherwise for a fault in one field, which has no status of its own.
func statusOf(first events.FieldError, otherwise int) int {
	if status, known := statuses[first.Code]; known {
		return status
	}
	if first.Code == events.CodeTooLarge && (first.Field == "" || first.Field == "data") {
		return http.StatusRequestEntityTooLarge
	}
	return otherwise
}

// badCall is for faults in the path, the parameters and the envelope.
func badCall(problems problem.List) error {
	return refusal{statusOf(problems[0], http.StatusBadRequest), problems}
}

// rejected is for a request that was understood, and judged.
func rejected(problems problem.List) error {
	return refusal{statusOf(problems[0], http.StatusUnprocessableEntity), problems}
}

func refuse(field string, code events.Code, format string, args ...any) error {
	return badCall(problem.Of(field, code, format, args...))
}

// asProblem shows nothing of an error that is no refusal.
func asProblem(err error) events.Problem {
	r := refusal{http.StatusServiceUnavailable, problem.Of("", events.CodeUnavailable, "the event log cannot be reached just now: try again")}
	errors.As(err, &r)
	return events.Problem{
		Type: "about:blank", Title: http.StatusText(r.status), Status: r.status,
		Detail: r.Error(), Code: r.problems[0].Code, Errors: r.problems,
	}
}

func writeProblem(w http.ResponseWriter, err error) {
	p := asProblem(err)
	switch p.Status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", `Bearer realm="metalbus"`)
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	writeBody(w, p.Status, events.ProblemContentType, p)
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	writeBody(w, status, "application/json", value)
}

func writeBody(w http.ResponseWriter, status int, contentType string, value any) {
	begin(w, status, contentType)
	_ = json.NewEncoder(w).Encode(value) // fails only for a reader who has left
}

func begin(w http.ResponseWriter, status int, contentType string) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout)) // as above
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
}

// answering is a handler that has written nothing if it gives an error.
type answering func(http.ResponseWriter, *http.Request) error

func (serve answering) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := serve(w, r); err != nil {
		writeProblem(w, err)
	}
}

// withProblems replaces the plain errors of a handler that serves files.
func withProblems(files http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { files.ServeHTTP(&problemWriter{ResponseWriter: w}, r) })
}

type problemWriter struct {
	http.ResponseWriter
	replaced bool
}

func (w *problemWriter) WriteHeader(status int) {
	if w.replaced = status >= http.StatusBadRequest; !w.replaced {
		w.ResponseWriter.WriteHeader(status)
		return
	}
	code := events.CodeNotFound
	if status == http.StatusMethodNotAllowed {
		code = events.CodeMethodNotAllowed
	}
	writeProblem(w.ResponseWriter, refusal{status, problem.Of("", code, "the console has no such page, and the API no such route: /openapi.json lists them")})
}

func (w *problemWriter) Write(data []byte) (int, error) {
	if w.replaced {
		return len(data), nil
	}
	return w.ResponseWriter.Write(data)
}

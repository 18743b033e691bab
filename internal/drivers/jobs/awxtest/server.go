// Package awxtest is a stand-in for AWX's API, with its quirks, whose jobs are
// Go functions or real playbooks.
package awxtest

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/drivers/jobs/awx"
	"github.com/metalbus/metalbus/pkg/api"
)

// Token is the only one that the server takes.
const Token = "awx-stand-in-token"

// Server is one AWX.
type Server struct {
	// Settings lead to it.
	Settings awx.Settings

	life    context.Context
	running sync.WaitGroup

	mu        sync.Mutex
	templates []*Template
	jobs      []*Job
	changed   chan struct{}
	proxy     func(w http.ResponseWriter, r *http.Request, next http.Handler)
	jinja     string
}

// Start serves the API under basePath until the test ends.
func Start(t testing.TB, basePath string) *Server {
	life, stop := context.WithCancel(context.Background())
	s := &Server{life: life, changed: make(chan struct{})}
	routes := http.StripPrefix(strings.TrimSuffix(basePath, "/"), s.routes())
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		proxy := s.proxy
		s.mu.Unlock()
		if proxy != nil {
			proxy(w, r, routes)
		} else {
			routes.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(func() { server.Close(); stop(); s.running.Wait() })
	s.Settings = awx.Settings{URL: server.URL, BasePath: basePath, TokenFile: filepath.Join(t.TempDir(), "token")}
	require.NoError(t, os.WriteFile(s.Settings.TokenFile, []byte(Token+"\r\n"), 0o600))
	return s
}

// Config is the section `jobs` for this server, with short pauses.
func (s *Server) Config() config.Jobs {
	c := config.Default().Jobs
	c.Driver.Driver = "awx"
	c.Settings, _ = json.Marshal(s.Settings) // It holds only text.
	c.PollInterval, c.RetryAfter = api.Duration(25*time.Millisecond), api.Duration(10*time.Millisecond)
	return c
}

// Proxy puts a function in front of the API, or none.
func (s *Server) Proxy(proxy func(w http.ResponseWriter, r *http.Request, next http.Handler)) {
	s.change(func() { s.proxy = proxy })
}

// ShowJinja sets ALLOW_JINJA_IN_EXTRA_VARS, and lets the token read it.
func (s *Server) ShowJinja(value string) { s.change(func() { s.jinja = value }) }

func (s *Server) change(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
	close(s.changed)
	s.changed = make(chan struct{})
}

// await returns once holds does, which runs under the lock, or false if ctx ends.
func (s *Server) await(ctx context.Context, holds func() bool) bool {
	for {
		s.mu.Lock()
		ok, changed := holds(), s.changed
		s.mu.Unlock()
		if ok {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

// Await returns the nth job of a template, counted from 1, once it has that status.
func (s *Server) Await(t testing.TB, template string, n int, status string) Job {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	var found []Job
	reached := s.await(ctx, func() bool {
		found = s.jobsOf(template)
		return len(found) >= n && found[n-1].Status == status
	})
	require.True(t, reached, "job %d of %s is not %s: %v", n, template, status, found)
	return found[n-1]
}

// Jobs lists all that were ever launched of a template, or of all if it is empty.
func (s *Server) Jobs(template string) []Job {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.jobsOf(template)
}

func (s *Server) jobsOf(template string) (found []Job) {
	for _, j := range s.jobs {
		if j.parent == nil && (template == "" || j.Template == template) {
			found = append(found, *j)
		}
	}
	return found
}

// Purge forgets a job, as the weekly clean-up does.
func (s *Server) Purge(id int) { s.change(func() { s.jobs[id-1].purged = true }) }

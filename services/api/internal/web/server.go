// Package web is the HTTP API. It decides nothing itself: it stores requests in
// the tenant's stream and asks queries over NATS, as a client does. So both
// paths keep the same promises, and any replica can serve it.
package web

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/control/routes"
	"github.com/metalbus/metalbus/internal/identity/member"
	"github.com/metalbus/metalbus/internal/identity/token"
	"github.com/metalbus/metalbus/internal/store/audit"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/api/internal/requests"
	"github.com/metalbus/metalbus/services/api/internal/signon"
)

// mostCalls bounds what one tenant has in progress, beside its streams.
const mostCalls = 1024

// Options are what the API is served from.
type Options struct {
	NATS      *nats.Conn
	JetStream jetstream.JetStream
	Log       *eventlog.Log
	// Requests is only asked for stored outcomes.
	Requests *requests.Handler
	// Console serves every path outside the API.
	Console http.Handler
	// Streams is the most event streams of one tenant.
	Streams int
	// Patience is how long a request waits for its outcome.
	Patience time.Duration
	Audit    *audit.Trail
	// SignOn is nil without an identity provider.
	SignOn *signon.Service
}

type server struct {
	Options
	tokens         token.Store
	calls, streams *allowance
}

// call is one HTTP request on a route, from someone who may use that route.
type call struct {
	*http.Request
	w      http.ResponseWriter
	route  routes.Route
	query  url.Values
	who    events.Identity
	caller member.Caller
	token  string
	// tenant is whom the call is about: the path's, or else the caller's.
	tenant string
}

// New returns the API's handler, which works until ctx ends.
func New(ctx context.Context, opts Options) http.Handler {
	s := &server{
		Options: opts, tokens: token.Store{Log: opts.Log},
		calls: newAllowance(mostCalls, "calls in progress"), streams: newAllowance(opts.Streams, "event streams open"),
	}
	announceChanges(ctx, opts.Log)
	byPath := map[string]map[string]routes.Route{}
	for _, route := range routes.All() {
		if byPath[route.Path] == nil {
			byPath[route.Path] = map[string]routes.Route{}
		}
		byPath[route.Path][route.Method] = route
	}
	mux := http.NewServeMux()
	for path, byMethod := range byPath {
		mux.Handle(path, answering(func(w http.ResponseWriter, r *http.Request) error { return s.dispatch(w, r, byMethod) }))
	}
	mux.Handle(routes.SignOnPath, signOn(opts.SignOn))
	mux.Handle("/v1/", answering(unknownRoute))
	mux.Handle("/", withProblems(opts.Console))
	return mux
}

var operations = map[routes.Operation]func(*server, *call) error{
	routes.Describe: (*server).describe,
	routes.Whoami:   (*server).whoami,
	routes.Get:      (*server).get,
	routes.List:     (*server).list,
	routes.Outcome:  (*server).outcome,
	routes.Findings: (*server).findings,
	routes.Logins:   (*server).logins,
	routes.Capacity: (*server).capacity,
	routes.Audit:    (*server).audit,
	routes.Verify:   (*server).verify,
	routes.Usage:    (*server).usage,
	routes.Quota:    (*server).quota,
	routes.Stream:   (*server).stream,
	routes.Apply:    (*server).apply,
	routes.Patch:    (*server).patch,
	routes.Delete:   (*server).delete,
	routes.Act:      (*server).act,
	routes.Request:  (*server).request,

	routes.Console:      (*server).console,
	routes.ConsoleInput: (*server).console,
	routes.ConsoleLog:   (*server).consoleLog,
}

func (s *server) dispatch(w http.ResponseWriter, r *http.Request, byMethod map[string]routes.Route) (err error) {
	route, known := byMethod[r.Method]
	if r.Method == http.MethodHead && byMethod[http.MethodGet].Operation != routes.Stream {
		route, known = byMethod[http.MethodGet]
	}
	if !known {
		allowed := strings.Join(slices.Sorted(maps.Keys(byMethod)), ", ")
		w.Header().Set("Allow", allowed)
		if list := byMethod[http.MethodGet]; list.Operation == routes.List {
			allowed += "; to create or delete a resource, use PUT or DELETE on " + routes.TenantPath("{tenant}") + "/" + list.Kind.Plural() + "/{name}"
		}
		return refuse("", events.CodeMethodNotAllowed, "this path takes %s", allowed)
	}
	c := &call{Request: r, w: w, route: route}
	if route.Audience != routes.Anyone {
		if err := s.authorise(c); err != nil {
			return err
		}
		allowance := s.calls
		if route.Operation == routes.Stream {
			allowance = s.streams
		}
		done, err := allowance.take(c.who.Tenant)
		if err != nil {
			return err
		}
		defer done()
	}
	if c.query, err = readQuery(r.URL.RawQuery, route.Query); err != nil {
		return err
	}
	return operations[route.Operation](s, c)
}

func unknownRoute(_ http.ResponseWriter, r *http.Request) error {
	parts := strings.Split(r.URL.Path, "/")
	word, words := parts[2], []string{"audit", "usage", "events", "requests", "capacity", "quota", "findings", "logins", "whoami"}
	if word == "tenants" && len(parts) > 4 {
		word = parts[4]
	}
	for _, kind := range api.Kinds() {
		words = append(words, kind.Plural())
	}
	nearest := problem.Nearest(word, words)
	if nearest == "" || slices.Contains(words, word) {
		return refuse("", events.CodeNotFound, "there is no such route: /openapi.json lists them")
	}
	return refuse("", events.CodeNotFound, "there is no such route; for %s, did you mean %q? /openapi.json lists them", problem.Shown(word), nearest)
}

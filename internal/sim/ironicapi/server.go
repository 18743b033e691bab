// Package ironicapi serves OpenStack Ironic's HTTP API over the simulated
// machines, with Ironic's refusals as well as its answers.
package ironicapi

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/internal/sim/store"
)

const maxBody = 25 << 20

// Options is what a Server needs.
type Options struct {
	DB     *store.DB
	Rack   *hardware.Rack
	Logger *zap.Logger
	// Step is how long the hardware takes for each step. With 0 a transition
	// is over before its call is answered.
	Step time.Duration
	// MaxVersion is the highest microversion's minor number; latestVersion if 0.
	MaxVersion int
	// User, if set, turns on HTTP basic authentication.
	User, Password string
	// BMCPort is the one on which the machines' Redfish service listens.
	BMCPort string
}

// Server is an Ironic: API, conductor and database.
type Server struct {
	opts                     Options
	nodes, ports, portgroups *table
	// nodeOf gives the node that drives each machine.
	nodeOf map[*hardware.Machine]*row
	holds  map[holdKey]*hold
	clock  time.Time
	// consoles are those that are running.
	consoles map[*row]socat
}

// Open loads Ironic's database and resumes the transitions that were under
// way. Call it inside store.DB.Update.
func Open(opts Options) (*Server, error) {
	if opts.MaxVersion == 0 {
		opts.MaxVersion = latestVersion
	}
	s := &Server{opts: opts, nodeOf: map[*hardware.Machine]*row{}, holds: map[holdKey]*hold{}, consoles: map[*row]socat{}}
	var errs [3]error
	s.nodes, errs[0] = openTable(opts.DB, nodeSchema)
	s.ports, errs[1] = openTable(opts.DB, portSchema)
	s.portgroups, errs[2] = openTable(opts.DB, portgroupSchema)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	for _, n := range s.nodes.rows {
		s.link(n)
		if n.SyncDue {
			s.syncLater(n)
		}
		s.advance(n)
	}
	opts.Rack.Changed = s.machineChanged
	return s, nil
}

// Empty drops every node and port, and leaves the machines as they are. Call
// it inside store.DB.Update.
func (s *Server) Empty() {
	for _, n := range slices.Backward(slices.Clone(s.nodes.rows)) {
		s.dropNode(n)
	}
}

// call is one request.
type call struct {
	*http.Request
	version int
	query   url.Values
	body    []byte
}

// route is one endpoint. It exists from microversion since, and takes the
// query arguments in args.
type route struct {
	pattern string
	since   int
	args    []string
	status  int
	handle  func(*call) (any, error)
}

func (s *Server) routes() []route {
	const ok, created, accepted, deleted = http.StatusOK, http.StatusCreated, http.StatusAccepted, http.StatusNoContent
	fields := []string{"fields"}
	return []route{
		{"GET /v1/drivers", 1, []string{"type", "detail"}, ok, s.listDrivers},
		{"GET /v1/drivers/{name}", 1, nil, ok, s.showDriver},
		{"GET /v1/nodes", 1, nodeSchema.listArgs(), ok, s.lister(s.nodes, false)},
		{"GET /v1/nodes/detail", 1, nodeSchema.listArgs(), ok, s.lister(s.nodes, true)},
		{"POST /v1/nodes", 1, nil, created, s.createNode},
		{"GET /v1/nodes/{node}", 1, fields, ok, s.getter(s.nodes, "node")},
		{"PATCH /v1/nodes/{node}", 1, []string{"reset_interfaces"}, ok, s.onNode(s.patchNode)},
		{"DELETE /v1/nodes/{node}", 1, nil, deleted, s.onNode(s.deleteNode)},
		{"GET /v1/nodes/{node}/states", 1, nil, ok, s.onNode(s.states)},
		{"GET /v1/nodes/{node}/history", 78, []string{"detail", "limit", "sort_dir"}, ok, s.onNode(s.history)},
		{"GET /v1/nodes/{node}/inventory", 81, nil, ok, s.onNode(s.inventory)},
		{"PUT /v1/nodes/{node}/states/provision", 1, nil, accepted, s.onNode(s.provision)},
		{"PUT /v1/nodes/{node}/states/power", 1, nil, accepted, s.onNode(s.power)},
		{"GET /v1/nodes/{node}/states/console", 1, nil, ok, s.onNode(s.console)},
		{"PUT /v1/nodes/{node}/states/console", 1, nil, accepted, s.onNode(s.setConsole)},
		{"GET /v1/nodes/{node}/validate", 1, nil, ok, s.onNode(s.validate)},
		{"PUT /v1/nodes/{node}/maintenance", 1, nil, accepted, s.onNode(s.setMaintenance)},
		{"DELETE /v1/nodes/{node}/maintenance", 1, nil, accepted, s.onNode(s.endMaintenance)},
		{"GET /v1/nodes/{node}/ports", 1, portSchema.listArgs(), ok, s.lister(s.ports, false)},
		{"GET /v1/nodes/{node}/ports/detail", 1, portSchema.listArgs(), ok, s.lister(s.ports, true)},
		{"GET /v1/nodes/{node}/portgroups", 24, portgroupSchema.listArgs(), ok, s.lister(s.portgroups, false)},
		{"GET /v1/ports", 1, portSchema.listArgs(), ok, s.lister(s.ports, false)},
		{"GET /v1/ports/detail", 1, portSchema.listArgs(), ok, s.lister(s.ports, true)},
		{"POST /v1/ports", 1, nil, created, s.portCreator(s.ports)},
		{"GET /v1/ports/{id}", 1, fields, ok, s.getter(s.ports, "id")},
		{"PATCH /v1/ports/{id}", 1, nil, ok, s.portPatcher(s.ports)},
		{"DELETE /v1/ports/{id}", 1, nil, deleted, s.portDeleter(s.ports)},
		{"GET /v1/portgroups", 23, portgroupSchema.listArgs(), ok, s.lister(s.portgroups, false)},
		{"GET /v1/portgroups/detail", 23, portgroupSchema.listArgs(), ok, s.lister(s.portgroups, true)},
		{"POST /v1/portgroups", 23, nil, created, s.portCreator(s.portgroups)},
		{"GET /v1/portgroups/{id}", 23, fields, ok, s.getter(s.portgroups, "id")},
		{"PATCH /v1/portgroups/{id}", 23, nil, ok, s.portPatcher(s.portgroups)},
		{"DELETE /v1/portgroups/{id}", 23, nil, deleted, s.portDeleter(s.portgroups)},
	}
}

// Register adds the API to mux.
func (s *Server) Register(mux *http.ServeMux) {
	for _, rt := range s.routes() {
		handler := func(w http.ResponseWriter, r *http.Request) { s.serve(w, r, rt) }
		mux.HandleFunc(rt.pattern, handler)
		if !strings.Contains(rt.pattern, "{") && !strings.HasSuffix(rt.pattern, "/detail") {
			mux.HandleFunc(rt.pattern+"/{$}", handler)
		}
	}
	mux.HandleFunc("GET /{$}", s.serveRoot)
	mux.HandleFunc("GET /v1", s.serveV1)
	mux.HandleFunc("GET /v1/{$}", s.serveV1)
	mux.HandleFunc("/v1/", func(w http.ResponseWriter, r *http.Request) {
		s.serve(w, r, route{since: latestVersion + 1})
	})
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request, rt route) {
	if user, password, _ := r.BasicAuth(); s.opts.User != "" && (user != s.opts.User || password != s.opts.Password) {
		w.Header().Set("WWW-Authenticate", `Basic realm="Baremetal API"`)
		reply(w, http.StatusUnauthorized, record{"error": record{"message": "Incorrect username or password", "code": 401}})
		return
	}
	answer, err := s.dispatch(w, r, rt)
	if err != nil {
		replyError(w, err)
		return
	}
	reply(w, rt.status, answer)
}

func (s *Server) dispatch(w http.ResponseWriter, r *http.Request, rt route) (answer any, err error) {
	c := &call{Request: r, query: r.URL.Query()}
	if c.version, err = s.negotiate(w, r); err != nil {
		return nil, err
	}
	if c.version < rt.since {
		return nil, &fault{status: http.StatusNotFound, plain: true}
	}
	for arg := range c.query {
		if !slices.Contains(rt.args, arg) {
			return nil, invalid("Unexpected arguments: %s", arg)
		}
	}
	if r.Method == http.MethodGet {
		s.opts.DB.View(func() { answer, err = rt.handle(c) })
		return answer, err
	}
	if c.body, err = io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody)); err != nil {
		return nil, refuse(http.StatusRequestEntityTooLarge, "The request could not be read: %v", err)
	}
	err = s.opts.DB.Update(func() (err error) {
		answer, err = rt.handle(c)
		return err
	})
	return answer, err
}

// arguments decodes a body that may have only the given keys.
func (c *call) arguments(keys ...string) (record, error) {
	args := record{}
	if len(c.body) > 0 && store.Decode(c.body, &args) != nil {
		return nil, invalid("The request's body is not a JSON object")
	}
	for key := range args {
		if !slices.Contains(keys, key) {
			return nil, invalid("Unexpected arguments: %s", key)
		}
	}
	return args, nil
}

func (c *call) link(path string) string { return "http://" + c.Host + "/v1/" + path }

// now never gives the same time twice, so that every change shows.
func (s *Server) now() string {
	now := time.Now().UTC().Truncate(time.Microsecond)
	if !now.After(s.clock) {
		now = s.clock.Add(time.Microsecond)
	}
	s.clock = now
	return now.Format("2006-01-02T15:04:05.000000+00:00")
}

func reply(w http.ResponseWriter, status int, body any) {
	if body == nil {
		w.WriteHeader(status)
		return
	}
	data, rendered := body.(json.RawMessage)
	if !rendered {
		data = appendJSON(nil, body)
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(data)))
	w.WriteHeader(status)
	_, _ = w.Write(data) // it fails only if the client has gone
}

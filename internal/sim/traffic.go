package sim

import (
	"maps"
	"net/http"
	"strings"
	"sync"

	"github.com/metalbus/metalbus/internal/sim/ironicapi"
)

// Request is a kind of HTTP call.
type Request struct {
	Method string
	// Path is the route, such as /v1/nodes/{node}.
	Path string
	// Version is the microversion that was asked for, such as 1.109.
	Version string
}

// Interceptor stands in front of every HTTP call. It may call next or not.
type Interceptor func(w http.ResponseWriter, r *http.Request, next http.Handler)

type traffic struct {
	mu          sync.Mutex
	counts      map[Request]int
	interceptor Interceptor
}

func (t *traffic) watch(mux *http.ServeMux) http.Handler {
	t.counts = map[Request]int{}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, pattern := mux.Handler(r)
		route := strings.TrimPrefix(pattern, r.Method+" ")
		t.mu.Lock()
		t.counts[Request{Method: r.Method, Path: route, Version: ironicapi.RequestedVersion(r)}]++
		intercept := t.interceptor
		t.mu.Unlock()
		if intercept == nil {
			mux.ServeHTTP(w, r)
		} else {
			intercept(w, r, mux)
		}
	})
}

// Requests counts the calls that have arrived since Start.
func (r *Rack) Requests() map[Request]int {
	r.traffic.mu.Lock()
	defer r.traffic.mu.Unlock()
	return maps.Clone(r.traffic.counts)
}

// Intercept replaces the interceptor; nil removes it. The call to
// control.LeasesPath lasts for as long as simnet runs.
func (r *Rack) Intercept(interceptor Interceptor) {
	r.traffic.mu.Lock()
	defer r.traffic.mu.Unlock()
	r.traffic.interceptor = interceptor
}

package cluster

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/sim/control"
	"github.com/metalbus/metalbus/test/site"
)

// groups are the services that share a process. Each group runs twice.
var groups = [][]string{
	{service.API},
	{service.Inventory, service.Provisioning, service.HealthWatcher, service.Remediation},
	{service.Networking, service.IPDiscovery, service.Pools, service.Janitor, service.Accounting},
}

// replica reaches the rack through a proxy of its own, which tells its calls
// from those of the others.
type replica struct {
	*site.Replica
	services []string
	rackURL  string
	// changed has the last call that would change the rack.
	changed atomic.Pointer[string]
	// beforeAnswer sees each call that the rack has carried out.
	beforeAnswer atomic.Pointer[func(*http.Request)]
}

func (c *cluster) newReplica(services []string) *replica {
	rack, err := url.Parse(c.rack.URL)
	require.NoError(c.t, err)
	r, proxy := &replica{services: services}, httputil.NewSingleHostReverseProxy(rack)
	proxy.ErrorLog = zap.NewStdLog(zap.NewNop()) // replicas hang up when they are killed
	proxy.ModifyResponse = func(response *http.Response) error {
		if hook := r.beforeAnswer.Load(); hook != nil {
			(*hook)(response.Request)
		}
		return nil
	}
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		reads := []string{control.LeasesPath, string(control.Audit), string(control.Segments)}
		if request.Method != http.MethodGet && !slices.Contains(reads, request.URL.Path) {
			r.changed.Store(new(request.Method + " " + request.URL.Path))
		}
		proxy.ServeHTTP(w, request)
	}))
	c.t.Cleanup(front.Close)
	r.rackURL = front.URL
	return r
}

// serve starts a replica with the configuration as it now is.
func (c *cluster) serve(r *replica) {
	text, err := json.Marshal(c.config)
	require.NoError(c.t, err)
	file := filepath.Join(c.t.TempDir(), "metalbus.yaml")
	require.NoError(c.t, os.WriteFile(file, bytes.ReplaceAll(text, []byte(c.rack.URL), []byte(r.rackURL)), 0o600))
	r.Replica = site.SpawnServe(c.t, file, r.services...)
}

// stop ends a replica as an operator would, and keeps its log for the counts.
func (c *cluster) stop(r *replica) {
	r.End(syscall.SIGTERM)
	c.pastLogs += r.Output()
}

// holder returns the replica that has a service's lease, and the other.
func (c *cluster) holder(name string) (active, standby *replica) {
	c.eventually(name+" has a holder", func() bool {
		for n, r := range c.replicas {
			if r.Holds(name) {
				active, standby = r, c.replicas[n^1]
				return true
			}
		}
		return false
	})
	return active, standby
}

// logged counts a text in all that the replicas have logged.
func (c *cluster) logged(text string) int {
	n := strings.Count(c.pastLogs, text)
	for _, r := range c.replicas {
		n += strings.Count(r.Output(), text)
	}
	return n
}

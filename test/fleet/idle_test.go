package fleet

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/sim/ironicapi"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func TestAnIdleFleetCostsIronicOnlyAFewLists(t *testing.T) {
	s := start(t, dev.Options{Hosts: 12})
	for n := range 3 {
		s.Up(site.Instance(fmt.Sprint("web-", n)))
	}
	ctx, calls := s.Ctx(), make(chan string, 10_000)
	s.Rack.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Header.Get("X-OpenStack-Ironic-API-Version") != "" {
			call := r.Method + " " + r.URL.Path
			if strings.Contains(r.URL.Query().Get("fields"), "health") {
				call += " for health"
			}
			calls <- call
		}
		next.ServeHTTP(w, r)
	})
	defer s.Rack.Intercept(nil)

	// The last calls for the instances may trail their readiness, so any three inventories in a row will do.
	want := strings.Repeat("GET /v1/nodes\nGET /v1/nodes\nGET /v1/ports\n", 3)
	for seen := ""; !strings.HasSuffix(seen, "GET /v1/ports\n"+want); {
		select {
		case call := <-calls:
			if call != "GET /v1/nodes for health" {
				seen += call + "\n"
			}
		case <-ctx.Done():
			require.FailNow(t, "Ironic was never left with the lists alone", seen)
		}
	}
}

func TestEventsDuringADeployCostIronicNoCalls(t *testing.T) {
	s := start(t, dev.Options{Hosts: 1, Configure: func(c *config.Config) { c.Provisioning.InventoryInterval = api.Duration(time.Hour) }})
	var reads atomic.Int64
	s.Rack.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		// Only an action's read asks for this field.
		if strings.Contains(r.URL.Query().Get("fields"), "instance_info") {
			reads.Add(1)
		}
		next.ServeHTTP(w, r)
	})
	reached, release := s.Rack.Hold("host-1", ironicapi.Deploying)
	web := site.Instance("web")
	s.Apply(web)
	<-reached

	before := reads.Load()
	for n := range 10 {
		web.Metadata.Labels = map[string]string{"edit": fmt.Sprint(n)}
		s.Apply(web)
	}
	require.Equal(t, before, reads.Load())
	release()
	site.Await(s.User, "web", ready)
}

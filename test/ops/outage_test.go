package ops

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/internal/sim"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

func TestLosingNATSNeedsNoRestartAndFloodsNoLog(t *testing.T) {
	t.Parallel()
	in := initialise(t, sim.Options{Hosts: 2})
	nats := in.startNATS()
	r := site.SpawnServe(t, in.configFile)
	user := in.tenant()
	user.Up(site.Instance("before"))

	nats.Kill()
	eventually(t, "the view has gone silent", func() bool { return strings.Contains(r.Output(), "gone silent") })
	assert.Zero(t, r.Metric("lease_held"))
	assert.Equal(t, http.StatusServiceUnavailable, r.Status("/readyz"))
	assert.Equal(t, http.StatusOK, r.Status("/healthz"))
	assert.Positive(t, r.Metric("view_lag_seconds"))

	in.startNATS()
	eventually(t, "it is ready again", func() bool { return r.Status("/readyz") == http.StatusOK })
	in.login("acme.json").Up(site.Instance("after"))
	assert.Less(t, strings.Count(r.Output(), "\n"), 50, r.Output())
	site.Check(t, in.configFile, in.rack.URL)
}

func TestLosingIronicNeedsNoRestartAndFloodsNoLog(t *testing.T) {
	t.Parallel()
	const instances = 30
	in := embedded(t, instances, often)
	r := site.SpawnServe(t, in.configFile)
	user := in.tenant()
	eventually(t, "the hosts are known", func() bool { return r.Metric(`hosts{health="OK",phase="Available"}`) == instances })

	in.rack.Intercept(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if strings.HasPrefix(request.URL.Path, "/v1") {
			panic(http.ErrAbortHandler)
		}
		next.ServeHTTP(w, request)
	})
	for n := range instances {
		_, err := user.Client.Apply(user.Ctx(), site.Instance(fmt.Sprint("i-", n)), client.WithID(fmt.Sprint("request-", n)))
		assert.NoError(t, err)
	}
	eventually(t, "each has failed, and some again", func() bool {
		return r.Metric(`failing_resources{kind="instance",service="provisioning"}`) == instances &&
			r.Metric(`backend_calls_total{call="claim",result="error"`) > 3*instances
	})
	assert.Equal(t, http.StatusOK, r.Status("/readyz"))
	in.doctorSays("BackendUnreachable", "check that it runs")

	in.rack.Intercept(nil)
	site.AwaitAll(user, func(all map[string]*api.Instance) bool {
		return site.Count(all, site.In[*api.Instance](api.PhaseReady)) == instances
	})
	assert.Contains(t, r.Output(), `"correlationid":"request-`)
	assert.Less(t, strings.Count(r.Output(), `"step":`), instances/2, r.Output())
	assert.GreaterOrEqual(t, r.Metric(`requests_total{outcome="accepted"}`), float64(instances))
	assert.Positive(t, r.Metric(`network_calls_total{result="ok"}`))
	assert.Positive(t, r.Metric(`step_duration_seconds_count{kind="instance",result="retry",service="provisioning",step="claim host"}`))
	_, metrics := r.Get("/metrics")
	assert.NotContains(t, string(metrics), "acme")
}

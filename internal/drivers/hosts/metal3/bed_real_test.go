//go:build real

package metal3_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"k8s.io/client-go/rest"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backendtest"
	"github.com/metalbus/metalbus/internal/drivers/hosts/metal3"
	"github.com/metalbus/metalbus/internal/drivers/hosts/metal3/metal3test"
	"github.com/metalbus/metalbus/pkg/api"
)

var acceptAll = metal3.Accept{ImageStartsAtOnce: true, MetadataOnlyCleaning: true, NoCleaningAfterNoop: true}

func TestMetal3PassesTheSuite(t *testing.T) {
	t.Parallel()
	backendtest.Run(t, func(t *testing.T) backendtest.Bed { return newBed(t) })
}

type bed struct {
	*metal3test.Cluster
	// url is the API server in plain HTTP, for the suite's proxies.
	url      string
	enrolled int
}

func newBed(t *testing.T) *bed {
	b := &bed{Cluster: metal3test.New(t)}
	transport, err := rest.TransportFor(b.Config)
	require.NoError(t, err)
	b.url = relay(t, b.Config.Host, transport).URL
	return b
}

// relay answers 502 for a connection that breaks, on which client-go would spend
// ten seconds of retries.
func relay(t *testing.T, target string, transport http.RoundTripper) *httptest.Server {
	address, err := url.Parse(target)
	require.NoError(t, err)
	server := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { r.SetURL(address) },
		Transport:    transport,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	})
	t.Cleanup(server.Close)
	return server
}

func (b *bed) URL() string { return b.url }

func (*bed) Limits() backendtest.Limits {
	return backendtest.Limits{StartsImage: true, CleansOnUndeploy: true}
}

func (b *bed) Enrol(*testing.T, backendtest.Kind) backendtest.Host { return b.enrol() }

func (b *bed) enrol() *metal3test.Host {
	b.enrolled++
	return b.Cluster.Enrol(fmt.Sprint("host-", b.enrolled))
}

func (b *bed) Driver(t *testing.T, url string, selected ...backendtest.Host) backend.Driver {
	settings := metal3.Settings{Accept: acceptAll}
	var names []string
	for _, host := range selected {
		names = append(names, host.(*metal3test.Host).Name)
	}
	if names != nil {
		settings.Hosts.Selector = fmt.Sprintf("%s in (%s)", metal3test.NameLabel, strings.Join(names, ","))
	}
	if url != b.url {
		url = relay(t, url, nil).URL
	}
	return b.driver(t, url, settings)
}

func (b *bed) driver(t *testing.T, url string, settings metal3.Settings) *metal3.Driver {
	settings.KubeconfigFile, settings.Namespace = filepath.Join(t.TempDir(), "kubeconfig"), b.Namespace
	require.NoError(t, os.WriteFile(settings.KubeconfigFile, fmt.Appendf(nil,
		`{current-context: a, contexts: [{name: a, context: {cluster: a}}], clusters: [{name: a, cluster: {server: %q}}]}`, url), 0o600))
	d, err := metal3.New(settings, zap.NewNop())
	require.NoError(t, err)
	return d
}

// claim is a claimed host, with the driver's methods for it.
type claim struct {
	*metal3test.Host
	t      *testing.T
	bed    *bed
	driver *metal3.Driver
	owner  api.Owner
}

type method func() (bool, error)

func newClaim(t *testing.T) *claim {
	t.Parallel()
	b := newBed(t)
	c := &claim{Host: b.enrol(), t: t, bed: b, owner: backendtest.NewOwner()}
	c.accept(acceptAll)
	require.NoError(t, c.driver.Claim(t.Context(), c.ID(), c.owner))
	return c
}

func (c *claim) accept(accept metal3.Accept) {
	c.driver = c.bed.driver(c.t, c.bed.url, metal3.Settings{Hosts: metal3.Filter{All: true}, Accept: accept})
}

func (c *claim) deployThis(want backend.Deployment) method {
	return func() (bool, error) { return c.driver.Deploy(c.t.Context(), c.ID(), c.owner, want) }
}

func (c *claim) deploy(serial int64) method { return c.deployThis(backendtest.NewDeployment(serial)) }

func (c *claim) power(want api.Power) method {
	return func() (bool, error) { return c.driver.SetPower(c.t.Context(), c.ID(), c.owner, want) }
}

func (c *claim) wipe(attempt int64) method {
	return func() (bool, error) { return c.driver.Wipe(c.t.Context(), c.ID(), c.owner, attempt) }
}

func (c *claim) release() error { return c.driver.Release(c.t.Context(), c.ID(), c.owner) }

func (c *claim) finish(methods ...method) {
	c.t.Helper()
	for _, m := range methods {
		require.NoError(c.t, backendtest.Finish(c.t, m))
	}
}

func (c *claim) fails(m method) (failure *backend.Failure) {
	c.t.Helper()
	require.ErrorAs(c.t, backendtest.Finish(c.t, m), &failure)
	return failure
}

// waits checks that the method is not done, however far the controller may go.
func (c *claim) waits(m method) {
	c.t.Helper()
	for range 3 {
		done, err := m()
		require.NoError(c.t, err)
		require.False(c.t, done)
		c.Settle()
	}
}

// start calls the method until it has set an image, with the controller stopped.
func (c *claim) start(m method) {
	c.t.Helper()
	c.Settle()
	c.Freeze(always)
	c.waits(m)
	require.Contains(c.t, c.Record()["spec"], "image")
}

func (c *claim) counts(deploys, wipes int) {
	c.t.Helper()
	m := c.Machine()
	require.Equal(c.t, [2]int{deploys, wipes}, [2]int{m.Deploys, m.Wipes}, "deploys and wipes")
}

func always(metal3test.Status) bool { return true }

func in(state string) func(metal3test.Status) bool {
	return func(s metal3test.Status) bool { return s.Provisioning.State == state }
}

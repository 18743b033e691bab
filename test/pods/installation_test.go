//go:build pods && linux

package pods

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/sim"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

const (
	// nodeAddress is where pods find what the test serves.
	nodeAddress = "10.244.0.1"
	// longest bounds a script, of which some wait for several rollouts.
	longest = 15 * time.Minute
	poll    = 500 * time.Millisecond

	// prelude spares the scripts a flag, and makes Helm patient with a busy machine.
	prelude = `k() { kubectl -n metalbus "$@"; }
helm() { command helm "$@" --timeout 10m; }
`
	// The affinity lets three NATS servers share the node.
	values = `
secrets: {backend: ironic}
api: {plaintext: true}
nats: {image: localhost/nats:dev, affinity: {nodeAffinity: {}}, resources: {requests: {cpu: 10m}}}
defaults: {resources: {requests: {cpu: 10m}}}
config:
  api: {imagePrefixes: [%q]}
  backend: %s
networkManagers:
  - {name: rack, driver: simnet, settings: {url: %q}}
`
)

// installation is an operator's folder, the cluster and the rack.
type installation struct {
	dir  string
	rack *sim.Rack
	// rackURL is the rack's as pods reach it.
	rackURL string
	// token is the tenant acme's.
	token string
	// kept is an instance as it was at the backup, and history its events.
	kept    *api.Instance
	history []events.Event
}

// prepare does what comes before `helm install`.
func prepare(t *testing.T) *installation {
	require.DirExists(t, os.Getenv("RIG_NODE_VOLUMES"), "run this with `make test-pods`, which has a cluster of its own")
	in := &installation{dir: t.TempDir()}
	var err error
	in.rack, err = sim.Start(t.Context(), sim.Options{Hosts: 2, Instant: true, User: "metalbus", Password: "opensesame"})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, in.rack.Close()) })
	require.NoError(t, os.CopyFS(in.path("deploy/chart"), os.DirFS("../../deploy/chart")))
	in.write(t, "ironic-password", "opensesame")
	in.sh(t, manual(t, "Install with Helm")[0])

	// The back end has TLS and a password, or doctor would rightly object.
	in.sh(t, "metalbus init --dir site --renew --tls-name "+nodeAddress)
	in.rackURL = "http://" + in.expose(t, (*http.Server).Serve)
	secure := in.expose(t, func(s *http.Server, l net.Listener) error {
		return s.ServeTLS(l, in.path("site/server.pem"), in.path("site/server.key"))
	})
	in.write(t, "values.yaml", fmt.Sprintf(values, strings.TrimSuffix(site.Image.URL, "debian.qcow2"), in.backend(t, map[string]any{
		"url": "https://" + secure, "caFile": "/etc/metalbus/tls/ca.pem", "passwordFile": "/etc/metalbus/backend/password",
	}), in.rackURL))
	return in
}

// backend returns the configuration of the rack's back end, with more settings.
func (in *installation) backend(t *testing.T, more map[string]any) []byte {
	settings := map[string]any{"username": "metalbus"}
	require.NoError(t, json.Unmarshal(in.rack.Backend.Settings, &settings))
	maps.Copy(settings, more)
	text, err := json.Marshal(map[string]any{"driver": in.rack.Backend.Driver, "settings": settings})
	require.NoError(t, err)
	return text
}

// expose serves the rack, which listens on loopback, where pods can reach it.
func (in *installation) expose(t *testing.T, serve func(*http.Server, net.Listener) error) (address string) {
	target, err := url.Parse(in.rack.URL)
	require.NoError(t, err)
	listener, err := net.Listen("tcp", nodeAddress+":0")
	require.NoError(t, err)
	proxy := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, FlushInterval: -1}
	proxy.ErrorLog = log.New(io.Discard, "", 0) // every pod that ends cuts a long poll
	server := &http.Server{Handler: proxy, ReadHeaderTimeout: site.Patience}
	t.Cleanup(func() { server.Close() })
	go func() { _ = serve(server, listener) }() // it ends with Close
	return listener.Addr().String()
}

func manual(t *testing.T, heading string) []string {
	return site.ShellBlocks(t, "../../docs/kubernetes.md", heading)
}

func (in *installation) path(name string) string { return filepath.Join(in.dir, name) }

func (in *installation) write(t *testing.T, name, text string) {
	require.NoError(t, os.WriteFile(in.path(name), []byte(text), 0o600))
}

// try runs a script in the operator's folder. An error has all that it printed.
func (in *installation) try(script string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), longest)
	defer cancel()
	cmd, stderr := exec.CommandContext(ctx, "bash", "-eo", "pipefail", "-c", prelude+script), &bytes.Buffer{}
	cmd.Dir, cmd.Env, cmd.Stderr, cmd.WaitDelay = in.dir, append(os.Environ(), "HOME="+in.dir), stderr, time.Second
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w:\n%s%s", script, err, output, stderr)
	}
	return strings.TrimSpace(string(output)), err
}

func (in *installation) sh(t *testing.T, script string) string {
	t.Helper()
	output, err := in.try(script)
	require.NoError(t, err)
	return output
}

// until runs a script until it succeeds.
func (in *installation) until(t *testing.T, script string) {
	t.Helper()
	eventually(t, func() error { _, err := in.try(script); return err })
}

func eventually(t *testing.T, try func() error) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) { assert.NoError(t, try()) }, site.Patience, poll)
}

// forward brings NATS to localhost until the test ends, or the pod that it chose.
func (in *installation) forward(t *testing.T) {
	t.Helper()
	p := site.Spawn(t, "kubectl", "-n", "metalbus", "port-forward", "service/metalbus-nats", "4222")
	require.Eventually(t, func() bool { return strings.Contains(p.Output(), "Forwarding from") }, site.Patience, poll)
}

func (in *installation) context(t *testing.T, file string) client.Context {
	c, err := client.LoadContext(in.path(file))
	require.NoError(t, err)
	return c
}

// login connects the operator and the tenant acme, through a new port-forward.
func (in *installation) login(t *testing.T) (operator, acme *site.User) {
	t.Helper()
	in.forward(t)
	return site.Login(t, in.context(t, "site/operator.json")), site.Login(t, in.context(t, "acme.json"))
}

// address is that of a Service, whose name does not resolve outside pods.
func (in *installation) address(t *testing.T, service string) string {
	return in.sh(t, "k get service metalbus-"+service+" -o jsonpath='{.spec.clusterIP}:{.spec.ports[0].port}'")
}

// describe says what a person would look at after a failure.
func (in *installation) describe(t *testing.T) {
	output, err := in.try(`k get pods,pvc -o wide; k get events --field-selector type=Warning | tail -n 30
k logs -l app.kubernetes.io/instance=metalbus --prefix --tail 25 --ignore-errors`)
	t.Log(output, err)
}

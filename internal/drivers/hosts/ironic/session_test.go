package ironic_test

import (
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backendtest"
	"github.com/metalbus/metalbus/internal/drivers/hosts/ironic"
	"github.com/metalbus/metalbus/internal/sim"
	"github.com/metalbus/metalbus/pkg/api"
)

func writeFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func noNodes(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"nodes": []}`) }

func TestBadSettingsAreRefusedByName(t *testing.T) {
	const url = "http://127.0.0.1:1"
	clouds := writeFile(t, "clouds:\n  bare: {auth_type: none}\n  basic: {auth: {username: u, password: hunter2}}\n")
	for want, settings := range map[string]ironic.Settings{
		"url: give":                     {},
		"url: must look like":           {URL: "127.0.0.1:6385"},
		"url: must hold no credentials": {URL: "http://u:hunter2@127.0.0.1:1"},
		"username: needs exactly one":   {URL: url, Username: "u"},
		"username: is needed":           {URL: url, PasswordEnv: "X"},
		"passwordEnv: the environment":  {URL: url, Username: "u", PasswordEnv: "METALBUS_TEST_UNSET"},
		"is empty":                      {URL: url, Username: "u", PasswordFile: writeFile(t, "\r\n")},
		"passwordFile: open":            {URL: url, Username: "u", PasswordFile: filepath.Join(t.TempDir(), "none")},
		"holds no PEM certificate":      {URL: "https://127.0.0.1:1", CAFile: writeFile(t, "hunter2")},
		"cloud: is needed":              {URL: url, CloudsFile: clouds},
		`"other" not found`:             {Cloud: "other", CloudsFile: clouds},
		"has no auth section":           {Cloud: "bare", CloudsFile: clouds},
		"url: is needed":                {Cloud: "basic", CloudsFile: clouds},
		"timeout":                       {URL: url, Timeout: -1},
		"maxConnections":                {URL: url, MaxConnections: -1},
		"nodes.all":                     {URL: url, Nodes: ironic.Filter{All: true, Owner: "p"}},
		"nodes.names":                   {URL: url, Nodes: ironic.Filter{Names: []string{""}}},
		"nodes.extra":                   {URL: url, Nodes: ironic.Filter{Extra: map[string]string{"metalbus": "yes"}}},
	} {
		_, err := ironic.New(settings, zap.NewNop())
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestThePasswordComesFromAFileTheEnvironmentOrCloudsYAML(t *testing.T) {
	url := newSimBed(t, sim.Options{Hosts: 1, User: "u", Password: "pä ss"}).url
	t.Setenv("IRONIC_PASSWORD", "pä ss")
	for _, settings := range []ironic.Settings{
		{URL: url, Username: "u", PasswordFile: writeFile(t, "\ufeffpä ss\r\n")},
		{URL: url + "/v1/", Username: "u", PasswordEnv: "IRONIC_PASSWORD"},
		{URL: url + "/", Cloud: "c", CloudsFile: writeFile(t, "\ufeffclouds:\r\n  c:\r\n    auth: {username: u, password: pä ss}\r\n")},
	} {
		settings.Nodes = everyNode
		hosts, err := newDriver(t, settings).List(t.Context())
		require.NoError(t, err)
		require.Len(t, hosts, 1)
	}
	_, err := newDriver(t, ironic.Settings{URL: url}).List(t.Context())
	require.ErrorContains(t, err, "check the credentials")
}

func TestKeystoneIsAskedAtFirstUseAndAgainWhenTheTokenExpires(t *testing.T) {
	var logIns, valid atomic.Int64
	mux := http.NewServeMux()
	server := httptest.NewServer(mux)
	defer server.Close()
	mux.HandleFunc("POST /v3/auth/tokens", func(w http.ResponseWriter, _ *http.Request) {
		if logIns.Add(1) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		valid.Store(logIns.Load())
		w.Header().Set("X-Subject-Token", fmt.Sprint(valid.Load()))
		w.WriteHeader(http.StatusCreated)
		fmt.Fprintf(w, `{"token": {"catalog": [{"type": "baremetal", "endpoints": [{"interface": "public", "url": "%s/ironic"}]}]}}`, server.URL)
	})
	mux.HandleFunc("GET /ironic/{$}", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"versions": [{"id": "v1", "status": "CURRENT", "min_version": "1.1", "version": "1.115"}]}`)
	})
	mux.HandleFunc("GET /ironic/v1/nodes", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Auth-Token") != fmt.Sprint(valid.Load()) {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		noNodes(w, r)
	})
	d := newDriver(t, ironic.Settings{Cloud: "c", CloudsFile: writeFile(t,
		"clouds:\n  c:\n    auth: {auth_url: "+server.URL+"/v3, username: u, password: p, user_domain_name: Default, system_scope: all}\n")})
	list := func() error { _, err := d.List(t.Context()); return err }

	require.Zero(t, logIns.Load())
	require.ErrorContains(t, list(), "503")
	require.NoError(t, list())
	require.NoError(t, list())
	require.EqualValues(t, 2, logIns.Load())
	valid.Store(0)
	require.NoError(t, list())
	require.EqualValues(t, 3, logIns.Load())
}

func TestACustomCAIsTrustedOnlyWhenNamed(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(noNodes))
	defer server.Close()
	ca := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	_, err := newDriver(t, ironic.Settings{URL: server.URL}).List(t.Context())
	require.ErrorContains(t, err, "certificate")
	_, err = newDriver(t, ironic.Settings{URL: server.URL, CAFile: writeFile(t, "\ufeff"+strings.ReplaceAll(ca, "\n", "\r\n"))}).List(t.Context())
	require.NoError(t, err)
}

func TestARequestThatHangsEndsAtTheTimeout(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	defer server.Close()
	_, err := newDriver(t, ironic.Settings{URL: server.URL, Timeout: api.Duration(20 * time.Millisecond)}).List(t.Context())
	require.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestAServerThatIsNotIronicNeverLooksLikeAnEmptyOne(t *testing.T) {
	for _, handler := range []http.HandlerFunc{
		http.NotFound,
		func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "{}") },
		func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") },
	} {
		server := httptest.NewServer(handler)
		d := newDriver(t, ironic.Settings{URL: server.URL, Nodes: everyNode})
		_, err := d.List(t.Context())
		require.Error(t, err)
		owner := backendtest.NewOwner()
		_, err = d.Get(t.Context(), owner.UID)
		require.Error(t, err)
		require.NotErrorIs(t, err, backend.ErrNotFound)
		require.Error(t, d.Release(t.Context(), owner.UID, owner))
		server.Close()
	}
}

func TestNoErrorQuotesTheRequest(t *testing.T) {
	for _, refuse := range []func(http.ResponseWriter, string){
		func(w http.ResponseWriter, body string) { http.Error(w, body, http.StatusBadGateway) },
		func(w http.ResponseWriter, _ string) {
			fault(w, http.StatusBadRequest, "Invalid configdrive format: 'top-secret' is too long")
		},
	} {
		c := claim(t, newSimBed(t, paces["Instant"]), backendtest.Plain, backendtest.NewOwner())
		c.onVerb(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			body, _ := io.ReadAll(r.Body)
			refuse(w, string(body))
		})
		err := c.deploy(backendtest.NewDeployment(1))
		require.Error(t, err)
		require.NotContains(t, fmt.Sprintf("%v %#v %v", err, err, c.Record()), "top-secret")
	}
}

package ironic_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/drivers/hosts/ironic"
)

func cloud(t *testing.T, entry string, args ...any) ironic.Settings {
	return ironic.Settings{Cloud: "c", CloudsFile: writeFile(t, "clouds:\n  other: {auth_type: v3oidcpassword}\n  c: "+fmt.Sprintf(entry, args...))}
}

func TestACloudsEndpointAndTrustAreUsedAndOtherServicesKeysAreLeftAlone(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, _, _ := r.BasicAuth()
		assert.Equal(t, "u", user)
		noNodes(w, r)
	}))
	defer server.Close()
	for _, entry := range []string{
		`{auth_type: http_basic, endpoint: %q, verify: false, auth: {username: u, password: p}, compute_api_version: 2}`,
		`{auth_type: http_basic, insecure: true, auth: {endpoint: %q, auth_url: "http://127.0.0.1:1", username: u, password: p}}`,
		`{baremetal_endpoint_override: %q, baremetal_introspection_endpoint_override: "http://127.0.0.1:1", insecure: true, auth: {username: u, password: p}}`,
	} {
		_, err := newDriver(t, cloud(t, entry, server.URL)).List(t.Context())
		require.NoError(t, err, entry)
	}
}

func TestACloudsDefaultDomainAndTimeoutAreUsed(t *testing.T) {
	asked := make(chan []byte, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		asked <- body
		<-r.Context().Done()
	}))
	defer server.Close()
	const entry = `{api_timeout: 1.5, auth: {auth_url: "%s/v3", username: u, password: p, project_name: lab, default_domain: corp}}`
	_, err := newDriver(t, cloud(t, entry, server.URL)).List(t.Context())
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.JSONEq(t, `{"auth": {"scope": {"project": {"name": "lab", "domain": {"id": "corp"}}},
		"identity": {"methods": ["password"], "password": {"user": {"name": "u", "password": "p", "domain": {"id": "corp"}}}}}}`, string(<-asked))
}

func TestWhatACloudSaysOfOurConnectionIsNeverPassedOver(t *testing.T) {
	for entry, want := range map[string]string{
		`{auth: {pasword: hunter2}}`:                 "auth.pasword: is not supported",
		`{auth: {token: hunter2}}`:                   "auth.auth_url: is needed",
		`{password: hunter2}`:                        "password: belongs under auth",
		`{auth_type: v3oidcpassword}`:                "auth_type: must be one of",
		`{region-name: east}`:                        "region-name: write it as region_name",
		`{regions: [east, west]}`:                    "regions: name the one",
		`{interface: private}`:                       "interface: must be one of",
		`{identity_api_version: 2}`:                  "identity_api_version: must be one of",
		`{baremetal_service_name: other}`:            "baremetal_service_name: is not supported",
		`{api_timeout: soon}`:                        "api_timeout: must be a number",
		`{endpoint: "http://u:hunter2@127.0.0.1:1"}`: "endpoint: must look like",
	} {
		_, err := ironic.New(cloud(t, "%s", entry), zap.NewNop())
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
	}
	_, err := ironic.New(ironic.Settings{URL: "http://127.0.0.1:1", CAFile: "ca.pem"}, zap.NewNop())
	require.ErrorContains(t, err, "caFile: has no use")
	_, err = ironic.New(ironic.Settings{Cloud: "c", CloudsFile: writeFile(t, "")}, zap.NewNop())
	require.ErrorContains(t, err, `"c" not found under clouds`)
}

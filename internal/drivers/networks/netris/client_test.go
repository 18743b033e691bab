package netris_test

import (
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/drivers/networks/netris"
	"github.com/metalbus/metalbus/internal/drivers/networks/netris/netristest"
)

func count(requests []string, prefix string) int {
	return len(slices.DeleteFunc(slices.Clone(requests), func(r string) bool { return !strings.HasPrefix(r, prefix) }))
}

func TestEachQuirkIsProducedAndBorne(t *testing.T) {
	const vpc = `{"name": "other", "adminTenant": {"id": 4}}`
	for quirk, c := range map[string]struct {
		quirks           netristest.Quirks
		call, body, says string
		status           int
	}{
		"NumbersAsStrings": {netristest.Quirks{NumbersAsStrings: true}, "GET /api/v2/vpc", "", `"id":"1"`, 200},
		"BareID":           {netristest.Quirks{BareIDs: true}, "POST /api/v2/vpc", vpc, `"data":1`, 201},
		"EmptyDelete":      {netristest.Quirks{BareIDs: true}, "DELETE /api/acl", `{"id": []}`, "", 204},
		"NestedPorts":      {netristest.Quirks{NestedPorts: true}, "GET /api/v2/ports?switchID=0", "", `"data":{"data":[]}`, 200},
		"QuietRefusal":     {netristest.Quirks{QuietRefusals: true}, "DELETE /api/v2/vpc/1", "", `"isSuccess":false`, 200},
		"Dependants":       {netristest.Quirks{}, "DELETE /api/v2/vpc/1", "", "in use", 400},
		"UnfilteredIPAM":   {netristest.Quirks{}, "GET /api/v2/ipam/subnets", "", `"data":[]`, 200},
		"NoMACOnAPort":     {netristest.Quirks{}, "GET /api/v2/ports?switchID=103", "", `{"id":101,"name":"eth0@host-1","port":"eth0"}`, 200},
		"WideACL": {netristest.Quirks{}, "POST /api/acl",
			`{"name": "wide", "action": "permit", "proto": "all", "reverse": "no", "src_prefix": "0.0.0.0/0", "dst_prefix": "10.0.0.0/16"}`, "out of this deployment", 400},
	} {
		t.Run(quirk, func(t *testing.T) {
			b := newBed(t, 1)
			b.SetQuirks(c.quirks)
			status, answer := b.ask(c.call, "%s", c.body)
			assert.Equal(t, c.status, status)
			assert.Contains(t, answer, c.says)

			before, s := b.Objects(), b.tenant()
			b.wire(1, fixed(s, 9))
			assert.Equal(t, name(s.ID), b.VNetOf("host-1", "eth0"))
			require.ErrorContains(t, b.driver.RemoveNetwork(t.Context(), s.Network.ID), "in use")
			require.ErrorContains(t, b.driver.RemoveSubnet(t.Context(), s), "still has 1 ports")
			b.wire(1)
			require.NoError(t, b.driver.RemoveSubnet(t.Context(), s))
			require.NoError(t, b.driver.RemoveNetwork(t.Context(), s.Network.ID))
			assert.Equal(t, before, b.Objects())
		})
	}
}

func TestA304IsNeverAnEmptyList(t *testing.T) {
	b := newBed(t, 1, uncached)
	b.Requests()
	b.SetQuirks(netristest.Quirks{NotModified: 2})
	require.NoError(t, b.driver.EnsureSubnet(t.Context(), b.subnet))
	b.SetQuirks(netristest.Quirks{NotModified: 1})
	require.ErrorContains(t, b.driver.EnsureNetwork(t.Context(), b.subnet.Network), "304")
	require.ErrorContains(t, b.driver.RemoveSubnet(t.Context(), b.subnet), "304")
	_, err := b.driver.Leases(t.Context())
	require.ErrorContains(t, err, "304")
	assert.Empty(t, b.writes())
}

func TestAnAnswerThatIsNoListIsNeverAnEmptyOne(t *testing.T) {
	b := newBed(t, 1)
	for _, body := range []string{"", "<html>", `{"data": []}`, `{"isSuccess": true}`, `{"isSuccess": true, "data": {}}`, `{"isSuccess": true, "data": "ok"}`} {
		b.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			assert.Equal(t, "no-cache", r.Header.Get("Cache-Control"))
			fmt.Fprint(w, body)
			return true
		})
		require.Error(t, b.driver.RemoveNetwork(t.Context(), b.subnet.Network.ID), body)
	}
}

func TestAnExpiredLoginIsRenewedOnceWhateverTheStatus(t *testing.T) {
	b := newBed(t, 1)
	for _, status := range []int{401, 403, 302, 500, 200} {
		b.SetQuirks(netristest.Quirks{ExpiredStatus: status})
		b.ExpireLogins()
		b.Requests()
		var calls sync.WaitGroup
		for range 8 {
			calls.Go(func() {
				_, err := b.driver.Audit(t.Context())
				assert.NoError(t, err)
			})
		}
		calls.Wait()
		assert.Equal(t, 1, count(b.Requests(), "POST /api/auth"), status)
	}
}

func TestAWrongPasswordIsNotShownAndANewOneNeedsNoRestart(t *testing.T) {
	file := filepath.Join(t.TempDir(), "password")
	require.NoError(t, os.WriteFile(file, []byte("hunter2"), 0o600))
	b := newBed(t, 1)
	b.restart(func(s *netris.Settings) { s.PasswordFile, s.PollInterval = file, 1 })
	b.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		sent, _ := io.ReadAll(r.Body)
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprintf(w, `{"isSuccess": false, "message": %q}`, sent)
		return true
	})
	_, err := b.driver.Audit(t.Context())
	require.ErrorContains(t, err, `log in to Netris as "metalbus"`)
	assert.NotContains(t, err.Error(), "hunter2")

	b.Intercept(nil)
	require.NoError(t, os.WriteFile(file, []byte("\ufeff"+netristest.Password+"\r\n"), 0o600))
	_, err = b.driver.Audit(t.Context())
	require.NoError(t, err)
}

func TestTheControllersCertificateIsChecked(t *testing.T) {
	b := newBed(t, 1)
	plain, err := url.Parse(b.URL)
	require.NoError(t, err)
	front := httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(plain))
	defer front.Close()
	b.restart(func(s *netris.Settings) { s.URL = front.URL })
	_, err = b.driver.Audit(t.Context())
	require.ErrorContains(t, err, "certificate")

	ca := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw}), 0o600))
	b.restart(func(s *netris.Settings) { s.URL, s.CAFile = front.URL+"/", ca })
	_, err = b.driver.Audit(t.Context())
	require.NoError(t, err)
}

func TestBadSettingsAreNamed(t *testing.T) {
	good := netristest.Start(t, 0).Settings()
	for want, change := range map[string]func(*netris.Settings){
		"url: must look":       func(s *netris.Settings) { s.URL = "netris.example" },
		"url: must hold no":    func(s *netris.Settings) { s.URL = "https://u:hunter2@netris.example" },
		"username: ":           func(s *netris.Settings) { s.Username = "" },
		"exactly one of":       func(s *netris.Settings) { s.PasswordEnv = "HOME" },
		"passwordEnv: ":        func(s *netris.Settings) { s.PasswordFile, s.PasswordEnv = "", "METALBUS_UNSET" },
		"accept.sharedProvis":  func(s *netris.Settings) { s.Accept.SharedProvisioningNetwork = false },
		"siteID: ":             func(s *netris.Settings) { s.SiteID = 0 },
		"tenantID: ":           func(s *netris.Settings) { s.TenantID = 0 },
		"provisioningVNet: ":   func(s *netris.Settings) { s.ProvisioningVNet = "" },
		"caFile: has no use":   func(s *netris.Settings) { s.URL, s.CAFile = "http://127.0.0.1:1", "ca.pem" },
		"aclDefaultPolicy: ":   func(s *netris.Settings) { s.ACLDefaultPolicy = "allow" },
		"must not be negative": func(s *netris.Settings) { s.Timeout = -1 },
		"a server of its own":  func(s *netris.Settings) { s.Servers = map[string]string{"a": "one", "b": "one"} },
	} {
		s := good
		change(&s)
		_, err := netris.New(s, zap.NewNop())
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

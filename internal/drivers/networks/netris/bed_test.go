package netris_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/netris"
	"github.com/metalbus/metalbus/internal/drivers/networks/netris/netristest"
	"github.com/metalbus/metalbus/pkg/api"
)

var (
	anywhere       = netip.MustParsePrefix("0.0.0.0/0")
	onProvisioning = fabric.Link{OnProvisioning: true}
)

// bed is a driver on a controller with one subnet, 10.0.1.0/24.
type bed struct {
	*testing.T
	*netristest.Controller
	driver *netris.Driver
	subnet fabric.Subnet
	// operator is logged in beside the driver.
	operator *http.Client
}

func newBed(t *testing.T, servers int, changes ...func(*netris.Settings)) *bed {
	t.Parallel()
	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	b := &bed{T: t, Controller: netristest.Start(t, servers), operator: &http.Client{Jar: jar}}
	b.restart(changes...)
	b.subnet = b.tenant()
	b.must("POST /api/auth", `{"user": %q, "password": %q, "auth_scheme_id": 1}`, netristest.User, netristest.Password)
	return b
}

func uncached(s *netris.Settings) { s.CacheTime = 1 }

func (b *bed) restart(changes ...func(*netris.Settings)) {
	settings := b.Settings()
	for _, change := range changes {
		change(&settings)
	}
	var err error
	b.driver, err = netris.New(settings, zap.NewNop())
	require.NoError(b, err)
}

func (b *bed) tenant() fabric.Subnet {
	b.Helper()
	s := fabric.Subnet{
		ID: uuid.NewString(), Network: fabric.Network{ID: uuid.NewString(), CIDR: netip.MustParsePrefix("10.0.0.0/16")},
		CIDR: netip.MustParsePrefix("10.0.1.0/24"), Gateway: netip.MustParseAddr("10.0.1.1"), DHCP: true,
	}
	require.NoError(b, b.driver.EnsureNetwork(b.Context(), s.Network))
	require.NoError(b, b.driver.EnsureSubnet(b.Context(), s))
	return s
}

func name(id string) string { return "metalbus-" + id }
func host(n int) string     { return fmt.Sprint("host-", n) }
func mac(n, port int) string {
	return fmt.Sprintf("52:54:00:ab:%02x:%02x", n, port)
}

func on(s fabric.Subnet, ingress ...fabric.Rule) fabric.Link {
	return fabric.Link{Attachments: []fabric.Attachment{{Subnet: s, Ingress: ingress}}}
}

// fixed is an attachment whose address, 10.0.1.n, is not leased.
func fixed(s fabric.Subnet, n byte, ingress ...fabric.Rule) fabric.Link {
	p := on(s, ingress...)
	p.Untagged().Address = netip.AddrFrom4([4]byte{10, 0, 1, n})
	return p
}

func (b *bed) tryWire(n int, ports ...fabric.Link) error {
	w := fabric.Wiring{Handover: api.Handover{Host: host(n)}, Links: make([]fabric.Link, max(2, len(ports)))}
	copy(w.Links, ports)
	for i := range w.Links {
		w.Links[i].Interface = api.Interface{Name: fmt.Sprint("eth", i), MAC: mac(n, i), Provisioning: i == 0}
	}
	return b.driver.Wire(b.Context(), w)
}

func (b *bed) wire(n int, ports ...fabric.Link) {
	b.Helper()
	require.NoError(b, b.tryWire(n, ports...))
}

// writes lists those since the requests were last asked for.
func (b *bed) writes() []string {
	return slices.DeleteFunc(b.Requests(), func(r string) bool { return strings.HasPrefix(r, "GET ") || r == "POST /api/auth" })
}

// ask is the operator's call, such as "GET /api/acl".
func (b *bed) ask(call, body string, args ...any) (status int, answer string) {
	b.Helper()
	method, path, _ := strings.Cut(call, " ")
	request, err := http.NewRequest(method, b.URL+path, strings.NewReader(fmt.Sprintf(body, args...)))
	require.NoError(b, err)
	request.Header.Set("Content-Type", "application/json")
	response, err := b.operator.Do(request)
	require.NoError(b, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(b, err)
	return response.StatusCode, string(text)
}

func (b *bed) must(call, body string, args ...any) string {
	b.Helper()
	status, answer := b.ask(call, body, args...)
	require.Equal(b, http.StatusOK, status, answer)
	return answer
}

// id finds a row in a list.
func (b *bed) id(path, name string) int {
	b.Helper()
	var list struct {
		Data []struct {
			ID   int
			Name string
		}
	}
	require.NoError(b, json.Unmarshal([]byte(b.must("GET "+path, "")), &list))
	for _, row := range list.Data {
		if strings.HasPrefix(row.Name, name) {
			return row.ID
		}
	}
	require.FailNow(b, "no such row", "%s in %s", name, path)
	return 0
}

func (b *bed) vnetPath(name string) string {
	return fmt.Sprint("/api/v2/vnet/", b.id("/api/v2/vnet", name))
}

// portEntry puts a server's port on a V-Net.
func (b *bed) portEntry(server, port string) string {
	id := b.id(fmt.Sprint("/api/v2/ports?switchID=", b.id("/api/v2/hw", server)), port)
	return fmt.Sprintf(`{"id": %d, "state": "active", "accessMode": true}`, id)
}

// vnetBody has no gateway.
func vnetBody(name string, ports ...string) string {
	return fmt.Sprintf(`{"name": %q, "state": "active", "vlan": "auto", "sites": [{"id": %d}], "tenant": {"id": %d}, "ports": [%s]}`,
		name, netristest.SiteID, netristest.TenantID, strings.Join(ports, ","))
}

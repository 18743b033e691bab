package redfish_test

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/drivers/hosts/redfish"
	"github.com/metalbus/metalbus/pkg/api"
)

// serve is a BMC over TLS. ~ in a path or a page stands for /redfish/v1.
func serve(t *testing.T, pages map[string]string) backend.BMC {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		path := strings.Replace(r.URL.Path, "/redfish/v1", "~", 1)
		switch _, password, _ := r.BasicAuth(); {
		case path == "~/":
			fmt.Fprint(w, "{}")
		case password != "hunter2":
			http.Error(w, "wrong password "+password, http.StatusUnauthorized)
		case pages[path] == "":
			http.NotFound(w, r)
		case strings.HasPrefix(pages[path], "http"):
			http.Redirect(w, r, pages[path], http.StatusFound)
		default:
			fmt.Fprint(w, strings.ReplaceAll(pages[path], "~", "/redfish/v1"))
		}
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	address, err := resource.ParseBMCAddress(server.URL)
	require.NoError(t, err)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return backend.BMC{BMCAddress: address, Username: "root", Password: "hunter2", CABundle: string(ca)}
}

const oneSystem = `{"Members": [{"@odata.id": "~/Systems/1"}]}`

func TestRefusalSaysWhatIsWrongAndNeverThePassword(t *testing.T) {
	good := serve(t, map[string]string{"~/Systems": oneSystem, "~/Systems/1": "{}"})
	for want, spoil := range map[error]func(*backend.BMC){
		redfish.ErrLogin:       func(b *backend.BMC) { b.Password = "hunter3" },
		redfish.ErrCertificate: func(b *backend.BMC) { b.CABundle = "" },
		redfish.ErrSystem:      func(b *backend.BMC) { b.System = "/redfish/v1/Systems/2" },
	} {
		bmc := good
		spoil(&bmc)
		_, err := redfish.Open(t.Context(), bmc)
		require.ErrorIs(t, err, want)
		assert.NotContains(t, err.Error(), "hunter")
	}
	good.CABundle, good.Insecure = "", true
	c, err := redfish.Open(t.Context(), good)
	require.NoError(t, err)
	defer c.Close()
	assert.Equal(t, "/redfish/v1/Systems/1", c.SystemPath())
}

func TestLoginGoesNowhereButToTheBMC(t *testing.T) {
	var reached atomic.Bool
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Store(true) }))
	defer other.Close()
	_, err := redfish.Open(t.Context(), serve(t, map[string]string{"~/Systems": other.URL}))
	require.ErrorContains(t, err, "refers to another address")
	assert.False(t, reached.Load())
}

func TestPartsThatCanBeReadAreNamedThoughOthersCannot(t *testing.T) {
	c, err := redfish.Open(t.Context(), serve(t, map[string]string{
		"~/Systems":   oneSystem,
		"~/Systems/1": `{"Storage": {"@odata.id": "~/S"}, "Memory": {"@odata.id": "~/Gone"}, "Links": {"Chassis": [{"@odata.id": "~/C"}]}}`,
		"~/S":         `{"Members": [{"@odata.id": "~/S/1"}]}`,
		"~/S/1":       `{"Drives": [{"@odata.id": "~/D"}]}`,
		"~/D":         `{"Name": "Bay 3", "SerialNumber": "A", "FailurePredicted": true, "Status": {"Health": "OK"}}`,
		"~/C":         `{"PowerSubsystem": {"@odata.id": "~/P"}, "ThermalSubsystem": {"@odata.id": "~/T"}}`,
		"~/P":         `{"PowerSupplies": {"@odata.id": "~/P/S"}}`,
		"~/P/S":       `{"Members": [{"@odata.id": "~/P/S/2"}]}`,
		"~/P/S/2":     `{"Name": "PS2", "Status": {"Health": "Critical"}}`,
		"~/T":         `{"Fans": {"@odata.id": "~/T/F"}}`,
		"~/T/F":       `{"Members": [{"@odata.id": "~/T/F/1"}]}`,
		"~/T/F/1":     `{"Name": "Fan 1", "Status": {"Health": "Warning"}}`,
	}))
	require.NoError(t, err)
	defer c.Close()
	parts, err := c.FailingParts()
	require.ErrorContains(t, err, "/redfish/v1/Gone")
	assert.Equal(t, []api.FailingPart{
		{Type: "power supply", Name: "PS2", Health: "Critical"}, {Type: "disk", Name: "Bay 3", Serial: "A", Health: "Warning"}, {Type: "fan", Name: "Fan 1", Health: "Warning"},
	}, parts)
}

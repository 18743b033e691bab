package metal3

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/metalbus/metalbus/internal/backend"
	"github.com/metalbus/metalbus/internal/backend/backendtest"
	"github.com/metalbus/metalbus/internal/drivers/ironic"
	"github.com/metalbus/metalbus/pkg/api"
)

// hostWith lays JSON over a free host.
func hostWith(t *testing.T, layers ...string) *bareMetalHost {
	const free = `{"metadata": {"namespace": "rack", "name": "a", "labels": {"size": "small", "metalbus.io/rack": "r1"}},
		"status": {"operationalStatus": "OK", "provisioning": {"state": "available"},
		"hardware": {"cpu": {"count": 8}, "systemVendor": {"manufacturer": "No Label"}, "nics": [{"name": "eth0", "mac": "02:00:00:00:00:01"}]}}}`
	h := &bareMetalHost{}
	for _, layer := range append([]string{free}, layers...) {
		require.NoError(t, json.Unmarshal([]byte(layer), h))
	}
	return h
}

func TestOnlyAFitHostIsOffered(t *testing.T) {
	d := &Driver{filter: labels.Everything(), typeLabel: "size"}
	describe := func(layer string) backend.Host { h := hostWith(t, layer); return d.describe(h, hardwareOf(h, nil)) }
	require.Equal(t, backend.Host{
		ID: "rack/a", Name: "a", Type: "small", Selected: true, Idle: true, State: "available", Power: api.PowerOff,
		Facts: map[string]string{"namespace": "rack", "rack": "r1", "cpus": "8"},
	}, describe(`{}`))
	require.True(t, describe(`{"status": {"provisioning": {"state": "ready"}}}`).Idle)

	for layer, state := range map[string]string{
		`{"metadata": {"annotations": {"baremetalhost.metal3.io/paused": ""}}}`:       "paused",
		`{"metadata": {"annotations": {"baremetalhost.metal3.io/detached": ""}}}`:     "detached",
		`{"metadata": {"annotations": {"capm3.metal3.io/unhealthy": ""}}}`:            "unhealthy",
		`{"metadata": {"annotations": {"capi.metal3.io/unhealthy": ""}}}`:             "unhealthy",
		`{"metadata": {"annotations": {"reboot.metal3.io/other": ""}}}`:               "held off",
		`{"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}`:                 "being deleted",
		`{"metadata": {"annotations": {"metalbus.io/claim": "{\"unclean\": true}"}}}`: "not cleaned",
		`{"spec": {"disablePowerOff": true}}`:                                         "disablePowerOff",
		`{"spec": {"image": {"url": "http://images.example/a"}}}`:                     "available",
		`{"status": {"operationalStatus": "detached"}}`:                               "detached",
		`{"status": {"operationalStatus": "delayed"}}`:                                "delayed",
		`{"status": {"errorType": "registration error"}}`:                             "registration error",
		`{"status": {"hardware": null}}`:                                              "no NIC",
		`{"status": {"provisioning": {"state": "inspecting"}}}`:                       "inspecting",
	} {
		host := describe(layer)
		require.False(t, host.Idle, layer)
		require.Contains(t, host.State, state)
	}
}

func TestEachPortIsListedOnceFromHardwareData(t *testing.T) {
	var data hardwareData
	require.NoError(t, json.Unmarshal([]byte(`{"spec": {"hardware": {"nics": [
		{"name": "eno2", "mac": "02:00:00:00:00:0B", "pxe": true}, {"name": "eno1.100", "mac": "02:00:00:00:00:0a"},
		{"name": "eno1", "mac": "02:00:00:00:00:0A", "lldp": {"switchID": "id", "switchSystemName": "leaf", "portID": "swp1"}},
		{"name": "eno2", "mac": "02:00:00:00:00:0b"}, {"name": "lo"}]}}}`), &data))
	found := hardwareOf(hostWith(t), &data)
	require.Equal(t, []api.Interface{
		{Name: "eno1", MAC: "02:00:00:00:00:0a", Provisioning: true, SwitchID: "id", SwitchName: "leaf", SwitchPort: "swp1"},
		{Name: "eno2", MAC: "02:00:00:00:00:0b"},
	}, found.interfaces("02:00:00:00:00:0A"))
	require.True(t, found.interfaces("")[1].Provisioning)
}

func TestAFailureIsToldFromOneThatIsLeftOver(t *testing.T) {
	const (
		wanted = `{"spec": {"image": {"url": "http://images.example/a"}}}`
		same   = `"lastAttemptedImage": {"url": "http://images.example/a"}`
		other  = `"lastAttemptedImage": {"url": "http://images.example/b"}`
		shown  = `"errorType": "provisioning error"`
	)
	for status, failed := range map[string]bool{
		same + `, "provisioningFailCount": 2`:                 false,
		same + `, "provisioningFailCount": 3`:                 true,
		other + `, "provisioningFailCount": 3`:                false,
		shown + `, "errorCount": 1`:                           false,
		shown + `, "errorCount": 2`:                           true,
		shown + `, "provisioning": {"state": "provisioning"}`: true,
		`"provisioning": {"state": "provisioning"}`:           false,
		`"provisioning": {"state": "deprovisioning"}`:         true,
	} {
		h := hostWith(t, wanted, `{"status": {`+status+`}}`)
		require.Equal(t, failed, h.imagingFailure(&run{Fails: 2, Errors: 1}) != nil, status)
	}
}

func TestADeployThatMetal3CannotTakeIsRefusedWithItsCause(t *testing.T) {
	for cause, spoil := range map[string]func(*backend.Deployment){
		"URL":               func(d *backend.Deployment) { d.Image.URL = "file:///image" },
		"takes no checksum": func(d *backend.Deployment) { d.Image.URL = "oci://registry.example/a" },
		"needs a checksum":  func(d *backend.Deployment) { d.Image.Checksum = "" },
		"format":            func(d *backend.Deployment) { d.Image.Format = "live-iso" },
		"user data":         func(d *backend.Deployment) { d.UserData = "\xff" },
		"network data":      func(d *backend.Deployment) { d.NetworkData = []byte("null") },
	} {
		want := backendtest.NewDeployment(1)
		require.NoError(t, refusal(want))
		spoil(&want)
		require.ErrorContains(t, refusal(want), cause)
	}
	require.Equal(t, image{Checksum: "https://a.example/SUMS", ChecksumType: "auto"},
		imageOf(api.Image{Checksum: "https://a.example/SUMS", ChecksumType: "sha256"}))
}

func TestAClaimWithoutItsMarksIsNotReleasedAsUnused(t *testing.T) {
	h := hostWith(t)
	require.False(t, h.marks().Unclean)
	h.Spec.Consumer = consumerFor(backendtest.NewOwner())
	require.True(t, h.marks().Unclean)
}

func TestAnIDThatIsNoNamespaceAndNameIsNeverSent(t *testing.T) {
	for _, id := range []string{"", "a", "rack/", "/a", "rack/a/status", "rack/..", "rack/a?watch=1", "Rack/a", "other/a", "rack/" + strings.Repeat("a", 254)} {
		_, err := (&Driver{namespace: "rack"}).Get(t.Context(), id)
		require.ErrorIs(t, err, backend.ErrNotFound, id)
	}
}

func TestBadSettingsNameTheirKey(t *testing.T) {
	for key, settings := range map[string]Settings{
		"namespace:":      {Namespace: "a/b"},
		"allNamespaces:":  {Namespace: "a", AllNamespaces: true},
		"hosts.all:":      {Hosts: Filter{All: true, Selector: "a=b"}},
		"hosts.selector:": {Hosts: Filter{Selector: "a in b"}},
		"hostTypeLabel:":  {HostTypeLabel: "no label"},
		"ironic.nodes:":   {Ironic: &ironic.Settings{Nodes: ironic.Filter{All: true}}},
	} {
		_, err := New(settings, zap.NewNop())
		require.ErrorContains(t, err, key)
	}
	filter, err := Settings{Hosts: Filter{Selector: " "}}.validate()
	require.NoError(t, err)
	require.False(t, filter.Matches(labels.Set{}), "a blank selector")
}

package metal3

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backendtest"
	"github.com/metalbus/metalbus/internal/drivers/hosts/ironic"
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
		Facts: map[string]string{"namespace": "rack", "rack": "r1", "cpus": "8", "vendor": "No-Label"},
	}, describe(`{}`))
	require.True(t, describe(`{"status": {"provisioning": {"state": "ready"}}}`).Idle)

	for layer, state := range map[string]string{
		`{"metadata": {"annotations": {"baremetalhost.metal3.io/paused": ""}}}`:       "paused",
		`{"metadata": {"annotations": {"baremetalhost.metal3.io/detached": ""}}}`:     "detached",
		`{"metadata": {"annotations": {"capm3.metal3.io/unhealthy": ""}}}`:            "marked unhealthy",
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
		require.Contains(t, host.State+host.Unusable, state)
	}
	require.NotEmpty(t, describe(`{"spec": {"disablePowerOff": true}}`).Unusable)
}

func TestEveryMarkOfAnotherUserMakesAHostForeign(t *testing.T) {
	d := &Driver{filter: labels.Everything()}
	for layer, foreign := range map[string]bool{
		`{"spec": {"consumerRef": {"apiVersion": "metal3.io/v1alpha1", "kind": "HostClaim"}}}`:           true,
		`{"spec": {"consumerRef": {"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster"}}}`:       true,
		`{"spec": {"image": {"url": "http://images.example/a"}}}`:                                        true,
		`{"spec": {"customDeploy": {"method": "install"}}}`:                                              true,
		`{"spec": {"externallyProvisioned": true}}`:                                                      true,
		`{"spec": {"userData": {"name": "worker"}}}`:                                                     true,
		`{"metadata": {"labels": {"infrastructure.cluster.x-k8s.io/node-reuse": ""}}}`:                   true,
		`{"metadata": {"labels": {"cluster.x-k8s.io/cluster-name": "prod"}}}`:                            true,
		`{"metadata": {"ownerReferences": [{"apiVersion": "infrastructure.cluster.x-k8s.io/v1beta1"}]}}`: true,
		`{"metadata": {"ownerReferences": [{"apiVersion": "inventory.example/v1"}]}}`:                    false,
		`{"metadata": {"labels": {"infrastructure.cluster.x-k8s.io/failure-domain": "a"}}}`:              false,
		`{"spec": {"userData": {"name": "metalbus-0a-1-user-data"}}}`:                                    false,
	} {
		host := d.describe(hostWith(t, layer), hardwareOf(hostWith(t), nil))
		require.Equal(t, []bool{foreign, !foreign}, []bool{host.Foreign, host.Idle}, layer)
	}
}

func TestABMCsUSBCardIsNoPort(t *testing.T) {
	for card, port := range map[string]bool{
		`"name": "usb0"`: false, `"name": "idrac"`: false, `"name": "enp0s20f0u1u6"`: false,
		`"name": "enxbe3af2b6059f", "pciAddress": "usb-0000:00:14.0-9.2"`: false,
		`"name": "eth2", "pciAddress": "1-9.2:2.0"`:                       false,
		`"name": "usb0", "lldp": {"portID": "swp1"}`:                      true,
		`"name": "enp1s0f1", "pciAddress": "0000:01:00.1"`:                true,
	} {
		found := hardwareOf(hostWith(t, `{"status": {"hardware": {"nics": [{"mac": "be:3a:f2:b6:05:9f", `+card+`}]}}}`), nil)
		require.Equal(t, port, len(found.interfaces("02:00:00:00:00:01")) == 1, card)
		require.Len(t, found.interfaces("BE:3A:F2:B6:05:9F"), 1, "the host boots from it")
	}
}

func TestAReinstallThatCouldDestroyOtherDisksIsRefused(t *testing.T) {
	const (
		running  = `{"spec": {"image": {"url": "a"}}, "status": {"provisioning": {"state": "provisioned", "image": {"url": "a"}}}}`
		mirror   = `"raid": {"hardwareRAIDVolumes": [{"level": "1"}]}`
		twoDisks = `"status": {"hardware": {"storage": [{"name": "/dev/sda"}, {"name": "/dev/sdb"}]}, "provisioning": {"rootDeviceHints": {"deviceName": "/dev/sda"}}}`
	)
	for layer, refused := range map[string]bool{
		`{}`: false,
		`{"spec": {"raid": {"softwareRAIDVolumes": [{"level": "1"}]}}}`:                                 true,
		`{"spec": {` + mirror + `}}`:                                                                    true,
		`{"spec": {` + mirror + `}, "status": {"provisioning": {` + mirror + `}}}`:                      false,
		`{"status": {"provisioning": {` + mirror + `}}}`:                                                false,
		`{"spec": {"raid": {"hardwareRAIDVolumes": []}}, "status": {"provisioning": {` + mirror + `}}}`: true,
		// An empty list has Metal3 delete a RAID that it did not build, once.
		`{"spec": {"raid": {"hardwareRAIDVolumes": []}}}`:                                                                    true,
		`{"spec": {"raid": {"hardwareRAIDVolumes": []}}, "status": {"provisioning": {"raid": {"hardwareRAIDVolumes": []}}}}`: false,
		`{` + twoDisks + `}`: true,
		`{"spec": {"rootDeviceHints": {"wwn": "0x5000"}}, ` + twoDisks + `}`: false,
	} {
		require.Equal(t, refused, hostWith(t, running, layer).reinstallRefusal() != nil, layer)
		require.NoError(t, hostWith(t, layer).reinstallRefusal(), "a first install")
	}
}

func TestOnlyTheFirstTryOfADeployCanHaveLeftTheHostUntouched(t *testing.T) {
	const refused = `{"spec": {"image": {"url": "a"}}, "status": {"errorType": "provisioning error", "errorMessage": "host validation error: 404"}}`
	for status, untouched := range map[string]bool{
		`"provisioning": {"state": "provisioning"}`:                                                                           true,
		`"provisioning": {"state": "deprovisioning"}, "provisioningFailCount": 1`:                                             true,
		`"provisioning": {"state": "provisioning"}, "provisioningFailCount": 1`:                                               false,
		`"provisioning": {"state": "provisioning"}, "errorMessage": "Image provisioning failed (url: a): write_image failed"`: false,
	} {
		failure := newDraft(hostWith(t, refused, `{"status": {`+status+`}}`), Accept{}).imagingFailure(&run{})
		require.Equal(t, untouched, failure.Untouched, status)
	}
}

func TestAProvisioningThatWeDidNotAskForAltersTheHost(t *testing.T) {
	const ours = `{"metadata": {"annotations": {"metalbus.io/claim": "{\"deploy\": {\"done\": true, \"began\": \"2026-01-01T00:00:00Z\"}, \"written\": {\"url\": \"a\"}}"}},
		"spec": {"image": {"url": "a"}}, "status": {"provisioning": {"state": "provisioned"}, "operationHistory": {"provision": {"start": "2026-01-01T00:00:00Z"}}}}`
	for layer, altered := range map[string]string{
		`{}`:                                "",
		`{"spec": {"image": null}}`:         "it was deprovisioned",
		`{"spec": {"image": {"url": "b"}}}`: "it was given another image",
		`{"status": {"operationHistory": {"provision": {"start": "2026-02-01T00:00:00Z"}}}}`:                       "it was provisioned again",
		`{"metadata": {"deletionTimestamp": "2026-02-01T00:00:00Z"}, "status": {"operationalStatus": "detached"}}`: "",
	} {
		require.Equal(t, altered, hostWith(t, ours, layer).altered(), layer)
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
		require.Equal(t, failed, newDraft(h, Accept{}).imagingFailure(&run{Fails: 2, Errors: 1}) != nil, status)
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
		require.NoError(t, refusal(want, Accept{}))
		spoil(&want)
		require.ErrorContains(t, refusal(want, Accept{OCIImages: true}), cause)
	}
	container := backend.Deployment{Image: api.Image{URL: "oci://registry.example/a"}}
	require.ErrorContains(t, refusal(container, Accept{}), "accept.ociImages")
	require.NoError(t, refusal(container, Accept{OCIImages: true}))
	require.Equal(t, image{Checksum: "https://a.example/SUMS", ChecksumType: "auto"},
		imageOf(api.Image{Checksum: "https://a.example/SUMS", ChecksumType: "sha256"}, ""))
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
		"namespace:":         {Namespace: "a/b"},
		"allNamespaces:":     {Namespace: "a", AllNamespaces: true},
		"hosts.all:":         {Hosts: Filter{All: true, Selector: "a=b"}},
		"hosts.selector:":    {Hosts: Filter{Selector: "a in b"}},
		"deployTimeout:":     {DeployTimeout: -1},
		"ironic.nameSuffix:": {Ironic: &ironic.Settings{NameSuffix: ".example"}},
		"ironic.accept:":     {Ironic: &ironic.Settings{Accept: ironic.Accept{UnprovenWipe: true}}},
		"hostTypeLabel:":     {HostTypeLabel: "no label"},
		"ironic.nodes:":      {Ironic: &ironic.Settings{Nodes: ironic.Filter{All: true}}},
	} {
		_, err := New(settings, zap.NewNop())
		require.ErrorContains(t, err, key)
	}
	filter, err := Settings{Hosts: Filter{Selector: " "}}.validate()
	require.NoError(t, err)
	require.False(t, filter.Matches(labels.Set{}), "a blank selector")
}

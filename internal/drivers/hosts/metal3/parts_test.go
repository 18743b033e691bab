package metal3

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/pkg/api"
)

func TestHardwareDataGivesThePartsAndTheirLabels(t *testing.T) {
	var h bareMetalHost
	require.NoError(t, json.Unmarshal([]byte(`{"status": {"operationHistory": {"inspect": {"end": "2026-01-02T03:04:05Z"}, "provision": {"end": null}}, "hardware": {
		"systemVendor": {"manufacturer": "Dell Inc.", "productName": "R650", "serialNumber": "X1"},
		"firmware": {"bios": {"vendor": "Dell", "version": "1.9", "date": "01/02/2024"}},
		"cpu": {"arch": "x86_64", "model": "Xeon", "count": 64}, "ramMebibytes": 4096,
		"storage": [{"name": "/dev/sda", "vendor": "V", "model": "M", "serialNumber": "A", "wwn": "0x5", "sizeBytes": 480, "rotational": true}],
		"nics": [
			{"name": "eno1", "mac": "52:54:00:00:00:01", "speedGbps": 25, "lldp": {"switchSystemName": "leaf", "portID": "swp1"}},
			{"name": "eno1", "mac": "52:54:00:00:00:01", "speedGbps": 25}]}}}`), &h))
	found := hardwareOf(&h, nil)
	assert.Equal(t, api.Parts{
		System: api.System{Vendor: "Dell Inc.", Model: "R650", Serial: "X1"}, Firmware: api.Firmware{Vendor: "Dell", Version: "1.9", Date: "01/02/2024"},
		CPUs: api.CPUs{Model: "Xeon", Architecture: "x86_64", Count: 64}, Memory: api.Memory{SizeMiB: 4096},
		Disks: []api.Disk{{Name: "/dev/sda", Vendor: "V", Model: "M", Serial: "A", WWN: "0x5", SizeBytes: 480, Rotational: true}},
		NICs:  []api.NIC{{Name: "eno1", MAC: "52:54:00:00:00:01", SpeedMbps: 25000, Neighbour: api.Neighbour{SwitchName: "leaf", SwitchPort: "swp1"}}},
	}, found.parts(""))
	assert.Equal(t, 2026, h.inspectedAt(found).Year())
	assert.Zero(t, h.inspectedAt(&hardware{}), "Metal3 drops the data while it inspects again")
	assert.Equal(t, "Dell-Inc", found.facts(&h)["vendor"])
}

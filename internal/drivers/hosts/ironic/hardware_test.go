package ironic

import (
	"testing"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/pkg/api"
)

func TestInspectionGivesEachRealPartOnce(t *testing.T) {
	var (
		found inspection
		n     node
	)
	require.NoError(t, jsonv2.Unmarshal([]byte(`{"properties": {"accelerators": [{"pci_address": "0000:3b:00.0", "device_info": "Tesla T4"}]}}`), &n, lenient))
	require.NoError(t, jsonv2.Unmarshal([]byte(`{"inventory": {
		"system_vendor": {"manufacturer": "Dell Inc.", "product_name": "R650", "serial_number": "X1", "firmware": {"vendor": "Dell", "version": "1.9", "build_date": "01/02/2024"}},
		"cpu": {"model_name": "Xeon", "frequency": "", "count": 64, "socket_count": 2, "architecture": "x86_64"},
		"memory": {"total": 1007000000, "physical_mb": null},
		"disks": [{"name": "/dev/sda", "model": "M", "size": 480, "rotational": true, "wwn": null, "serial": "A", "vendor": null}],
		"interfaces": [
			{"name": "eno1.7", "mac_address": "52:54:00:00:00:01"},
			{"name": "eno1", "mac_address": "52:54:00:00:00:01", "speed_mbps": 25000, "lldp": null},
			{"name": "eno2", "mac_address": "52:54:00:00:00:0A", "speed_mbps": null, "lldp": [[1, "05010a000001"], [2, "03020000000009"], [4, "zz"]]},
			{"name": "eno3", "mac_address": "52:54:00:00:00:03"},
			{"name": "idrac", "mac_address": "52:54:00:00:00:04", "driver": "cdc_ether"},
			{"name": "tun0", "mac_address": null}],
		"pci_devices": [{"class": "DisplayController", "vendor_id": "0x1002", "product_id": "0x74A1"}]
	}, "plugin_data": {
		"lldp_raw": {"eno1": [[1, "0402000000000a"], [2, "05457468312f31"], [3, "0078"], [5, "6c656166"], [0, ""]]},
		"parsed_lldp": {"eno3": {"switch_port_id": "swp3", "switch_system_name": "leaf", "switch_vlan_id": 7}},
		"pci_devices": [
			{"vendor_id": "102b", "product_id": "0536", "class": "030000", "bus": "0000:03:00.0"},
			{"vendor_id": "10de", "product_id": "10f8", "class": "040300", "bus": "0000:3b:00.1"},
			{"vendor_id": "10de", "product_id": "1eb8", "class": "030200", "bus": "0000:3b:00.0", "revision": null}]
	}}`), &found, lenient))
	assert.Equal(t, api.Parts{
		System: api.System{Vendor: "Dell Inc.", Model: "R650", Serial: "X1"}, Firmware: api.Firmware{Vendor: "Dell", Version: "1.9", Date: "01/02/2024"},
		CPUs: api.CPUs{Model: "Xeon", Architecture: "x86_64", Count: 64, Sockets: 2}, Memory: api.Memory{SizeMiB: 1024},
		Disks: []api.Disk{{Name: "/dev/sda", Model: "M", Serial: "A", SizeBytes: 480, Rotational: true}},
		NICs: []api.NIC{
			{Name: "eno1", MAC: "52:54:00:00:00:01", SpeedMbps: 25000, Neighbour: api.Neighbour{SwitchID: "02:00:00:00:00:0a", SwitchName: "leaf", SwitchPort: "Eth1/1"}},
			{Name: "eno2", MAC: "52:54:00:00:00:0a", Neighbour: api.Neighbour{SwitchPort: "02:00:00:00:00:09"}},
			{Name: "eno3", MAC: "52:54:00:00:00:03", Neighbour: api.Neighbour{SwitchName: "leaf", SwitchPort: "swp3"}},
		},
		Accelerators: []api.Accelerator{{Vendor: "NVIDIA", Model: "Tesla T4", PCIID: "10de:1eb8", PCIAddress: "0000:3b:00.0"}, {Vendor: "AMD", PCIID: "1002:74a1"}},
	}, found.parts(&n))
}

package ironic

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

var _ backend.HardwareSource = (*Driver)(nil)

// inspection is what the agent, or an inspection over Redfish, has left.
type inspection struct {
	Inventory struct {
		Vendor struct {
			Manufacturer string `json:"manufacturer"`
			Product      string `json:"product_name"`
			Serial       string `json:"serial_number"`
			Firmware     struct {
				Vendor, Version string
				Date            string `json:"build_date"`
			} `json:"firmware"`
		} `json:"system_vendor"`
		CPU struct {
			Model        string `json:"model_name"`
			Architecture string `json:"architecture"`
			Count        int    `json:"count"`
			Sockets      int    `json:"socket_count"`
		} `json:"cpu"`
		Memory struct {
			Total      int64 `json:"total"`
			PhysicalMB int64 `json:"physical_mb"`
		} `json:"memory"`
		Disks []struct {
			Name, Vendor, Model, Serial, WWN string
			Size                             int64
			Rotational                       bool
		} `json:"disks"`
		Interfaces []inspectedPort `json:"interfaces"`
		PCI        []pciDevice     `json:"pci_devices"`
	} `json:"inventory"`
	Plugins struct {
		PCI    []pciDevice           `json:"pci_devices"`
		Raw    map[string][]lldpTLV  `json:"lldp_raw"`
		Parsed map[string]parsedLLDP `json:"parsed_lldp"`
	} `json:"plugin_data"`
}

type inspectedPort struct {
	Name   string    `json:"name"`
	MAC    string    `json:"mac_address"`
	Speed  int       `json:"speed_mbps"`
	Driver string    `json:"driver"`
	LLDP   []lldpTLV `json:"lldp"`
}

// Hardware implements backend.HardwareSource.
func (d *Driver) Hardware(ctx context.Context, id string) (_ api.Parts, at time.Time, err error) {
	defer backend.Measure(ctx, "hardware")(&err)
	n, err := d.readFields(ctx, id, "uuid,properties,inspection_finished_at")
	if err != nil {
		return api.Parts{}, at, err
	}
	var found *inspection
	err = d.send(ctx, request{version: versionInventory, method: http.MethodGet, path: "nodes/" + n.UUID + "/inventory", reply: &found})
	if err = unlessAbsent(err); err == nil && found == nil || errors.Is(err, errTooOld) {
		err = backend.ErrNoHardware
	}
	if err != nil {
		return api.Parts{}, at, err
	}
	return found.parts(n), n.inspectedAt(), nil
}

func (n *node) inspectedAt() time.Time {
	at, _ := time.Parse(time.RFC3339, n.InspectedAt) // zero if there was no inspection
	return at.UTC()
}

func (found *inspection) parts(n *node) api.Parts {
	in := &found.Inventory
	// Without the modules' sizes there is only what the kernel has left, which varies a little.
	const step = 256
	usable := (in.Memory.Total>>20 + step - 1) / step * step
	parts := api.Parts{
		System:       api.System{Vendor: in.Vendor.Manufacturer, Model: in.Vendor.Product, Serial: in.Vendor.Serial},
		CPUs:         api.CPUs(in.CPU),
		Memory:       api.Memory{SizeMiB: cmp.Or(in.Memory.PhysicalMB, usable)},
		Firmware:     api.Firmware(in.Vendor.Firmware),
		NICs:         found.nics(),
		Accelerators: accelerators(slices.Concat(found.Plugins.PCI, in.PCI), n.Properties["accelerators"]),
	}
	for _, d := range in.Disks {
		parts.Disks = append(parts.Disks, api.Disk{
			Name: d.Name, Vendor: d.Vendor, Model: d.Model, Serial: d.Serial, WWN: d.WWN, SizeBytes: d.Size, Rotational: d.Rotational,
		})
	}
	return parts
}

// nics has each MAC once: a port sorts before its VLANs. It leaves out the BMC's
// link to its host, which is on USB and may take a new address at each boot.
func (found *inspection) nics() (all []api.NIC) {
	slices.SortFunc(found.Inventory.Interfaces, func(a, b inspectedPort) int { return cmp.Compare(a.Name, b.Name) })
	for _, port := range found.Inventory.Interfaces {
		mac, err := net.ParseMAC(port.MAC)
		if err != nil || slices.ContainsFunc(all, func(earlier api.NIC) bool { return earlier.MAC == mac.String() }) {
			continue
		}
		heard := cmp.Or(neighbour(found.Plugins.Raw[port.Name]), neighbour(port.LLDP), api.Neighbour(found.Plugins.Parsed[port.Name]))
		if onUSB := strings.HasPrefix(port.Driver, "cdc_") || port.Driver == "rndis_host"; !onUSB || heard.SwitchPort != "" {
			all = append(all, api.NIC{Name: port.Name, MAC: mac.String(), SpeedMbps: max(port.Speed, 0), Neighbour: heard})
		}
	}
	return all
}

type pciDevice struct {
	Vendor  string `json:"vendor_id"`
	Product string `json:"product_id"`
	// Class is six hex digits from the agent, and a word from Redfish.
	Class string `json:"class"`
	Bus   string `json:"bus"`
}

var acceleratorVendors = map[string]string{"10de": "NVIDIA", "1002": "AMD", "8086": "Intel", "1da3": "Habana", "10ee": "Xilinx"}

// accelerators takes the cards' names from Ironic's hook of that name, if it has run.
func accelerators(devices []pciDevice, known json.RawMessage) (all []api.Accelerator) {
	var named []struct {
		Address string `json:"pci_address"`
		Model   string `json:"device_info"`
	}
	_ = json.Unmarshal(known, &named) // the names are only a convenience
	hex := func(id string) string { return strings.TrimPrefix(strings.ToLower(id), "0x") }
	for _, device := range devices {
		vendor := hex(device.Vendor)
		is := func(classes ...string) bool {
			return slices.ContainsFunc(classes, func(class string) bool { return strings.HasPrefix(device.Class, class) })
		}
		// Every server has a display controller, which is the BMC's and of another make.
		if !is("0302", "12", "ProcessingAccelerators") && (!is("03", "DisplayController") || vendor != "10de" && vendor != "1002") {
			continue
		}
		card := api.Accelerator{Vendor: acceleratorVendors[vendor], PCIID: vendor + ":" + hex(device.Product), PCIAddress: device.Bus}
		for _, name := range named {
			if name.Address == device.Bus {
				card.Model = name.Model
			}
		}
		all = append(all, card)
	}
	return all
}

package metal3

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

var _ backend.HardwareSource = (*Driver)(nil)

// Hardware implements backend.HardwareSource. Metal3 records no accelerators.
func (d *Driver) Hardware(ctx context.Context, id string) (_ api.Parts, at time.Time, err error) {
	defer backend.Measure(ctx, "hardware")(&err)
	h, err := d.read(ctx, id)
	if err != nil {
		return api.Parts{}, at, err
	}
	found, err := d.hardwareAfresh(ctx, h)
	if err != nil {
		return api.Parts{}, at, err
	}
	if at = h.inspectedAt(found); at.IsZero() {
		return api.Parts{}, at, backend.ErrNoHardware
	}
	return found.parts(h.Spec.BootMAC), at, nil
}

// inspectedAt is the host's creation where someone has supplied the data in place of an inspection.
func (h *bareMetalHost) inspectedAt(found *hardware) time.Time {
	switch end := h.Status.History["inspect"].End; {
	case found.CPU.Count+len(found.NICs)+len(found.Disks) == 0:
		return time.Time{}
	case end.IsZero():
		return h.CreationTimestamp.UTC()
	default:
		return end.UTC()
	}
}

func (found *hardware) parts(bootMAC string) api.Parts {
	parts := api.Parts{
		System:   api.System{Vendor: found.Vendor.Manufacturer, Model: found.Vendor.Product, Serial: found.Vendor.Serial},
		CPUs:     api.CPUs{Model: found.CPU.Model, Architecture: found.CPU.Arch, Count: found.CPU.Count},
		Memory:   api.Memory{SizeMiB: int64(found.MemoryMB)},
		Firmware: found.Firmware.BIOS,
	}
	for _, d := range found.Disks {
		parts.Disks = append(parts.Disks, api.Disk{
			Name: d.Name, Vendor: d.Vendor, Model: d.Model, Serial: d.Serial, WWN: d.WWN, SizeBytes: d.SizeBytes, Rotational: d.Rotational,
		})
	}
	for _, port := range found.interfaces(bootMAC) {
		card := api.NIC{Name: port.Name, MAC: port.MAC, Neighbour: api.Neighbour{SwitchID: port.SwitchID, SwitchName: port.SwitchName, SwitchPort: port.SwitchPort}}
		if at := slices.IndexFunc(found.NICs, func(n nic) bool { return strings.EqualFold(n.MAC, port.MAC) }); at >= 0 {
			card.SpeedMbps = found.NICs[at].SpeedGbps * 1000
		}
		parts.NICs = append(parts.NICs, card)
	}
	return parts
}

package redfish

import (
	"cmp"
	"errors"
	"net"
	"slices"
	"strings"

	"github.com/stmcginnis/gofish/common"
	schema "github.com/stmcginnis/gofish/redfish"

	"github.com/metalbus/metalbus/pkg/api"
)

var architectures = map[schema.InstructionSet]string{"x86-64": "x86_64", "ARM-A64": "aarch64", "PowerISA": "ppc64le"}

// walk gathers the errors of a reading that goes on after them.
type walk struct{ err error }

// each gives what could be read of a list.
func each[T any](w *walk, read func() ([]*T, error)) []*T {
	all, err := read()
	if failed, ok := errors.AsType[*common.CollectionError](err); ok {
		for _, err = range failed.Failures { // one cause is enough
			break
		}
	}
	w.err = cmp.Or(w.err, err)
	return all
}

// Parts gives what the BMC knows of the server, or an error: a shorter list would mislead.
func (c *Client) Parts() (api.Parts, error) {
	s, w := c.system, &walk{}
	parts := api.Parts{
		System:   api.System{Vendor: s.Manufacturer, Model: s.Model, Serial: s.SerialNumber},
		CPUs:     api.CPUs{Model: s.ProcessorSummary.Model},
		Memory:   api.Memory{SizeMiB: int64(s.MemorySummary.TotalSystemMemoryGiB * 1024)},
		Firmware: api.Firmware{Version: s.BIOSVersion},
	}
	for _, p := range each(w, s.Processors) {
		switch {
		case p.Status.State == common.AbsentState:
		case p.ProcessorType == "" || p.ProcessorType == schema.CPUProcessorType:
			parts.CPUs.Model, parts.CPUs.Architecture = cmp.Or(p.Model, parts.CPUs.Model), architectures[p.InstructionSet]
			parts.CPUs.Count += p.TotalThreads
			parts.CPUs.Sockets++
		case p.ProcessorType == schema.GPUProcessorType || p.ProcessorType == schema.AcceleratorProcessorType || p.ProcessorType == schema.FPGAProcessorType:
			parts.Accelerators = append(parts.Accelerators, api.Accelerator{Vendor: p.Manufacturer, Model: p.Model})
		}
	}
	for _, storage := range each(w, s.Storage) {
		for _, d := range each(w, storage.Drives) {
			if d.Status.State != common.AbsentState {
				parts.Disks = append(parts.Disks, api.Disk{
					Name: d.Name, Vendor: d.Manufacturer, Model: d.Model, Serial: d.SerialNumber,
					SizeBytes: d.CapacityBytes, Rotational: d.MediaType == schema.HDDMediaType,
				})
			}
		}
	}
	var err error
	parts.NICs, err = c.NICs()
	return parts, cmp.Or(w.err, err)
}

// NICs gives the server's network ports, by name.
func (c *Client) NICs() ([]api.NIC, error) {
	var all []api.NIC
	w := &walk{}
	for _, port := range each(w, c.system.EthernetInterfaces) {
		if mac, err := net.ParseMAC(cmp.Or(port.MACAddress, port.PermanentMACAddress)); err == nil && port.Status.State != common.AbsentState {
			all = append(all, api.NIC{Name: port.ID, MAC: mac.String(), SpeedMbps: port.SpeedMbps})
		}
	}
	slices.SortFunc(all, func(a, b api.NIC) int { return strings.Compare(a.Name, b.Name) })
	return all, w.err
}

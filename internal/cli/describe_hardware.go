package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// partRows lists what a Hardware has, or which of a host's parts fail.
func partRows(o api.Object) [][]string {
	switch o := o.(type) {
	case *api.Hardware:
		return hardwareRows(&o.Status)
	case *api.Host:
		rows := [][]string{{"PART", "NAME", "SERIAL", "HEALTH"}}
		for _, part := range orZero(o.Status.Diagnosis).FailingParts {
			rows = append(rows, []string{part.Type, part.Name, part.Serial, part.Health})
		}
		return rows
	}
	return nil
}

func hardwareRows(s *api.HardwareStatus) [][]string {
	rows := [][]string{{"PART", "NAME", "MODEL", "ID", "DETAIL"}}
	add := func(part, name, vendor, model, id string, details ...string) {
		rows = append(rows, []string{part, name, strings.TrimSpace(vendor + " " + model), id, strings.Join(strings.Fields(strings.Join(details, " ")), " ")})
	}
	add("system", "", s.System.Vendor, s.System.Model, s.System.Serial)
	add("firmware", "", s.Firmware.Vendor, s.Firmware.Version, "", s.Firmware.Date)
	add("cpus", "", "", s.CPUs.Model, "", strconv.Itoa(s.CPUs.Count), "threads", s.CPUs.Architecture)
	for _, d := range s.Disks {
		add("disk", d.Name, d.Vendor, d.Model, cmp.Or(d.Serial, d.WWN), humanize.Bytes(uint64(d.SizeBytes)), map[bool]string{true: "rotational"}[d.Rotational])
	}
	for _, nic := range s.NICs {
		var speed, cable string
		if nic.SpeedMbps > 0 {
			speed = fmt.Sprintf("%g Gbit/s", float64(nic.SpeedMbps)/1000)
		}
		if heard := nic.Neighbour; heard.SwitchPort != "" {
			cable = "on " + cmp.Or(heard.SwitchName, heard.SwitchID) + " " + heard.SwitchPort
		}
		add("port", nic.Name, "", "", nic.MAC, speed, cable)
	}
	for _, card := range s.Accelerators {
		add("accelerator", card.PCIAddress, card.Vendor, card.Model, card.PCIID)
	}
	return rows
}

func hardwareFacts(o api.Object) []column {
	when := func(t time.Time) string {
		if t.IsZero() {
			return ""
		}
		return t.Format(time.RFC3339)
	}
	switch o := o.(type) {
	case *api.Hardware:
		return []column{{"Inspected", when(o.Status.InspectedAt)}, {"Read from the BMC", when(o.Status.ReadAt)}, {"Changes", strings.Join(o.Status.Changes, "; ")}}
	case *api.Host:
		return []column{{"Differences", hardwareDifferences(o)}, {"Parts not read", orZero(o.Status.Diagnosis).Error}}
	}
	return nil
}

func hardwareDifferences(h *api.Host) string {
	check := resource.HardwareCheckOf(h)
	return strings.Join(slices.Concat(check.Changes, check.Miscabled), "; ")
}

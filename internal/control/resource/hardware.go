package resource

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/metalbus/metalbus/pkg/api"
)

// FactPrefix opens the labels of a host that Metalbus writes.
const FactPrefix = "metalbus.io/"

// HardwareCheckOf gives a copy of the host's status.hardware, which may be empty.
func HardwareCheckOf(h *api.Host) api.HardwareCheck {
	return *cmp.Or(h.Status.Hardware, &api.HardwareCheck{})
}

// HardwareUnchecked is true from the end of an inspection until its result has been compared.
func HardwareUnchecked(h *api.Host) bool {
	return InspectionOf(h).Serial > HardwareCheckOf(h).Inspection
}

// HardwareHeld is true of a host that no instance gets until the operator has
// mended or accepted a difference. What LLDP said in someone else's inspection
// may be years old, and holds nothing.
func HardwareHeld(h *api.Host) bool {
	check := h.Status.Hardware
	return check != nil && (len(check.Changes) > 0 || len(check.Miscabled) > 0 && check.Inspection > 0)
}

var trademarks = strings.NewReplacer("(R)", "", "(TM)", "")

// LabelValue makes a fact fit to be a label's value: "Dell Inc." is Dell-Inc. One
// that is fit stays as it is. Each survey calls it for every host, so it uses no pattern.
func LabelValue(fact string) string {
	words := strings.FieldsFunc(trademarks.Replace(fact), func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-._", r)
	})
	fact = strings.Trim(strings.Join(words, "-"), "-._")
	return strings.TrimRight(fact[:min(len(fact), content.LabelValueMaxLength)], "-._")
}

// AddHardwareLabels sets the labels that come from a host's Hardware.
func AddHardwareLabels(labels map[string]string, p *api.Parts) {
	count := func(n int64) string {
		if n == 0 {
			return ""
		}
		return strconv.FormatInt(n, 10)
	}
	set := func(key, fact string) {
		if labels[FactPrefix+key] = LabelValue(fact); labels[FactPrefix+key] == "" {
			delete(labels, FactPrefix+key)
		}
	}
	// The back end may state these too, and selectors may rely on its spelling.
	for key, fact := range map[string]string{
		"vendor": p.System.Vendor, "model": p.System.Model, "cpu-arch": p.CPUs.Architecture,
		"cpus": count(int64(p.CPUs.Count)), "memory-mb": count(p.Memory.SizeMiB),
	} {
		set(key, cmp.Or(labels[FactPrefix+key], fact))
	}
	set("cpu-model", p.CPUs.Model)
	set("firmware", p.Firmware.Version)
	set("disks", count(int64(len(p.Disks))))
	set("accelerators", count(int64(len(p.Accelerators))))
	var ids []string
	for _, card := range p.Accelerators {
		ids = append(ids, card.PCIID)
	}
	if ids = slices.Compact(ids); len(ids) != 1 {
		ids = []string{""}
	}
	set("accelerator", ids[0])
}

// WithHeardCables gives each port that has no stated cable the one that LLDP told
// of, on a host that Metalbus has inspected itself.
func WithHeardCables(h *api.Host, ports []api.Interface, nics []api.NIC) []api.Interface {
	if InspectionOf(h).Serial == 0 {
		return ports
	}
	ports = slices.Clone(ports)
	for i := range ports {
		if port := &ports[i]; port.FromLLDP || port.SwitchID+port.SwitchName+port.SwitchPort == "" {
			heard := NeighbourOf(port.MAC, nics)
			port.SwitchID, port.SwitchName, port.SwitchPort, port.FromLLDP = heard.SwitchID, heard.SwitchName, heard.SwitchPort, heard.SwitchPort != ""
		}
	}
	return ports
}

// NeighbourOf gives what the port with that MAC address has heard, if that names a switch port.
func NeighbourOf(mac string, nics []api.NIC) api.Neighbour {
	for _, nic := range nics {
		if nic.MAC == mac && nic.Neighbour.SwitchPort != "" {
			return nic.Neighbour
		}
	}
	return api.Neighbour{}
}

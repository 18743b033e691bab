package metal3

import (
	"reflect"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
)

const byPath = backend.ByPath

type disk struct {
	Name       string   `json:"name"`
	OtherNames []string `json:"alternateNames"`
	Serial     string   `json:"serialNumber"`
	Vendor     string   `json:"vendor"`
	Model      string   `json:"model"`
	WWN        string   `json:"wwn"`
	SizeBytes  int64    `json:"sizeBytes"`
	Rotational bool     `json:"rotational"`
}

func (d disk) names() []string { return append([]string{d.Name}, d.OtherNames...) }

// rootHints are a host's root device hints. In a merge patch each nil removes its field.
type rootHints struct {
	DeviceName *string `json:"deviceName"`
	Serial     *string `json:"serialNumber"`
	otherHints
}

type raid struct {
	Software []any `json:"softwareRAIDVolumes"`
	Hardware []any `json:"hardwareRAIDVolumes"`
}

// unsteadyRoot returns the root disk's name if that may be another disk's in the
// next boot, as Metal3's default of /dev/sda may.
func (h *bareMetalHost) unsteadyRoot(found *hardware) string {
	hints := h.Spec.RootHints
	if hints == nil {
		hints = h.Status.Provisioning.RootHints
	}
	// Inspection comes before RAID is built, and so lists other disks than there are.
	if len(found.Disks) < 2 || len(h.Spec.RAID.Hardware)+len(h.Spec.RAID.Software) > 0 {
		return ""
	}
	if hints == nil || hints.DeviceName == nil || hints.lasting() {
		return ""
	}
	return *hints.DeviceName
}

// pinRoot names the root disk by its slot or its serial for as long as the claim
// lasts, so that a reinstall hits the disk that the install did.
func (t *draft) pinRoot(found *hardware) {
	name := t.host.unsteadyRoot(found)
	at := slices.IndexFunc(found.Disks, func(d disk) bool { return slices.Contains(d.names(), name) })
	if name == "" || at < 0 {
		return
	}
	root, pinned := found.Disks[at], &rootHints{}
	if t.spec.RootHints != nil {
		pinned.otherHints = t.spec.RootHints.otherHints
	}
	if slot := slices.IndexFunc(root.names(), func(n string) bool { return strings.HasPrefix(n, byPath) }); slot >= 0 {
		pinned.DeviceName = &root.names()[slot]
	} else if root.Serial != "" {
		pinned.Serial = &root.Serial
	} else {
		return
	}
	t.marks.RootPinned, t.marks.RootHints, t.spec.RootHints = true, t.spec.RootHints, pinned
}

// reinstallRefusal gives the failure of a reinstall that could destroy more than
// the root disk. Between two images Metal3 builds the RAID that the spec asks for.
func (h *bareMetalHost) reinstallRefusal() error {
	want, built := h.Spec.RAID, h.Status.Provisioning.RAID
	var cause, detail string
	switch {
	case !h.provisioned() && h.marks().Written == nil:
		return nil
	case len(want.Software) > 0:
		cause, detail = "the host's software RAID would be built anew, and all its disks erased", "spec.raid has softwareRAIDVolumes"
	case want.Hardware != nil && !reflect.DeepEqual(want.Hardware, built.Hardware):
		cause, detail = "the host's RAID would be built anew, and all its disks erased", "spec.raid differs from status.provisioning.raid"
	case h.unsteadyRoot(hardwareOf(h, nil)) != "":
		cause = "the image might be written to another disk than before; the operator must name the root disk"
		detail = "set spec.rootDeviceHints to the root disk's serialNumber, wwn or name under " + byPath
	default:
		return nil
	}
	return &backend.Failure{Cause: "a reinstall is refused, since " + cause, Detail: "Metal3 cannot reinstall this host safely: " + detail, Untouched: true}
}

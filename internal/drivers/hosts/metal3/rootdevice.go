package metal3

import (
	"cmp"
	"context"
	"strings"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

// otherHints are all the root device hints beside a name and a serial. A disk has to
// match every hint, so a rootDevice must remove those that the host has.
type otherHints struct {
	WWN          *string `json:"wwn"`
	Model        *string `json:"model"`
	MinSize      *int    `json:"minSizeGigabytes"`
	Rotational   *bool   `json:"rotational"`
	HCTL         *string `json:"hctl"`
	Vendor       *string `json:"vendor"`
	WWNExtended  *string `json:"wwnWithExtension"`
	WWNExtension *string `json:"wwnVendorExtension"`
}

func unlessZero[T comparable](value T) *T {
	if value == *new(T) {
		return nil
	}
	return &value
}

func (h *rootHints) lasting() bool {
	return h != nil && (h.Serial != nil || h.WWN != nil || h.DeviceName != nil && strings.HasPrefix(*h.DeviceName, byPath))
}

// chooseRoot readies the hints for a deploy that has not begun.
func (d *Driver) chooseRoot(ctx context.Context, t *draft, want backend.Deployment) error {
	if want.RootDevice == nil || t.marks.Deploy != nil && t.marks.Deploy.Number >= want.Serial {
		return nil
	}
	found, err := d.hardwareAfresh(ctx, t.host)
	if err != nil {
		return err
	}
	return t.chooseRoot(*want.RootDevice, found)
}

func (t *draft) chooseRoot(want api.RootDevice, found *hardware) error {
	h, m := t.host, &t.marks
	reinstall := h.provisioned() || m.Written != nil
	if reinstall && t.spec.RootHints.lasting() {
		return nil
	}
	var disks []backend.Disk
	// Inspection comes before RAID is built, and so lists other disks than there are.
	if len(h.Spec.RAID.Hardware)+len(h.Spec.RAID.Software) == 0 {
		for _, d := range found.Disks {
			disks = append(disks, d.inspected())
		}
	}
	root, err := backend.ChooseRoot(want, disks, reinstall)
	if err != nil {
		return err
	}
	if !m.RootPinned {
		m.RootHints = t.spec.RootHints
	}
	m.RootPinned, m.RootChosen = true, true
	t.spec.RootHints = &rootHints{DeviceName: unlessZero(root.Name), Serial: unlessZero(root.Serial), otherHints: otherHints{
		WWN: unlessZero(root.WWN), Model: unlessZero(root.Model), MinSize: unlessZero(root.MinSizeGiB), Rotational: root.Rotational,
	}}
	return nil
}

func (d disk) inspected() backend.Disk {
	found := backend.Disk{Serial: d.Serial, WWN: d.WWN, Model: d.Model, Size: d.SizeBytes, Rotational: d.Rotational}
	for _, name := range d.names() {
		if strings.HasPrefix(name, byPath) {
			found.Path = cmp.Or(found.Path, name)
		} else {
			found.Name = cmp.Or(found.Name, name)
		}
	}
	return found
}

// reinstallRefusal judges the host with the hints that it is about to get.
func (t *draft) reinstallRefusal() error {
	h := *t.host
	h.Spec.RootHints = t.spec.RootHints
	return h.reinstallRefusal()
}

// restoreRoot puts back the hints that the claim found. pinRoot alone has changed none of the others.
func (t *draft) restoreRoot() {
	m, now := t.marks, t.spec.RootHints
	if !m.RootPinned {
		return
	}
	if t.spec.RootHints = m.RootHints; !m.RootChosen && m.RootHints != nil && now != nil {
		t.spec.RootHints = &rootHints{DeviceName: m.RootHints.DeviceName, Serial: m.RootHints.Serial, otherHints: now.otherHints}
	}
}

package hardware

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// What every machine is made of, beside its Drives and Ports.
const (
	Vendor          = "Metalbus Inc."
	Model           = "Simulated 1"
	FirmwareVersion = "1.0"
	CPUModel        = "Simulated(R) CPU"
	Threads         = 16
	ModuleMiB       = 32 << 10
)

// Parts are those that can fail or be taken out. The disks are Drives, in that order.
var Parts = []string{"disk-1", "disk-2", "dimm-1", "dimm-2", "gpu-1", "fan-1", "psu-1", "psu-2"}

// What a part can be, beside Warning and Critical.
const (
	PartOK      = "OK"
	PartMissing = "missing"
)

// PartStates has the state of each of Parts that is not PartOK. It is replaced and never changed.
type PartStates map[string]string

// Fitted gives the parts of one kind, such as dimm, that are not missing.
func (s PartStates) Fitted(kind string) []string {
	return slices.DeleteFunc(slices.Clone(Parts), func(part string) bool { return !strings.HasPrefix(part, kind+"-") || s[part] == PartMissing })
}

// Serial is the machine's serial number.
func (m *Machine) Serial() string { return fmt.Sprintf("SIM%06d", m.Number) }

// DriveOf gives a disk's serial number.
func DriveOf(disk string) string { return Drives[slices.Index(Parts, disk)] }

func (m *Machine) hasDrive(drive int) bool { return m.Parts[Parts[drive]] != PartMissing }

// SetPart also makes the machine's health that of its worst part. A disk that is
// taken out keeps its data.
func (m *Machine) SetPart(part, state string) error {
	states := []string{PartMissing, PartOK, "Warning", "Critical"}
	at := slices.IndexFunc(states, func(known string) bool { return strings.EqualFold(known, state) })
	if at < 0 || !slices.Contains(Parts, part) {
		return fmt.Errorf("a part is one of %s, and its state one of %s", strings.Join(Parts, ", "), strings.Join(states, ", "))
	}
	parts := PartStates{}
	maps.Copy(parts, m.Parts)
	if parts[part] = states[at]; states[at] == PartOK {
		delete(parts, part)
	}
	worst := 1
	for _, state := range parts {
		worst = max(worst, slices.Index(states, state))
	}
	m.Parts = parts
	m.SetHealth(states[worst])
	return nil
}
